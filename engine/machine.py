"""What this process may use of its machine, under whatever limits it was started with."""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from engine.storage import cache_folder

_CGROUP = Path("/sys/fs/cgroup")
_DRIVERS_ADDRESSES = 2 * 2**30
"""A CPU driver maps a compiler and a stack and a heap for each core."""
_DRIVERS_DISK = 16 * 2**20


def available_memory(addresses: bool = True) -> int:
    """The bytes that can still be taken: of the machine, the container and `ulimit -v`."""
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    rooms = [_kilobytes("/proc/meminfo", "MemAvailable")]
    with suppress(OSError, ValueError):
        held = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        rooms.append(int((_CGROUP / "memory.max").read_text()) - int(held.get("anon", 0)))
    if addresses and (limit := _limit("RLIMIT_AS")):
        rooms.append(limit - _kilobytes("/proc/self/status", "VmSize"))
    return max(min(rooms), 0)


def cores() -> int:
    """Those that this process may use, under `taskset` or a container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    count, old = len(os.sched_getaffinity(0)), _CGROUP / "cpu"
    for files in [_CGROUP / "cpu.max"], [old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in file.read_text().split())
            count = min(count, max(1, round(quota / period))) if quota > 0 else count
    return count


def is_running(process: int) -> bool:
    if sys.platform == "linux":
        return os.path.exists(f"/proc/{process}")
    import psutil

    return psutil.pid_exists(process)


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
    for folder in (
        cache_folder(),
        Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"),
    ):
        existing = next(filter(os.path.exists, (folder.absolute(), *folder.absolute().parents)))
        free = shutil.disk_usage(existing).free
        if free < _DRIVERS_DISK and os.access(existing, os.W_OK):
            return f"The disk of {folder} has only {free / 1e3:,.0f} KB free. Make room on it."
    if (free := available_memory()) < 200e6:
        return f"Only {free / 1e6:,.0f} MB of memory is free. Close other programs."
    return ""


def _kilobytes(file: str, key: str) -> int:
    """In bytes. A kernel too old to tell is taken to have room."""
    found = re.search(rf"^{key}:\s*(\d+)", Path(file).read_text(), re.MULTILINE)
    return int(found[1]) * 1024 if found else sys.maxsize


def _limit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    soft, _ = resource.getrlimit(getattr(resource, name))
    return None if soft == resource.RLIM_INFINITY else soft
