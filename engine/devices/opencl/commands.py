"""A command list whose kernels have their arguments set, so that queuing it costs the host little.

A small network at batch 1 is limited by the host, so a plain run does as little as it can between
two launches.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Tuple

from engine.devices.host_memory import size_of
from engine.devices.interface import TEXELS, Call, Commands, Memory, Timing, Transfer
from engine.devices.opencl.backend import (
    Buffer,
    Context,
    Event,
    KernelHandle,
    Launch,
    ProfilingQuery,
    Query,
    Queue,
)
from engine.devices.opencl.programs import LoadedProgram
from engine.devices.opencl.queues import Queues
from engine.devices.status import CallFailed
from engine.errors import DeviceError

_Copy = Tuple[Buffer, Memory]
"""A buffer, and the host memory that is copied to or from it."""


class CommandList:
    """Runs and times the commands of one run.

    With `check_last_kernel`, a run also asks how its last kernel ended, for drivers that report a
    kernel's fault in no other way.
    """

    def __init__(
        self,
        context: Context,
        queues: Queues,
        commands: Commands,
        programs: Mapping[str, LoadedProgram],
        buffers: Mapping[str, Buffer],
        check_last_kernel: bool,
    ) -> None:
        self._context = context
        self._queues = queues
        self._commands = commands
        self._check_last_kernel = check_last_kernel
        # A kernel does not keep its arguments alive, so this list does.
        self._buffers = {name: buffers[name] for name in _buffer_names(commands)}
        self._images: list[Buffer] = []
        kernels = [self._bind_kernel(call, programs[call.program]) for call in commands.calls]
        self._launches = self._prepare_launches(kernels, commands.calls)
        self._waves = [self._prepare_launches(kernels, wave) for wave in commands.waves]
        # Two queues may not use one buffer at once, so each wave arrives in a buffer of its own.
        self._wave_bytes = commands.uploads[0].size // len(self._waves) if self._waves else 0
        self._wave_buffers = [context.create_buffer(self._wave_bytes) for _ in self._waves]

    def run(self, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        uploads = self._copies(self._commands.uploads, inputs)
        downloads = self._copies(self._commands.downloads, outputs)
        if self._waves:
            self._run_in_waves(uploads[0], downloads)
        else:
            self._run(uploads, self._launches, downloads)

    def launch(self, first: int, end: int) -> None:
        self._run((), self._launches[first:end], ())

    def time(
        self, inputs: Sequence[Memory], outputs: Sequence[Memory], events: bool, gated: bool
    ) -> Timing:
        if events:
            return self._profile(inputs, outputs, gated)
        began = perf_counter()
        self.run(inputs, outputs)
        return Timing(began * 1e3, (perf_counter() - began) * 1e3, ())

    def _run(
        self, uploads: Sequence[_Copy], launches: Sequence[Launch], downloads: Sequence[_Copy]
    ) -> None:
        context = self._context
        queue = self._queues.main
        copies_in_flight = []
        last_kernel = None
        try:
            for buffer, memory in uploads:
                copies_in_flight.append(context.enqueue_write(queue, buffer, memory))
            if self._check_last_kernel and launches:
                self._enqueue(queue, launches[:-1])
                last_kernel = context.enqueue_launch(queue, launches[-1])
            else:
                self._enqueue(queue, launches)
            for buffer, memory in downloads[:-1]:
                copies_in_flight.append(context.enqueue_read(queue, buffer, memory))
            if downloads:
                context.read(queue, *downloads[-1])
            else:
                context.finish(queue)
            if last_kernel is not None:
                context.wait_for([last_kernel])
        except BaseException:
            self._drain(queue)
            raise

    def _enqueue(self, queue: Queue, launches: Sequence[Launch]) -> None:
        interval = self._commands.flush_interval
        if not interval:
            self._context.enqueue_launches(queue, launches)
            return
        for first in range(0, len(launches), interval):
            self._context.enqueue_launches(queue, launches[first : first + interval])
            self._context.flush(queue)

    def _run_in_waves(self, upload: _Copy, downloads: Sequence[_Copy]) -> None:
        """Upload in parts on a second queue, and start on each part as soon as it has arrived."""
        context = self._context
        queue = self._queues.main
        upload_queue = self._queues.uploads
        target, memory = upload
        data = memoryview(memory).cast("B")
        size = self._wave_bytes
        arrivals = []
        try:
            for index, buffer in enumerate(self._wave_buffers):
                part = data[index * size : (index + 1) * size]
                arrivals.append(context.enqueue_write(upload_queue, buffer, part, event=True))
                context.flush(upload_queue)
            for index, buffer in enumerate(self._wave_buffers):
                offset = index * size
                context.enqueue_copy(queue, buffer, target, offset, size, arrivals[index])
                context.enqueue_launches(queue, self._waves[index])
                context.flush(queue)
            self._run((), self._launches[len(self._waves[0]) :], downloads)
        finally:
            self._drain(upload_queue)

    def _profile(self, inputs: Sequence[Memory], outputs: Sequence[Memory], gated: bool) -> Timing:
        """Run once on the profiling queue, with an event for every command."""
        context = self._context
        queue = self._queues.profiling
        uploads = self._copies(self._commands.uploads, inputs)
        downloads = self._copies(self._commands.downloads, outputs)
        events = []
        gate = context.enqueue_gate(queue) if gated else None
        began = perf_counter()
        try:
            for buffer, memory in uploads:
                events.append(context.enqueue_write(queue, buffer, memory, event=True))
            for launch in self._launches:
                events.append(context.enqueue_launch(queue, launch))
            for buffer, memory in downloads:
                events.append(context.enqueue_read(queue, buffer, memory, event=True))
        finally:
            if gate is not None:
                context.open_gate(gate)
            self._drain(queue)
        ms = (perf_counter() - began) * 1e3
        if events:
            context.wait_for(events)
        times = tuple(
            (self._time_of(event, ProfilingQuery.START), self._time_of(event, ProfilingQuery.END))
            for event in events
        )
        return Timing(began * 1e3, ms, times)

    def _time_of(self, event: Event, query: Query) -> int:
        """Return an event's start or end, or 0 if the driver has not recorded it."""
        try:
            return self._context.event_time(event, query)
        except CallFailed:
            return 0

    def _drain(self, queue: Queue) -> None:
        """Wait for a queue even after an error, since its commands may still use host memory."""
        with suppress(CallFailed):
            self._context.finish(queue)

    def _copies(self, transfers: Sequence[Transfer], memories: Sequence[Memory]) -> list[_Copy]:
        if len(transfers) != len(memories):
            raise DeviceError("The host's memory does not fit the command list.")
        copies = []
        for (name, size), memory in zip(transfers, memories):
            if not 0 < size_of(memory) <= size:
                raise DeviceError("The host's memory does not fit the command list.")
            copies.append((self._buffers[name], memory))
        return copies

    def _bind_kernel(self, call: Call, program: LoadedProgram) -> KernelHandle:
        kernel = self._context.create_kernel(program.handle, call.kernel + program.suffix)
        views = {view.argument: view for view in call.images}
        for index, argument in enumerate(call.arguments):
            value = self._buffers[argument] if isinstance(argument, str) else _packed(argument)
            if index in views:
                view = views[index]
                value = self._context.create_image(value, TEXELS[view.texel], view.texels)
                self._images.append(value)
            try:
                self._context.set_argument(kernel, index, value)
            except CallFailed as error:
                raise CallFailed(f"for parameter {index + 1}, {error}") from None
        return kernel

    def _prepare_launches(
        self, kernels: Sequence[KernelHandle], calls: Sequence[Call]
    ) -> list[Launch]:
        return [
            self._context.prepare_launch(kernel, call.items, call.group, call.offset)
            for kernel, call in zip(kernels, calls)
        ]


def _buffer_names(commands: Commands) -> set[str]:
    names = {transfer.buffer for transfer in (*commands.uploads, *commands.downloads)}
    for call in commands.calls:
        names.update(argument for argument in call.arguments if isinstance(argument, str))
    return names


def _packed(words: Sequence[int]) -> bytes:
    """Return the bytes of 32-bit words, which may be signed or unsigned."""
    return struct.pack(f"{len(words)}I", *(int(word) & 0xFFFFFFFF for word in words))
