"""Start Layerscope and MinGW as programs of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.windows import linux

LAYERSCOPE = [sys.executable, "-m", "app"]
BOOTSTRAP = [sys._base_executable, ROOT / "packaging" / "bootstrap.py"]
IS_BOOTSTRAPPED = Path(sys.prefix) == ROOT / ".venv"
needs_wine = pytest.mark.skipif(not linux.IS_WINE, reason="it needs the Linux below wine")


def environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT)} | {k: str(v) for k, v in variables.items()}


def finish(*command, **variables):
    """Run a command to its end. Its output is in Windows' own code page, as a pipe's is."""
    words = list(map(str, command))
    return subprocess.run(words, env=environment(**variables), capture_output=True, text=True)


def mingw(*arguments):
    subprocess.run([*linux.COMMAND, os.environ["LINUX_MINGW"], *arguments], check=True)
