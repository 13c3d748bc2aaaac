"""The raw OpenCL calls of `engine.devices.opencl.backend`, made with ctypes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cached_property, lru_cache
from typing import Any

from engine.devices.agent.ctypes_api import Api, Handle, list_ids, open_platforms
from engine.devices.device import Device
from engine.devices.host_memory import size_of
from engine.devices.interface import Memory, Texel
from engine.devices.opencl import pocl
from engine.devices.opencl.backend import Compiled, Launch, Query
from engine.devices.opencl.describing import Listed, find_device, list_devices
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.status import CallFailed, failed
from engine.errors import DeviceError

_CL_DEVICE_TYPE_ALL = 0xFFFFFFFF
_CL_CONTEXT_PLATFORM = 0x1084
_CL_QUEUE_PROFILING_ENABLE = 2
_CL_MEM_READ_WRITE = 1
_CL_MEM_READ_ONLY = 4
_CL_MEM_USE_HOST_PTR = 8
_CL_MEM_ALLOC_HOST_PTR = 16
_CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6
_CL_MAP_READ_AND_WRITE = 3
_CL_COMPLETE = 0
_CL_PROGRAM_BINARIES = 0x1166
_PROGRAM_BINARY_SIZES = Query(0x1165, (0,))
_PROGRAM_BUILD_LOG = Query(0x1183, "")


@lru_cache(maxsize=None)
def platforms_in(library: str) -> list[CtypesPlatform]:
    """Load a driver once, and return its platforms. Raises `OSError` if it does not open."""
    with pocl.configured(library):
        return [CtypesPlatform(api) for api in open_platforms(library)]


@lru_cache(maxsize=None)
def devices_in(library: str) -> list[Listed]:
    """Load a driver once, and return its devices. Raises `OSError` if it does not open."""
    with pocl.configured(library):
        return list_devices(platforms_in(library), library)


def open_driver(device: Device) -> OpenCLDriver:
    """Load the device's driver, and open the device."""
    try:
        listed = find_device(devices_in(device.library), device)
    except OSError as error:
        raise DeviceError(f"The driver of {device.label} no longer opens: {error}.") from error
    if listed is None:
        raise DeviceError(f"{device.label} is not available now. `layerscope doctor` says why.")
    return OpenCLDriver(listed)


