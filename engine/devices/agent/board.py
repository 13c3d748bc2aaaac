"""What an agent does only on a board: find the drivers, and keep weights in a bounded cache."""

from __future__ import annotations

import os
import platform
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.devices.discovery import installed
from engine.devices.discovery.inventory import inventory
from engine.devices.doctor.checks import Check, Survey, notices
from engine.devices.doctor.libraries import unnamed_drivers, why_not_opened
from engine.devices.interface import Memory
from engine.devices.opencl.buffers import pages
from engine.machine import LINUX, available_memory
from engine.progress import Progress
from engine.storage import cache_file, cache_folder, read_checked, write_checked

CACHE_BYTES = 2**30
SPARE_BYTES = 2**28
"""Of the disk, which the cache leaves free."""


def settle(library: str) -> None:
    os.environ.setdefault("LAYERSCOPE_CACHE", os.path.expanduser("~/.cache/layerscope-agent"))  # noqa: PTH111
    installed.named[:] = [installed.Library(library, "--library")] * bool(library)


def find_libraries() -> None:
    if not LINUX:
        return
    used = [driver.library for driver in installed.installed()]
    installed.found[:] = [
        installed.Library(str(p), "a vendor's folder") for p in unnamed_drivers(used)
    ]


def survey(progress: Progress) -> Survey:
    find_libraries()
    found = inventory(progress)
    checks = [*notices(), *(why_not_opened(probe) for probe in found.probes if probe.load_error)]
    if not found.probes:
        fix = "Install its vendor's, or `pocl-opencl-icd` for its CPU. `--library PATH` names one."
        checks.append(Check("error", "Driver", "The board has no OpenCL library.", fix))
    return Survey(
        tuple(replace(device, host_memory=available_memory()) for device in found.devices),
        tuple(checks),
        f"{platform.system()} {platform.release()} {platform.machine()}",
    )


def recall(digest: str) -> Memory | None:
    if not (stored := read_checked(cache_file("weights", digest))):
        return None
    memory = pages(len(stored))
    memory[:] = stored
    return memory


def keep(contents: dict[str, Memory]) -> None:
    """By their digests."""
    if make_room(sum(map(len, contents.values()))):
        for digest, data in contents.items():
            write_checked(cache_file("weights", digest), data)


def make_room(size: int) -> bool:
    """Remove what was used longest ago, until so many more bytes fit. False if they never will."""
    files: list[tuple[float, int, Path]] = []
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        for path in (
            p for kind in ("weights", "programs") for p in cache_folder().glob(f"{kind}/*")
        ):
            with suppress(OSError):  # Another agent may have removed it.
                files.append(((status := path.stat()).st_mtime, status.st_size, path))
        held = sum(length for _, length, _ in files)
        most = min(CACHE_BYTES, held + shutil.disk_usage(cache_folder()).free - SPARE_BYTES)
        wanted = size if size <= most else 0
        for _, length, path in sorted(files):
            if held + wanted <= (most if wanted else CACHE_BYTES):
                break
            path.unlink(missing_ok=True)
            held -= length
        return size <= most
    return False
