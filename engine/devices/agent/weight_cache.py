"""Keep weights on a board by their digests, so that a second start need not send them again.

The weights and the built programs share one size limit.
"""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from engine.devices.host_memory import zeroed_pages
from engine.devices.interface import Memory
from engine.storage import cache_file, cache_folder, read_checked, write_checked

MAX_CACHE_BYTES = 2**30
_SPARE_DISK_BYTES = 2**28
"""The space that the cache leaves free on its disk."""


def load(digest: str) -> Memory | None:
    """Return the weights with this digest in aligned memory, or None if they are not cached."""
    stored = read_checked(cache_file("weights", digest))
    if not stored:
        return None
    memory = zeroed_pages(len(stored))
    memory[:] = stored
    return memory


def save(contents: dict[str, Memory]) -> None:
    """Cache weights by their digests, if they fit."""
    if make_room(sum(map(len, contents.values()))):
        for digest, data in contents.items():
            write_checked(cache_file("weights", digest), data)


def make_room(size: int) -> bool:
    """Remove the least recently used files until `size` more bytes fit, and say whether they do.

    If they can never fit, the cache is only trimmed to its own limit.
    """
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        files = _cached_files()
        used = sum(length for _, length, _ in files)
        free = shutil.disk_usage(cache_folder()).free
        capacity = min(MAX_CACHE_BYTES, used + free - _SPARE_DISK_BYTES)
        fits = size <= capacity
        target = capacity - size if fits and size else MAX_CACHE_BYTES
        for _, length, path in sorted(files):
            if used <= target:
                break
            path.unlink(missing_ok=True)
            used -= length
        return fits
    return False


def _cached_files() -> list[tuple[float, int, Path]]:
    """Return the time of last use, the size and the path of each cached file."""
    files = []
    for kind in "weights", "programs":
        for path in cache_folder().glob(f"{kind}/*"):
            with suppress(OSError):  # Another agent may have removed it.
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    return files
