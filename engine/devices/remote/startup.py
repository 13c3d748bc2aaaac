"""Start an agent in a Python that has none of our packages, by sending it its source code."""

from __future__ import annotations

import json
import sys
import zlib
from functools import lru_cache
from pathlib import Path

AGENT_FLAG = "--agent"
"""The argument that makes the bundle's program act as an agent."""

AGENT_MODULES = (
    "errors", "machine", "progress", "storage", "variables", "version",
    "devices/device", "devices/host_memory", "devices/interface", "devices/sensors",
    "devices/status", "devices/remote/__init__", "devices/remote/connection", "devices/remote/lost",
    "devices/remote/startup", "devices/remote/wire",
    "devices/agent/*", "devices/discovery/*", "devices/doctor/*", "devices/opencl/*",
)  # fmt: skip
"""The modules of `engine` that an agent is sent. They use only Python 3.8's standard library."""

STARTER = "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"
"""The argument of `python -c`. It reads a length and then `_IMPORTER` from standard input."""

_IMPORTER = """
if sys.version_info < (3, 8):
    sys.exit("Layerscope needs Python 3.8, and this is " + sys.version.split()[0])

import importlib.machinery, json, zlib
sys.path[:] = filter(None, sys.path)
class SentModules:
    packed = i.read(int(i.readline()))
    sources = json.loads(zlib.decompress(packed))
    def find_spec(self, name, path, target=None):
        if name in self.sources:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        name = module.__name__
        exec(compile(self.sources[name], name.replace(".", "/") + ".py", "exec"), vars(module))
sys.meta_path.insert(0, SentModules())
import engine.devices.agent.server
engine.devices.agent.server.main()
"""
"""Reads the compressed modules from standard input, makes them importable, and runs the agent."""


@lru_cache(maxsize=None)
def startup_code() -> bytes:
    """Return the input for `STARTER`. An agent that starts another passes on what it was sent."""
    packed = getattr(__spec__.loader, "packed", None) or _pack_modules()
    return b"".join(b"%d\n%s" % (len(part), part) for part in (_IMPORTER.encode(), packed))


def local_command() -> tuple[list[str], bytes]:
    """Return the command that starts an agent on this machine, and what it must be sent first."""
    if getattr(sys, "frozen", False):
        return [sys.executable, AGENT_FLAG], b""
    return [sys.executable, "-c", STARTER], startup_code()


def _pack_modules() -> bytes:
    root = Path(__file__).parents[2]
    sources = {"engine": "", "engine.devices": ""}  # Their real `__init__.py` needs a package.
    for pattern in AGENT_MODULES:
        for path in root.glob(f"{pattern}.py"):
            parts = ("engine", *path.relative_to(root).with_suffix("").parts)
            name = ".".join(part for part in parts if part != "__init__")
            sources[name] = path.read_text("utf-8")
    return zlib.compress(json.dumps(sources).encode(), 1)
