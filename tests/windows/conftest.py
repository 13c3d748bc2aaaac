"""Tests of what is particular to Windows. `wine.py` runs them on Linux."""

import sys

from tests.app.commands.conftest import layerscope  # noqa: F401

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]
