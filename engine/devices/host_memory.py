"""Allocate and measure the host memory that buffers are made of or copied through."""

import mmap
import sys
from contextlib import suppress

from engine.devices.interface import Memory

_HUGE_PAGES_FROM_BYTES = 4 << 20


def size_of(memory: Memory) -> int:
    """Return the size of the memory in bytes."""
    return memoryview(memory).nbytes


def zeroed_pages(size: int) -> Memory:
    """Allocate zeros that start at a page boundary, which a CPU device can use in place."""
    try:
        if sys.platform == "win32":
            return mmap.mmap(-1, size)
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    if size >= _HUGE_PAGES_FROM_BYTES:
        with suppress(OSError, AttributeError):  # Only Linux has this advice.
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