class CtypesPlatform:
    """A `backend.Platform` whose devices are raw pointers."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def info(self, query: Query) -> Any:
        return self._api.info("clGetPlatformInfo", query, self._api.platform)

    def devices(self) -> list[int]:
        get_device_ids = self._api.function("clGetDeviceIDs")
        return list_ids(get_device_ids, self._api.platform, _CL_DEVICE_TYPE_ALL)

    def device_info(self, device: int, query: Query) -> Any:
        return self._api.info("clGetDeviceInfo", query, device)

    def create_context(self, device: int) -> CtypesContext:
        return CtypesContext(self._api, device)


class CtypesContext:
    """A `backend.Context` whose queues, buffers, programs, kernels and events are `Handle`s."""

    binary_holds_gil = False

    def __init__(self, api: Api, device: int) -> None:
        self._api = api
        self._device = c_void_p(device)
        properties = (c_size_t * 3)(_CL_CONTEXT_PLATFORM, api.platform, 0)
        pointer = api.create("clCreateContext", properties, 1, byref(self._device), None, None)
        self._context = Handle(api, "Context", pointer)

    def create_queue(self, profiling: bool) -> Handle:
        properties = _CL_QUEUE_PROFILING_ENABLE if profiling else 0
        pointer = self._api.create("clCreateCommandQueue", self._context, self._device, properties)
        return self._own("CommandQueue", pointer)

    def create_buffer(self, size: int, host: Memory | None = None) -> Handle:
        flags = _CL_MEM_READ_WRITE
        address = None
        if host is not None:
            flags |= _CL_MEM_USE_HOST_PTR
            address = self.address_of(host)
        pointer = self._api.create("clCreateBuffer", self._context, flags, size, address)
        return self._own("MemObject", pointer, host)

    def create_image(self, buffer: Handle, texel: Texel, texels: int) -> Handle:
        image_format = (c_uint32 * 2)(texel.channel_order, texel.channel_type)
        description = _ImageDescription(_CL_MEM_OBJECT_IMAGE1D_BUFFER, texels)
        description.buffer = buffer._as_parameter_
        arguments = (self._context, _CL_MEM_READ_ONLY, image_format, byref(description), None)
        return self._own("MemObject", self._api.create("clCreateImage", *arguments), buffer)

    def create_pinned_memory(self, queue: Handle, size: int) -> Memory:
        flags = _CL_MEM_READ_WRITE | _CL_MEM_ALLOC_HOST_PTR
        pointer = self._api.create("clCreateBuffer", self._context, flags, size, None)
        buffer = self._own("MemObject", pointer)
        address = self._api.create(
            "clEnqueueMapBuffer", queue, buffer, 1, _CL_MAP_READ_AND_WRITE, 0, size, 0, None, None
        )
        memory: Any = (ctypes.c_uint8 * size).from_address(address)
        memory.mapping = _Mapping(self._api, queue, buffer, address)
        return memory

    def address_of(self, memory: Memory) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def build_program(self, code: str | bytes, options: str) -> Compiled:
        api = self._api
        device = byref(self._device)
        data = code.encode() if isinstance(code, str) else bytes(code)
        text = byref(c_char_p(data))
        length = byref(c_size_t(len(data)))
        status = c_int32()
        if isinstance(code, str):
            create = api.function("clCreateProgramWithSource")
            pointer = create(self._context, 1, text, length, byref(status))
        else:
            create = api.function("clCreateProgramWithBinary")
            pointer = create(self._context, 1, device, length, text, None, byref(status))
        if status.value:
            return Compiled(None, status.value, "")
        program = self._own("Program", pointer)
        failure = api.function("clBuildProgram")(program, 1, device, options.encode(), None, None)
        log = ""
        with suppress(CallFailed):
            log = api.info("clGetProgramBuildInfo", _PROGRAM_BUILD_LOG, program, self._device)
        return Compiled(None if failure else program, failure, log)

    def program_binary(self, program: Handle) -> bytes:
        size = self._api.info("clGetProgramInfo", _PROGRAM_BINARY_SIZES, program)[0]
        binary = ctypes.create_string_buffer(size)
        targets = (c_void_p * 1)(ctypes.addressof(binary))
        self._api.call(
            "clGetProgramInfo", program, _CL_PROGRAM_BINARIES, ctypes.sizeof(targets), targets, None
        )
        return binary.raw

    def kernels_in(self, program: Handle) -> list[Handle]:
        count = c_uint32()
        self._api.function("clCreateKernelsInProgram")(program, 0, None, byref(count))
        pointers = (c_void_p * count.value)()
        if pointers:
            self._api.call("clCreateKernelsInProgram", program, count, pointers, None)
        return [self._own("Kernel", pointer, program) for pointer in pointers if pointer]

    def create_kernel(self, program: Handle, name: str) -> Handle:
        pointer = self._api.create("clCreateKernel", program, name.encode())
        return self._own("Kernel", pointer, program)

    def kernel_info(self, kernel: Handle, query: Query) -> Any:
        return self._api.info("clGetKernelInfo", query, kernel)

    def work_group_info(self, kernel: Handle, query: Query) -> Any:
        return self._api.info("clGetKernelWorkGroupInfo", query, kernel, self._device)

    def parameter_info(self, kernel: Handle, index: int, query: Query) -> Any:
        return self._api.info("clGetKernelArgInfo", query, kernel, index)

    def set_argument(self, kernel: Handle, index: int, value: Handle | bytes) -> None:
        if isinstance(value, Handle):
            pointer = value._as_parameter_
            self._api.call("clSetKernelArg", kernel, index, ctypes.sizeof(pointer), byref(pointer))
        else:
            self._api.call("clSetKernelArg", kernel, index, len(value), value)

    def prepare_launch(self, kernel: Handle, items: int, group: int, offset: int) -> Launch:
        sizes = [(c_size_t * 1)(size) if size else None for size in (offset, items, group)]
        return (kernel._as_parameter_, *sizes, kernel)  # The last item keeps the kernel alive.

    def enqueue_launches(self, queue: Handle, launches: Sequence[Launch]) -> None:
        enqueue = self._enqueue_kernel
        raw_queue = queue._as_parameter_
        for kernel, offset, items, group, _ in launches:
            status = enqueue(raw_queue, kernel, 1, offset, items, group, 0, None, None)
            if status:
                raise failed("clEnqueueNDRangeKernel", status)

    def enqueue_launch(self, queue: Handle, launch: Launch) -> Handle:
        kernel, offset, items, group, _ = launch
        event = self._own("Event", None)
        status = self._enqueue_kernel(
            queue, kernel, 1, offset, items, group, 0, None, byref(event._as_parameter_)
        )
        if status:
            raise failed("clEnqueueNDRangeKernel", status)
        return event

    def enqueue_write(
        self, queue: Handle, buffer: Handle, data: Memory, offset: int = 0, event: bool = False
    ) -> Handle | None:
        return self._transfer("clEnqueueWriteBuffer", queue, buffer, data, offset, event)

    def enqueue_read(
        self, queue: Handle, buffer: Handle, into: Memory, offset: int = 0, event: bool = False
    ) -> Handle | None:
        return self._transfer("clEnqueueReadBuffer", queue, buffer, into, offset, event)

    def read(self, queue: Handle, buffer: Handle, into: Memory, offset: int = 0) -> None:
        region = (offset, size_of(into), self.address_of(into))
        self._api.call("clEnqueueReadBuffer", queue, buffer, True, *region, 0, None, None)

    def enqueue_copy(
        self,
        queue: Handle,
        source: Handle,
        target: Handle,
        target_offset: int,
        size: int,
        after: Handle,
    ) -> None:
        region = (0, target_offset, size)
        wait_list = _wait_list([after])
        self._api.call("clEnqueueCopyBuffer", queue, source, target, *region, *wait_list, None)

    def enqueue_gate(self, queue: Handle) -> Handle:
        gate = self._own("Event", self._api.create("clCreateUserEvent", self._context))
        self._api.call("clEnqueueBarrierWithWaitList", queue, *_wait_list([gate]), None)
        return gate

    def open_gate(self, gate: Handle) -> None:
        self._api.call("clSetUserEventStatus", gate, _CL_COMPLETE)

    def flush(self, queue: Handle) -> None:
        self._api.call("clFlush", queue)

    def finish(self, queue: Handle) -> None:
        self._api.call("clFinish", queue)

    def wait_for(self, events: Sequence[Handle]) -> None:
        self._api.call("clWaitForEvents", *_wait_list(events))

    def event_time(self, event: Handle, query: Query) -> int:
        time = c_uint64()
        size = ctypes.sizeof(time)
        self._api.call("clGetEventProfilingInfo", event, query.code, size, byref(time), None)
        return time.value

    @cached_property
    def _enqueue_kernel(self) -> Any:
        return self._api.untyped_function("clEnqueueNDRangeKernel")

    def _transfer(
        self, name: str, queue: Handle, buffer: Handle, memory: Memory, offset: int, event: bool
    ) -> Handle | None:
        handle = self._own("Event", None) if event else None
        target = byref(handle._as_parameter_) if handle else None
        region = (offset, size_of(memory), self.address_of(memory))
        self._api.call(name, queue, buffer, False, *region, 0, None, target)
        return handle

    def _own(self, kind: str, pointer: int | None, *dependencies: Any) -> Handle:
        return Handle(self._api, kind, pointer, self._context, *dependencies)


class _ImageDescription(ctypes.Structure):
    """OpenCL's `cl_image_desc`. An image over a buffer leaves the middle fields zero."""

    _fields_ = (
        ("image_type", c_uint32),
        ("width", c_size_t),
        ("other_sizes_and_pitches", c_size_t * 5),
        ("mip_levels_and_samples", c_uint32 * 2),
        ("buffer", c_void_p),
    )


class _Mapping:
    """Unmaps a buffer when the memory that refers to this object is no longer used."""

    def __init__(self, api: Api, queue: Handle, buffer: Handle, address: int) -> None:
        self._api = api
        self._queue = queue
        self._buffer = buffer
        self._address = address

    def __del__(self) -> None:
        unmap = self._api.function("clEnqueueUnmapMemObject")
        unmap(self._queue, self._buffer, self._address, 0, None, None)
        self._api.function("clFinish")(self._queue)


def _wait_list(events: Sequence[Handle]) -> tuple[int, Any]:
    """Return the count and the array by which OpenCL takes a list of events."""
    return len(events), (c_void_p * len(events))(*(event._as_parameter_ for event in events))
