"""What this process may use of its machine, under whatever limits it was started with."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from engine.storage import cache_folder

_CGROUP = Path("/sys/fs/cgroup")
_DRIVERS_ADDRESSES = 2 * 2**30
"""A CPU driver maps a compiler and a stack and a heap for each core."""
_DRIVERS_DISK = 16 * 2**20


def available_memory(addresses: bool = True) -> int:
    """The bytes that can still be taken: of the machine, the container and `ulimit -v`."""
    import psutil

    rooms = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        held = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        rooms.append(int((_CGROUP / "memory.max").read_text()) - int(held.get("anon", 0)))
    if addresses and (limit := _limit("RLIMIT_AS")):
        rooms.append(limit - psutil.Process().memory_info().vms)
    return max(min(rooms), 0)


def shortage() -> str:
    """A sentence on what this process lacks, by which a sound driver may fail. Or nothing."""
    for limit, flag in (_limit("RLIMIT_AS"), "-v"), (_limit("RLIMIT_DATA"), "-d"):
        if limit and limit < _DRIVERS_ADDRESSES * max(1, (os.cpu_count() or 1) // 8):
            return (
                f"This process may use only {limit / 1e6:,.0f} MB of memory (ulimit {flag}), "
                "which is too little for an OpenCL driver. Raise the limit."
            )
    if (limit := _limit("RLIMIT_FSIZE")) is not None and limit < _DRIVERS_DISK:
        return f"This process may write files of only {limit:,} bytes (ulimit -f). Raise the limit."
    for folder in cache_folder(), Path(tempfile.gettempdir()):
        existing = next(filter(os.path.exists, (folder.absolute(), *folder.absolute().parents)))
        free = shutil.disk_usage(existing).free
        if free < _DRIVERS_DISK and os.access(existing, os.W_OK):
            return f"The disk of {folder} has only {free / 1e3:,.0f} KB free. Make room on it."
    if (free := available_memory()) < 200e6:
        return f"Only {free / 1e6:,.0f} MB of memory is free. Close other programs."
    return ""


def _limit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    soft, _ = resource.getrlimit(getattr(resource, name))
    return None if soft == resource.RLIM_INFINITY else soft
