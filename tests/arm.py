"""Debian for 64-bit Arm with PoCL, in a folder, and scripts that run its programs under qemu."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

POCL = "libpocl.so.2"
_PACKAGES = "pocl-opencl-icd,python3-minimal,libpython3-stdlib,ocl-icd-libopencl1,libc6-dev"
_TOOLS = "mmdebstrap", "qemu-aarch64-static", "aarch64-linux-gnu-ld"


def folder(name):
    (path := Path(__file__).parents[1] / ".pytest_cache" / "arm" / name).mkdir(0o755, True, True)
    return path


def root():
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        pytest.skip(f"it needs {', '.join(missing)}")
    if not ((path := folder("root")) / "usr/bin/python3").exists():
        options = "--variant=extract", "--architectures=arm64", f"--include={_PACKAGES}"
        subprocess.run(["mmdebstrap", *options, "bookworm", path], check=True)
    return path


def launcher(name, program):
    """A script, which the program takes for its own file, so that it can start its like."""
    base, tools = root(), folder("bin")
    libraries = [base / "usr/lib/aarch64-linux-gnu", base / "lib/aarch64-linux-gnu"]
    searched = [f"-L{p}" for p in (*libraries, *base.glob("usr/lib/gcc/aarch64-linux-gnu/*"))]
    _script(tools / "ld", "aarch64-linux-gnu-ld", f"--sysroot={base}", *searched)
    variables = {
        "PATH": f"{tools}:{os.defpath}", "PYTHONHOME": base / "usr",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)), "LAYERSCOPE_PROBE_SECONDS": 300,
        "OCL_ICD_VENDORS": base / "etc/OpenCL/vendors",
    }  # fmt: skip
    settings = [word for key, value in variables.items() for word in ("-E", f"{key}={value}")]
    qemu = shutil.which("qemu-aarch64-static"), "-cpu", "cortex-a76", "-L", base
    return _script(tools / name, *qemu, *settings, "-0", tools / name, program)


def _script(path, *command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path
