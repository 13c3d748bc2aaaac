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
    "lacks-a-function": ["-DNO_DEVICE_INFO"],
    "short-answer": ["-DSHORT_ANSWER"],
    "no-work-items": ["-DNO_WORK_ITEMS"],
    "bad-first-platform": ["-DBAD_FIRST_PLATFORM"],
    "reads-input": ["-DREAD_INPUT"],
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


def on_a_full_disk(folder, cache):
    """Return a command prefix that puts the cache and the temporary folder on a full disk.

    Only that command sees the disk, which holds a copy of `cache`. With OTHER_DISK in the
    environment, the temporary folder is there instead. Its /dev/shm has room, but is `noexec`.
    """
    folder.mkdir()
    namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("a full disk needs a mount namespace")
    script = (
        'mount -t tmpfs -o size=8m tmpfs "$1" && cp -rL "$2" "$1/cache" || exit; '
        "mount -t tmpfs -o noexec tmpfs /dev/shm || exit; "
        'cat /dev/zero > "$1/filler" 2> /dev/null; '
        'export LAYERSCOPE_CACHE="$1/cache" TMPDIR="${OTHER_DISK:-$1}"; shift 2; exec "$@"'
    )
    return [*namespace, "sh", "-c", script, "sh", str(folder), str(cache)]


def python(*arguments, drivers=None, prefix=(), **variables):
    """Run Python in the checkout, with just these driver libraries if any are given."""
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    if drivers is not None:
        environment["LAYERSCOPE_DRIVERS"] = os.pathsep.join(map(str, drivers))
    environment |= {name: str(value) for name, value in variables.items()}
    command = [*prefix, sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def layerscope(*arguments, **keywords):
    return python("-m", "app", *arguments, **keywords)
