"""A list of commands whose arguments are ready, so that queuing it costs the host little.

A small network at batch 1 waits for the host. So a plain run asks for no events, each of which
makes a launch about a sixth dearer on an H100.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from time import perf_counter
from typing import Any

from engine.devices.agent.ctypes_api import Context, Handle
from engine.devices.interface import Call, Commands, Memory, Timing
from engine.devices.opencl.buffers import address, size_of
from engine.devices.status import CallFailed, failed
from engine.errors import DeviceError

_POINTER = ctypes.sizeof(c_void_p)
_STARTED, _ENDED = 0x1282, 0x1283


class CommandList:
    """`holding` keeps Python's lock while queuing. `careful` asks how the last kernel ended."""

    def __init__(
        self,
        context: Context,
        commands: Commands,
        programs: Mapping[str, tuple[Handle, str]],
        buffers: Mapping[str, Handle],
        holding: bool,
        careful: bool,
    ) -> None:
        self._context, self._api, self._careful = context, context.api, careful
        self._launch = self._api.unchecked("clEnqueueNDRangeKernel", holding)
        self._write = self._api.function("clEnqueueWriteBuffer", holding)
        self._read = self._api.function("clEnqueueReadBuffer", holding)
        self._wait = self._api.function("clEnqueueReadBuffer")
        self._queue = context.queue()._as_parameter_
        self._uploads = [(buffers[name], size) for name, size in commands.uploads]
        self._downloads = [(buffers[name], size) for name, size in commands.downloads]
        self._kernels = [self._kernel(call, programs, buffers) for call in commands.calls]
        self._ranges = list(map(_range, self._kernels, commands.calls))
        self._waves = [list(map(_range, self._kernels, wave)) for wave in commands.waves]
        # Two queues may not use one buffer at once, so each wave arrives in a buffer of its own.
        sizes = [commands.uploads[0].size // len(commands.waves) for _ in commands.waves]
        made = (self._api.pointer("clCreateBuffer", context.handle, 1, n, None) for n in sizes)
        self._landings = [context.own("MemObject", each) for each in made]

    def run(self, inputs: Sequence[Memory], outputs: Sequence[Memory]) -> None:
        if not self._waves:
            self._run(self._uploads, inputs, self._ranges, self._downloads, outputs)
            return
        api, ((buffer, _, _, size, place, *_),) = self._api, _copies(self._uploads, inputs)
        queue, copying = (self._context.queue(each)._as_parameter_ for each in ("work", "uploads"))
        part, arrivals = size // len(self._waves), [c_void_p() for _ in self._waves]
        try:
            for number, (landing, arrival) in enumerate(zip(self._landings, arrivals)):
                span = 0, part, place + number * part
                _check(
                    self._write, self._write(copying, landing, 0, *span, 0, None, byref(arrival))
                )
                api.call("clFlush", copying)
            for number, (landing, arrival) in enumerate(zip(self._landings, arrivals)):
                span = 0, number * part, part
                api.call(
                    "clEnqueueCopyBuffer", queue, landing, buffer, *span, 1, byref(arrival), None
                )
                for each in self._waves[number]:
                    _check(self._launch, self._launch(queue, *_spread(each), None))
                api.call("clFlush", queue)
            self._run((), (), self._ranges[len(self._waves[0]) :], self._downloads, outputs)
        finally:
            api.function("clFinish")(copying)
            for arrival in filter(None, arrivals):
                api.function("clReleaseEvent")(arrival)

    def launch(self, first: int, end: int) -> None:
        self._run((), (), self._ranges[first:end], (), ())

    def time(
        self, inputs: Sequence[Memory], outputs: Sequence[Memory], events: bool, gated: bool
    ) -> Timing:
        if events:
            return self._trace(inputs, outputs, gated)
        began = perf_counter()
        self.run(inputs, outputs)
        return Timing(began * 1e3, (perf_counter() - began) * 1e3, ())

    def _run(
        self,
        uploads: Sequence[tuple[Handle, int]],
        inputs: Sequence[Memory],
        ranges: Sequence[tuple[Any, ...]],
        downloads: Sequence[tuple[Handle, int]],
        outputs: Sequence[Memory],
    ) -> None:
        queue, launch = self._queue, self._launch
        event = c_void_p() if self._careful and ranges else None
        try:
            for copy in _copies(uploads, inputs):
                _check(self._write, self._write(queue, *copy, None))
            for kernel, offset, items, group in ranges if event is None else ranges[:-1]:
                if status := launch(queue, kernel, 1, offset, items, group, 0, None, None):
                    raise failed(launch.__name__, status)
            if event is not None:
                _check(launch, launch(queue, *_spread(ranges[-1]), byref(event)))
            reads = _copies(downloads, outputs)
            for copy in reads[:-1]:
                _check(self._read, self._read(queue, *copy, None))
            if reads:
                _check(self._wait, self._wait(queue, reads[-1][0], 1, *reads[-1][2:], None))
            else:
                self._api.call("clFinish", queue)
            if event:
                self._api.call("clWaitForEvents", 1, byref(event))
        except BaseException:
            self._api.function("clFinish")(queue)  # The host's memory may be about to go.
            raise
        finally:
            if event:
                self._api.function("clReleaseEvent")(event)

    def _trace(self, inputs: Sequence[Memory], outputs: Sequence[Memory], gated: bool) -> Timing:
        api, queue = self._api, self._context.queue("profiling")._as_parameter_
        commands = [(self._write, copy) for copy in _copies(self._uploads, inputs)]
        commands += [(self._launch, _spread(each)) for each in self._ranges]
        commands += [(self._read, copy) for copy in _copies(self._downloads, outputs)]
        events = (c_void_p * len(commands))()
        places = [byref(events, number * _POINTER) for number in range(len(commands))]
        gate = self._gate(queue) if gated else None
        began = perf_counter()
        try:
            try:
                for (function, arguments), place in zip(commands, places):
                    _check(function, function(queue, *arguments, place))
            finally:
                if gate:
                    api.call("clSetUserEventStatus", gate, 0)
                api.function("clFinish")(queue)
            ms = (perf_counter() - began) * 1e3
            if commands:
                api.call("clWaitForEvents", len(events), events)
            stamps = tuple((self._stamp(e, _STARTED), self._stamp(e, _ENDED)) for e in events)
        finally:
            for event in filter(None, events):
                api.function("clReleaseEvent", holding=True)(event)
        return Timing(began * 1e3, ms, stamps)

    def _gate(self, queue: c_void_p) -> Handle:
        gate = self._context.own(
            "Event", self._api.pointer("clCreateUserEvent", self._context.handle)
        )
        self._api.call("clEnqueueBarrierWithWaitList", queue, 1, byref(gate._as_parameter_), None)
        return gate

    def _stamp(self, event: int | None, question: int) -> int:
        """0 if the driver has none."""
        stamp, ask = c_uint64(), self._api.function("clGetEventProfilingInfo", holding=True)
        return 0 if ask(event, question, 8, byref(stamp), None) else stamp.value

    def _kernel(
        self, call: Call, programs: Mapping[str, tuple[Handle, str]], buffers: Mapping[str, Handle]
    ) -> Handle:
        program, suffix = programs[call.program]
        set_argument = self._api.function("clSetKernelArg", True)
        used = [buffers[each] for each in call.arguments if isinstance(each, str)]
        own = self._api.pointer("clCreateKernel", program, (call.kernel + suffix).encode())
        kernel = self._context.own("Kernel", own, program, used)
        for index, each in enumerate(call.arguments):
            value: Any = (
                buffers[each]._as_parameter_
                if isinstance(each, str)
                else (c_uint32 * len(each))(*each)
            )
            if status := set_argument(kernel, index, ctypes.sizeof(value), byref(value)):
                raise CallFailed(f"for parameter {index + 1}, {failed('clSetKernelArg', status)}")
        return kernel


def _range(kernel: Handle, call: Call) -> tuple[Any, ...]:
    sizes = ((c_size_t * 1)(n) if n else None for n in (call.offset, call.items, call.group))
    return kernel._as_parameter_, *sizes


def _spread(launch: tuple[Any, ...]) -> tuple[Any, ...]:
    """Its arguments between the queue and the event."""
    return launch[0], 1, *launch[1:], 0, None


def _copies(
    ends: Sequence[tuple[Handle, int]], memories: Sequence[Memory]
) -> list[tuple[Any, ...]]:
    """The arguments of reads or writes that do not block, between the queue and the event."""
    copies = []
    for (buffer, size), memory in zip(ends, memories):
        if size == size_of(memory):
            copies.append((buffer._as_parameter_, 0, 0, size, address(memory), 0, None))
    if not len(copies) == len(ends) == len(memories):
        raise DeviceError("The host's memory does not fit the command list.")
    return copies


def _check(function: Any, status: int) -> None:
    if status:
        raise failed(function.__name__, status)
