"""The buffers of one context, by name."""

from __future__ import annotations

from engine.devices.host_memory import size_of, zeroed_pages
from engine.devices.interface import Memory
from engine.devices.opencl.backend import Buffer, Context
from engine.devices.opencl.queues import Queues

_ALIGNMENT = 128
"""The alignment of the largest OpenCL type, which a CPU driver needs to use memory in place."""


class Buffers:
    """Creates buffers and copies their contents.

    With `use_host_memory`, which suits a CPU, the device works directly in memory that this
    process has allocated, so nothing is stored or copied twice.
    """

    def __init__(self, context: Context, queues: Queues, use_host_memory: bool) -> None:
        self._context = context
        self._queues = queues
        self._use_host_memory = use_host_memory
        self.by_name: dict[str, Buffer] = {}
        self._host_memory: dict[str, Memory] = {}

    def allocate(self, name: str, size: int) -> None:
        self.release(name)
        self._create(name, size, zeroed_pages(size) if self._use_host_memory and size else None)

    def store(self, name: str, data: Memory) -> None:
        if self._use_host_memory and self._context.address_of(data) % _ALIGNMENT == 0:
            self._create(name, size_of(data), data)
        else:
            self.allocate(name, size_of(data))
            self.write(name, data, 0)

    def release(self, name: str) -> None:
        self.by_name.pop(name, None)
        self._host_memory.pop(name, None)

    def write(self, name: str, data: Memory, offset: int) -> None:
        queue = self._queues.main
        event = self._context.enqueue_write(queue, self.by_name[name], data, offset, event=True)
        self._context.wait_for([event])

    def read(self, name: str, into: Memory, offset: int) -> None:
        self._context.read(self._queues.main, self.by_name[name], into, offset)

    def pinned(self, size: int, name: str) -> Memory:
        if not self._use_host_memory:
            return self._context.create_pinned_memory(self._queues.main, size)
        memory = self._host_memory[name] if name else zeroed_pages(size)
        return memoryview(memory)[:size]

    def _create(self, name: str, size: int, host: Memory | None) -> None:
        self.by_name[name] = self._context.create_buffer(size, host)
        if host is not None:
            self._host_memory[name] = host
