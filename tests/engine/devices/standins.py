"""Small drivers that misbehave, and processes to meet them in: a loader starts only once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine.devices import discover

ROOT = Path(__file__).parents[3]
FAULTS = {
    "abort": ["-DABORT"],
    "hang": ["-DHANG"],
    "builds-nothing": [],
    "abort-in-build": ["-DABORT_IN_BUILD"],
    "busy": ["-DBUSY"],
    "twins": ["-DDEVICES=2"],
    "no-device": ["-DDEVICES=0"],
    "old": ['-DVERSION="OpenCL 1.1 stand-in"'],
    "fpga": ['-DVERSION="OpenCL 1.0 stand-in"', "-DCOMPILER=0"],
    "undefined-symbol": ["-DNEEDS"],
}


def compile_c(source, library, *flags):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("stand-in drivers need Linux and gcc")
    command = ["gcc", "-shared", "-fPIC", "-o", library, "-xc", "-", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def build(folder, fault, *flags):
    """The path of a new driver with one of the FAULTS."""
    library = folder / f"lib{fault}.so"
    source = Path(__file__).with_name("standin.c").read_text()
    names = f'-DFAULT="{fault}"', f'-DLOADS="{library}.loads"'
    return compile_c(source, library, *names, *FAULTS[fault], *flags)


def loads(library):
    """A number that grows whenever a process starts the stand-in."""
    return Path(f"{library}.loads").stat().st_size


def working():
    """The library of a real driver."""
    return next(device.library for device in discover() if device.usable)


def python(*arguments, drivers=None, **variables):
    """Run Python in the checkout, with just these driver libraries if any are given."""
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    if drivers is not None:
        environment["LAYERSCOPE_DRIVERS"] = os.pathsep.join(map(str, drivers))
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def layerscope(*arguments, **keywords):
    return python("-m", "app", *arguments, **keywords)
