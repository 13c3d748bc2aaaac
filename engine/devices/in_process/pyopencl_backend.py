"""The raw OpenCL calls of `engine.devices.opencl.backend`, made with pyopencl."""

from __future__ import annotations

import linecache
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyopencl as cl

from engine.devices.in_process.forking import is_forked
from engine.devices.interface import Memory, Texel
from engine.devices.opencl.backend import Compiled, Query
from engine.devices.status import failed
from engine.variables import variables_set

P = ParamSpec("P")
R = TypeVar("R")
Launch = tuple[cl.Kernel, tuple[int], tuple[int] | None, tuple[int] | None]
"""A kernel with its global size, local size and global offset."""

_kernel_creation_lock = threading.Lock()


def _calls(routine: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function raise `CallFailed` for this OpenCL routine, in place of pyopencl's errors."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            try:
                return function(*arguments, **keywords)
            except cl.Error as error:
                raise failed(routine, _status(error)) from None

        return checked

    return decorate


def _status(error: Any) -> int:
    return error.code


def _get_info(function: Callable[..., Any], *arguments: Any) -> Any:
    """Ask one of pyopencl's `get_info` methods, and normalise the answer as `Query` describes."""
    answer = function(*arguments)
    if isinstance(answer, str):
        return answer.partition("\0")[0].strip()
    return tuple(answer) if isinstance(answer, list) else int(answer)


def platforms() -> list[PyOpenCLPlatform]:
    """Return the platforms of pyopencl's ICD loader. The first call loads their drivers."""
    try:
        return [PyOpenCLPlatform(platform) for platform in cl.get_platforms()]
    except cl.Error:  # The loader reports an empty list as an error.
        return []


def never_release(owner: object) -> None:
    """Keep an object alive even past the interpreter's exit, so that it never calls the driver.

    pyopencl releases its objects in their destructors. The garbage collector does not look into
    NumPy's object arrays, so a reference cycle through one is permanent.
    """
    cycle = np.empty(2, object)
    cycle[0] = owner
    cycle[1] = cycle


class PyOpenCLPlatform:
    """A `backend.Platform` for a platform of pyopencl."""

    def __init__(self, platform: cl.Platform) -> None:
        self._platform = platform

    @_calls("clGetPlatformInfo")
    def info(self, query: Query) -> Any:
        return _get_info(self._platform.get_info, query.code)

    def devices(self) -> list[cl.Device]:
        try:
            return list(self._platform.get_devices())
        except cl.Error:
            return []

    @_calls("clGetDeviceInfo")
    def device_info(self, device: cl.Device, query: Query) -> Any:
        return _get_info(device.get_info, query.code)

    @_calls("clCreateContext")
    def create_context(self, device: cl.Device) -> PyOpenCLContext:
        properties: Any = [(cl.context_properties.PLATFORM, self._platform)]
        return PyOpenCLContext(cl.Context([device], properties), device)


class PyOpenCLContext:
    """A `backend.Context` whose queues, buffers, programs, kernels and events are pyopencl's."""

    binary_holds_gil = True

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context = context
        self._device = device

    @_calls("clCreateCommandQueue")
    def create_queue(self, profiling: bool) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
        return cl.CommandQueue(self._context, self._device, properties)

    @_calls("clCreateBuffer")
    def create_buffer(self, size: int, host: Memory | None = None) -> cl.Buffer:
        flags: Any = cl.mem_flags.READ_WRITE
        if host is not None:
            flags |= cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self._context, flags, size, host)

    @_calls("clCreateImage")
    def create_image(self, buffer: cl.Buffer, texel: Texel, texels: int) -> cl.Image:
        order: Any = texel.channel_order
        channel_type: Any = texel.channel_type
        image_format = cl.ImageFormat(order, channel_type)
        flags = cl.mem_flags.READ_ONLY
        return cl.create_image(self._context, flags, image_format, (texels,), buffer=buffer)

    @_calls("clEnqueueMapBuffer")
    def create_pinned_memory(self, queue: cl.CommandQueue, size: int) -> Memory:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        buffer = cl.Buffer(self._context, flags, size)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        # pyopencl's type stubs leave out the event that comes with the array.
        result: Any = cl.enqueue_map_buffer(queue, buffer, access, 0, (size,), np.dtype(np.uint8))
        return np.asarray(_Mapping(result[0])).data

    def address_of(self, memory: Memory) -> int:
        return np.frombuffer(memory, np.uint8).__array_interface__["data"][0]

    def build_program(self, code: str | bytes, options: str) -> Compiled:
        with _BUILD_SETTINGS.applied():
            try:
                if isinstance(code, str):
                    program = cl.Program(self._context, code)
                    # Using a program before its build makes pyopencl bypass its own cache.
                    program.get_info(cl.program_info.NUM_DEVICES)
                else:
                    program = cl.Program(self._context, [self._device], [bytes(code)])
            except cl.Error as error:
                return Compiled(None, _status(error), "")
            try:
                # pyopencl would split a plain string into words, and drop its quotes.
                program.build([options])
            except cl.Error as error:
                return Compiled(None, _status(error), self._build_log(program))
        return Compiled(program, 0, self._build_log(program))

    @_calls("clGetProgramInfo")
    def program_binary(self, program: cl.Program) -> bytes:
        return program.binaries[0]

    @_calls("clCreateKernelsInProgram")
    def kernels_in(self, program: cl.Program) -> Sequence[cl.Kernel]:
        with _creating_kernels():
            return program.all_kernels()

    @_calls("clCreateKernel")
    def create_kernel(self, program: cl.Program, name: str) -> cl.Kernel:
        with _creating_kernels():
            return cl.Kernel(program, name)

    @_calls("clGetKernelInfo")
    def kernel_info(self, kernel: cl.Kernel, query: Query) -> Any:
        return _get_info(kernel.get_info, query.code)

    @_calls("clGetKernelWorkGroupInfo")
    def work_group_info(self, kernel: cl.Kernel, query: Query) -> Any:
        return _get_info(kernel.get_work_group_info, query.code, self._device)

    @_calls("clGetKernelArgInfo")
    def parameter_info(self, kernel: cl.Kernel, index: int, query: Query) -> Any:
        return _get_info(kernel.get_arg_info, index, query.code)

    @_calls("clSetKernelArg")
    def set_argument(self, kernel: cl.Kernel, index: int, value: Any) -> None:
        kernel.set_arg(index, value)

    def prepare_launch(self, kernel: cl.Kernel, items: int, group: int, offset: int) -> Launch:
        return kernel, (items,), (group,) if group else None, (offset,) if offset else None

    @_calls("clEnqueueNDRangeKernel")
    def enqueue_launches(self, queue: cl.CommandQueue, launches: Sequence[Launch]) -> None:
        # pyopencl makes an event for every command, which costs about 1.5 µs on an H100.
        enqueue = cl.enqueue_nd_range_kernel
        for kernel, items, group, offset in launches:
            enqueue(queue, kernel, items, group, offset)

    @_calls("clEnqueueNDRangeKernel")
    def enqueue_launch(self, queue: cl.CommandQueue, launch: Launch) -> cl.Event:
        return cl.enqueue_nd_range_kernel(queue, *launch)

    @_calls("clEnqueueWriteBuffer")
    def enqueue_write(
        self,
        queue: cl.CommandQueue,
        buffer: cl.Buffer,
        data: Memory,
        offset: int = 0,
        event: bool = False,
    ) -> cl.Event:
        return cl.enqueue_copy(queue, buffer, data, dst_offset=offset, is_blocking=False)

    @_calls("clEnqueueReadBuffer")
    def enqueue_read(
        self,
        queue: cl.CommandQueue,
        buffer: cl.Buffer,
        into: Memory,
        offset: int = 0,
        event: bool = False,
    ) -> cl.Event:
        return cl.enqueue_copy(queue, into, buffer, src_offset=offset, is_blocking=False)

    @_calls("clEnqueueReadBuffer")
    def read(
        self, queue: cl.CommandQueue, buffer: cl.Buffer, into: Memory, offset: int = 0
    ) -> None:
        cl.enqueue_copy(queue, into, buffer, src_offset=offset)

    @_calls("clEnqueueCopyBuffer")
    def enqueue_copy(
        self,
        queue: cl.CommandQueue,
        source: cl.Buffer,
        target: cl.Buffer,
        target_offset: int,
        size: int,
        after: cl.Event,
    ) -> None:
        cl.enqueue_copy(
            queue, target, source, dst_offset=target_offset, byte_count=size, wait_for=[after]
        )

    @_calls("clEnqueueBarrierWithWaitList")
    def enqueue_gate(self, queue: cl.CommandQueue) -> cl.UserEvent:
        gate = cl.UserEvent(self._context)
        cl.enqueue_barrier(queue, wait_for=[gate])
        return gate

    @_calls("clSetUserEventStatus")
    def open_gate(self, gate: cl.UserEvent) -> None:
        gate.set_status(cl.command_execution_status.COMPLETE)

    @_calls("clFlush")
    def flush(self, queue: cl.CommandQueue) -> None:
        queue.flush()

    @_calls("clFinish")
    def finish(self, queue: cl.CommandQueue) -> None:
        queue.finish()

    @_calls("clWaitForEvents")
    def wait_for(self, events: Sequence[cl.Event]) -> None:
        cl.wait_for_events(events)

    @_calls("clGetEventProfilingInfo")
    def event_time(self, event: cl.Event, query: Query) -> int:
        return _get_info(event.get_profiling_info, query.code)

    def _build_log(self, program: cl.Program) -> str:
        with suppress(cl.Error, UnicodeError):
            return _get_info(program.get_build_info, self._device, cl.program_build_info.LOG)
        return ""


