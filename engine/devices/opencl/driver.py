"""The driver interface on a device that this process has loaded, through either backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from engine.devices import sensors
from engine.devices.device import INTEL, NVIDIA, POCL
from engine.devices.interface import Built, Commands, Condition, Memory, Program, Timing
from engine.devices.opencl.backend import Buffer, Context, Queue
from engine.devices.opencl.buffers import Buffers
from engine.devices.opencl.building import ParallelBuilder
from engine.devices.opencl.commands import CommandList
from engine.devices.opencl.describing import Listed
from engine.devices.opencl.programs import Programs
from engine.devices.opencl.queues import Queues
from engine.progress import Progress, silent

_REPORT_FAULTS = (NVIDIA, POCL, INTEL)
"""The platforms on which a kernel's fault fails the next call, or ends the process. OpenCL itself
promises to report it only through the kernel's own event."""


class OpenCLDriver:
    """Implements `engine.devices.interface.Driver`, which documents the methods."""

    in_agent = False
    link_ms = 0.0

    def __init__(self, listed: Listed, context: Context | None = None) -> None:
        self._device = device = listed.device
        self._context = context = context or listed.platform.create_context(listed.handle)
        self._queues = Queues(context)
        self.programs = Programs(context, device)
        self._builder = ParallelBuilder(self.programs, device, context.binary_holds_gil)
        self._buffers = Buffers(context, self._queues, use_host_memory=device.kind == "cpu")
        self._lists: dict[str, CommandList] = {}
        self._closed = False

    def condition(self) -> Condition:
        return sensors.condition(self._device)

    def build(self, programs: Sequence[Program], progress: Progress = silent) -> list[Built]:
        return self._builder.build(programs, progress)

    def binary(self, program: str) -> bytes:
        return self.programs.binary(program)

    def allocate(self, sizes: Mapping[str, int]) -> None:
        for name, size in sizes.items():
            self._buffers.allocate(name, size)

    def store(self, contents: Mapping[str, Memory], progress: Progress = silent) -> None:
        for name, data in contents.items():
            self._buffers.store(name, data)

    def release(self, names: Sequence[str]) -> None:
        for name in names:
            self._lists.pop(name, None)
            self._buffers.release(name)

    def write(self, buffer: str, data: Memory, offset: int = 0) -> None:
        self._buffers.write(buffer, data, offset)

    def read(self, buffer: str, into: Memory, offset: int = 0) -> None:
        self._buffers.read(buffer, into, offset)

    def pinned(self, size: int, buffer: str = "") -> Memory:
        return self._buffers.pinned(size, buffer)

    def bind(self, name: str, commands: Commands) -> None:
        self._lists[name] = CommandList(
            self._context,
            self._queues,
            commands,
            self.programs.by_name,
            self._buffers.by_name,
            check_last_kernel=self._device.platform not in _REPORT_FAULTS,
        )

    def launch(self, name: str, first: int, end: int) -> None:
        self._lists[name].launch(first, end)

    def run(self, name: str, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        self._lists[name].run(inputs, outputs)

    def time(
        self,
        name: str,
        inputs: Sequence[Memory],
        outputs: Sequence[Memory],
        repeats: int,
        events: bool = False,
        gated: bool = False,
    ) -> list[Timing]:
        return [self._lists[name].time(inputs, outputs, events, gated) for _ in range(repeats)]

    def native_queue(self) -> Queue:
        """Return the backend's own object for the queue of plain runs."""
        return self._queues.main

    def native_buffer(self, name: str) -> Buffer:
        """Return the backend's own object for a buffer."""
        return self._buffers.by_name[name]

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._builder.close()
            # OpenCL's objects are released with their last references.
            del self._lists, self._buffers, self._builder
            self.programs.close()
            del self.programs, self._queues, self._context
