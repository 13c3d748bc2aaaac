"""How an agent starts in a Python that has nothing of ours: it reads its code from its input."""

from __future__ import annotations

import json
import sys
import zlib
from functools import lru_cache
from pathlib import Path

FLAG = "--agent"
"""The argument by which a frozen program knows that it is to be an agent."""

SHIPPED = (
    "errors", "machine", "progress", "storage", "variables", "version",
    "devices/device", "devices/interface", "devices/sensors", "devices/status",
    "devices/remote/__init__", "devices/remote/connection", "devices/remote/lost",
    "devices/remote/startup", "devices/remote/wire",
    "devices/agent/*", "devices/discovery/*", "devices/doctor/*", "devices/opencl/*",
)  # fmt: skip
"""The modules of `engine` that an agent has. They use Python 3.8's standard library alone."""

STARTER = "import sys;i=sys.stdin.buffer;exec(i.read(int(i.readline())))"
"""For `python -c`."""

_IMPORTER = """
if sys.version_info < (3, 8):
    sys.exit("Layerscope needs Python 3.8, and this is " + sys.version.split()[0])

import importlib.machinery, json, zlib
sys.path[:] = filter(None, sys.path)
class Shipped:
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
sys.meta_path.insert(0, Shipped())
import engine.devices.agent.server
engine.devices.agent.server.main()
"""


@lru_cache(maxsize=None)
def startup_code() -> bytes:
    """What `STARTER` reads. An agent passes on the sources that it got."""
    packed = getattr(__spec__.loader, "packed", None) or _pack()
    return b"".join(b"%d\n%s" % (len(part), part) for part in (_IMPORTER.encode(), packed))


def local_command() -> tuple[list[str], bytes]:
    """The command that starts an agent on this machine, and what it must be sent first."""
    if getattr(sys, "frozen", False):
        return [sys.executable, FLAG], b""
    return [sys.executable, "-c", STARTER], startup_code()


def _pack() -> bytes:
    root, sources = Path(__file__).parents[2], {"engine": "", "engine.devices": ""}
    for path in (path for pattern in SHIPPED for path in root.glob(f"{pattern}.py")):
        parts = ("engine", *path.relative_to(root).with_suffix("").parts)
        sources[".".join(part for part in parts if part != "__init__")] = path.read_text("utf-8")
    return zlib.compress(json.dumps(sources).encode(), 1)