class _Mapping:
    """Owns a mapped buffer on behalf of the arrays that view it, and unmaps it after the last.

    pyopencl would do that too, but it aborts the process if the driver refuses, as a driver does
    after its device has faulted.
    """

    def __init__(self, mapped: Any) -> None:
        self._mapped = mapped
        self.__array_interface__ = mapped.__array_interface__

    def __del__(self) -> None:
        if not is_forked():
            with suppress(cl.Error):
                self._mapped.base.release().wait()
                return
        never_release(self._mapped)


class _BuildSettings:
    """Process-wide settings that hold while any thread builds one of our programs.

    pyopencl warns about every build log and about a bypassed cache, and appends
    PYOPENCL_BUILD_OPTIONS, which would change results behind the back of our own cache.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._builds = 0
        self._undo = ExitStack()

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            if not self._builds:
                self._undo.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", cl.CompilerWarning)
                warnings.filterwarnings("ignore", "Pre-build attribute access")
                if os.environ.get("PYOPENCL_BUILD_OPTIONS"):
                    self._undo.enter_context(variables_set({"PYOPENCL_BUILD_OPTIONS": ""}))
            self._builds += 1
        try:
            yield
        finally:
            with self._lock:
                self._builds -= 1
                if not self._builds:
                    self._undo.close()


_BUILD_SETTINGS = _BuildSettings()


@contextmanager
def _creating_kernels() -> Iterator[None]:
    """Remove what creating a kernel leaves in `linecache`.

    pyopencl generates a Python wrapper for each kernel object, and files its source under a new
    name that it finds by a linear search. After 8,000 kernels, one more took 6 ms instead of 0.1.
    """
    with _kernel_creation_lock:
        try:
            yield
        finally:
            for name in list(linecache.cache):
                if "pyopencl invoker" in name:
                    linecache.cache.pop(name, None)
