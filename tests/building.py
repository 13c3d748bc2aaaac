"""Build a C export for the system that the tests run on."""

import os
import subprocess
import sys

import pytest

from tests.windows import linux


def make(folder, flags):
    """Run `make` with these CFLAGS. Under wine it uses MinGW, which has no sanitizers."""
    if sys.platform != "win32":
        subprocess.run(["make", "-s", f"CFLAGS={flags}"], cwd=folder, check=True)
        return
    if not linux.IS_WINE:
        pytest.skip("it needs the MinGW that tests/windows/wine.py sets up")
    flags = " ".join(flag for flag in flags.split() if "sanitize" not in flag)
    command = ["make", "-s", f"CC={os.environ['LINUX_MINGW']}", f"CFLAGS={flags}"]
    subprocess.run([*linux.COMMAND, *command], cwd=folder, check=True)
