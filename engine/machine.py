"""Report how much memory, disk space and how many cores this process may use.

Agents run this module on boards, so it needs only Python 3.8's standard library. It uses psutil
where that is installed and the system has no /proc.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from engine.storage import cache_folder

LINUX = sys.platform in ("linux", "android")
"""Whether the kernel is Linux. Python 3.13 and later report Android as a platform of its own."""
WINDOWS = sys.platform == "win32"
MACOS = sys.platform == "darwin"

DRIVER_DISK_BYTES = 16 * 2**20
"""The free disk space that is ample for a driver's temporary files."""

_DRIVER_ADDRESS_BYTES = 2 * 2**30
"""The address space that a CPU driver needs for each eight cores: it maps a compiler, and a stack
and a heap for each core."""
_LOW_MEMORY_BYTES = 200e6
_CGROUP = Path("/sys/fs/cgroup")


def available_memory(addresses: bool = True) -> int:
    """Return the bytes that this process can still allocate, within its container's limit.

    With `addresses`, the limit on its address space (`ulimit -v`) counts too.
    """
    if not LINUX:
        return _available_memory_without_proc()
    limits = [_proc_bytes("/proc/meminfo", "MemAvailable")]
    with suppress(OSError, ValueError):
        used = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        limits.append(int((_CGROUP / "memory.max").read_text()) - int(used.get("anon", 0)))
    address_limit = _resource_limit("RLIMIT_AS")
    if addresses and address_limit:
        limits.append(address_limit - _proc_bytes("/proc/self/status", "VmSize"))
    return max(min(limits), 0)


def cores() -> int:
    """Return the number of cores that this process may use, under `taskset` or a CPU quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    count = len(os.sched_getaffinity(0))
    cgroup_v2 = [_CGROUP / "cpu.max"]
    cgroup_v1 = [_CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us"]
    for files in cgroup_v2, cgroup_v1:
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                count = min(count, max(1, round(quota / period)))
    return count


def is_running(process_id: int) -> bool:
    """Return whether a process with this id exists."""
    if sys.platform == "win32":  # There, `os.kill` does not merely check.
        import psutil

        return psutil.pid_exists(process_id)
    try:
        os.kill(process_id, 0)
    except PermissionError:  # It belongs to another user.
        return True
    except (OSError, OverflowError):
        return False
    return True


def temporary_folder() -> Path:
    """Return the system's temporary folder. Unlike `tempfile`, this works on a full disk too."""
    return Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp")


def free_disk_space(folder: Path) -> int | None:
    """Return the free bytes on the disk of a folder that need not exist yet.

    The result is None if this process may not write there.
    """
    folder = folder.absolute()
    existing = next(filter(os.path.exists, (folder, *folder.parents)), None)
    if existing is None or not os.access(existing, os.W_OK):
        return None
    return shutil.disk_usage(existing).free


def shortage() -> str:
    """Describe a lack of memory or disk space that could make a working driver fail.

    The result is empty if nothing is lacking.
    """
    needed_addresses = _DRIVER_ADDRESS_BYTES * max(1, (os.cpu_count() or 1) // 8)
    for name, flag in ("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d"):
        limit = _resource_limit(name)
        if limit and limit < needed_addresses:
            return (
                f"This process may use only {limit / 1e6:,.0f} MB of memory (ulimit {flag}), "
                "which is too little for an OpenCL driver. Raise the limit."
            )
    limit = _resource_limit("RLIMIT_FSIZE")
    if limit is not None and limit < DRIVER_DISK_BYTES:
        return f"This process may write files of only {limit:,} bytes (ulimit -f). Raise the limit."
    for folder in cache_folder(), temporary_folder():
        free = free_disk_space(folder)
        if free is not None and free < DRIVER_DISK_BYTES:
            return f"The disk of {folder} has only {free / 1e3:,.0f} KB free. Make room on it."
    free = available_memory()
    if free < _LOW_MEMORY_BYTES:
        return f"Only {free / 1e6:,.0f} MB of memory is free. Close other programs."
    return ""


def _available_memory_without_proc() -> int:
    try:
        import psutil
    except ImportError:  # A board has no packages. Its physical memory is an upper bound.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return psutil.virtual_memory().available


def _proc_bytes(file: str, key: str) -> int:
    """Read a size from a file in /proc. A size that the kernel withholds counts as unlimited."""
    with suppress(OSError):
        found = re.search(rf"^{key}:\s*(\d+)", Path(file).read_text(), re.MULTILINE)
        if found:
            return int(found[1]) * 1024
    return sys.maxsize


def _resource_limit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    soft, _ = resource.getrlimit(getattr(resource, name))
    return None if soft == resource.RLIM_INFINITY else soft
