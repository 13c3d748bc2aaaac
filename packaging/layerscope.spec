"""A self-contained folder, dist/layerscope: `.venv/bin/pyinstaller packaging/layerscope.spec`."""

import os
import shutil
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from engine.devices.remote.startup import AGENT_MODULES

HERE = Path(SPECPATH)
PACKAGES = ("app", "engine")
# The host's drivers need the host's C++ runtime, which may be newer than this machine's.
LEFT_TO_THE_HOST = ("libstdc++.so", "libgcc_s.so")

if sys.platform == "win32":  # A Python from conda keeps the DLLs of its standard library here.
    os.environ["PATH"] += os.pathsep + str(Path(sys.base_prefix, "Library", "bin"))

analysis = Analysis(
    [str(HERE / "bundle_main.py")],
    pathex=[str(HERE.parent)],
    # Commands and the packages' lazily imported modules are found by name.
    hiddenimports=[module for package in PACKAGES for module in collect_submodules(package)]
    + ["pyopencl.invoker"],  # pyopencl's extension module imports it.
    datas=[file for package in PACKAGES for file in collect_data_files(package)]
    + copy_metadata("pytools")  # pyopencl imports it, and it reads its own version from there.
    # An agent on a board is sent its sources.
    + collect_data_files("engine", include_py_files=True, includes=[f"{m}.py" for m in AGENT_MODULES]),
    excludes=["ai_edge_litert", "onnxruntime", "onnxscript", "openvino", "torch", "mypy", "pytest", "tkinter"],
    hooksconfig={"matplotlib": {"backends": ["Agg", "SVG"]}},
)
binaries = [file for file in analysis.binaries if not file[0].startswith(LEFT_TO_THE_HOST)]
modules = PYZ(analysis.pure)


def program(name, **options):
    unbuffered = [("u", None, "OPTION")]  # Or what a driver prints before it aborts is lost.
    return EXE(modules, analysis.scripts, unbuffered, exclude_binaries=True, name=name, **options)


def windows_icon():
    """Draw the icon in each size that Windows shows, and return the path of the .ico file."""
    from PIL import Image
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(HERE / "layerscope.svg"))
    reader.setScaledSize(QSize(256, 256))
    drawing = Path(workpath, "layerscope.png")
    reader.read().save(str(drawing))
    Image.open(drawing).save(drawing.with_suffix(".ico"))
    return str(drawing.with_suffix(".ico"))


if sys.platform == "win32":
    # A Windows program either always has a console or never has one, so there are two.
    icon = windows_icon()
    programs = [program("layerscope", icon=icon), program("layerscope-window", icon=icon, console=False)]
else:
    programs = [program("layerscope")]
COLLECT(*programs, binaries, analysis.datas, name="layerscope")
if sys.platform == "linux":
    for name in ("layerscope.desktop", "layerscope.svg"):
        shutil.copy(HERE / name, Path(DISTPATH, "layerscope"))
