"""Memory on a device, and the host's memory that copies go through."""

from __future__ import annotations

import ctypes
import mmap
import sys
from contextlib import suppress

from engine.devices.agent.ctypes_api import Context, Handle
from engine.devices.interface import Memory

_READ_WRITE, _USE_HOST_PTR, _ALLOC_HOST_PTR = 1, 8, 16
_ALIGNMENT = 128
_HUGE_FROM = 4 << 20


def address(memory: Memory) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def size_of(memory: Memory) -> int:
    return memoryview(memory).nbytes


def pages(size: int) -> Memory:
    """Zeros that start on a page."""
    try:
        if sys.platform == "win32":
            return mmap.mmap(-1, size)
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    if size >= _HUGE_FROM:
        with suppress(OSError, AttributeError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


class Buffers:
    """On a CPU the device works in the host's own memory, so nothing is held or copied twice."""

    def __init__(self, context: Context, in_host: bool) -> None:
        self._context, self._api, self._in_host = context, context.api, in_host
        self.named: dict[str, Handle] = {}

    def allocate(self, name: str, size: int) -> None:
        self.named.pop(name, None)
        self.named[name] = self._create(size, pages(size) if self._in_host and size else None)

    def store(self, name: str, data: Memory) -> None:
        if self._in_host and address(data) % _ALIGNMENT == 0:
            self.named[name] = self._create(size_of(data), data)
        else:
            self.allocate(name, size_of(data))
            self.copy("clEnqueueWriteBuffer", name, data, 0)

    def copy(self, function: str, name: str, memory: Memory, offset: int) -> None:
        span = offset, size_of(memory), address(memory)
        self._api.call(function, self._context.queue(), self.named[name], 1, *span, 0, None, None)
        if self._in_host:  # A blocking write may return early, and the host shares that memory.
            self._api.call("clFinish", self._context.queue())

    def pinned(self, size: int, name: str) -> Memory:
        if self._in_host:
            return memoryview(self.named[name].needs[-1] if name else pages(size))[:size]
        mapping = _Mapping(self._context, size, self._create(size, None, _ALLOC_HOST_PTR))
        memory = (ctypes.c_uint8 * size).from_address(mapping.address)
        memory.mapping = mapping  # type: ignore[attr-defined]
        return memory

    def _create(self, size: int, host: Memory | None, flags: int = 0) -> Handle:
        flags |= _READ_WRITE | (0 if host is None else _USE_HOST_PTR)
        place = None if host is None else address(host)
        own = self._api.pointer("clCreateBuffer", self._context.handle, flags, size, place)
        return self._context.own("MemObject", own, host)


class _Mapping(Handle):
    """A buffer that stays mapped for reading and writing."""

    def __init__(self, context: Context, size: int, buffer: Handle) -> None:
        self._api, self._queue, self._buffer = context.api, context.queue(), buffer
        self.address = 0
        super().__init__(context.api, "MemObject", 0)
        self.address = self._api.pointer(
            "clEnqueueMapBuffer", self._queue, buffer, 1, 3, 0, size, 0, None, None
        )

    def release(self) -> None:
        if self.address:
            unmap = self._api.function("clEnqueueUnmapMemObject")
            unmap(self._queue, self._buffer, self.address, 0, None, None)
            self._api.function("clFinish")(self._queue)
