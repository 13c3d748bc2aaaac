"""The OpenCL 1.2 functions of one platform, and the objects that they make."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from engine.devices.status import failed
from engine.errors import DeviceError, Error

_TYPES = {"p": c_void_p, "z": c_size_t, "u": c_uint32, "q": c_uint64}

# Each function's place in the dispatch table of cl_khr_icd, and its parameters.
_FUNCTIONS = {
    "clGetPlatformInfo": (1, "puzpp"),
    "clGetDeviceIDs": (2, "pqupp"),
    "clGetDeviceInfo": (3, "puzpp"),
    "clCreateContext": (4, "pupppp"),
    "clReleaseContext": (7, "p"),
    "clCreateCommandQueue": (9, "ppqp"),
    "clReleaseCommandQueue": (11, "p"),
    "clCreateBuffer": (14, "pqzpp"),
    "clReleaseMemObject": (18, "p"),
    "clCreateProgramWithSource": (26, "puppp"),
    "clCreateProgramWithBinary": (27, "puppppp"),
    "clReleaseProgram": (29, "p"),
    "clBuildProgram": (30, "pupppp"),
    "clGetProgramInfo": (32, "puzpp"),
    "clGetProgramBuildInfo": (33, "ppuzpp"),
    "clCreateKernel": (34, "ppp"),
    "clCreateKernelsInProgram": (35, "pupp"),
    "clReleaseKernel": (37, "p"),
    "clSetKernelArg": (38, "puzp"),
    "clGetKernelInfo": (39, "puzpp"),
    "clGetKernelWorkGroupInfo": (40, "ppuzpp"),
    "clWaitForEvents": (41, "up"),
    "clReleaseEvent": (44, "p"),
    "clGetEventProfilingInfo": (45, "puzpp"),
    "clFlush": (46, "p"),
    "clFinish": (47, "p"),
    "clEnqueueReadBuffer": (48, "ppuzzpupp"),
    "clEnqueueWriteBuffer": (49, "ppuzzpupp"),
    "clEnqueueMapBuffer": (56, "ppuqzzuppp"),
    "clEnqueueUnmapMemObject": (58, "pppupp"),
    "clEnqueueNDRangeKernel": (59, "ppupppupp"),
    "clCreateUserEvent": (84, "pp"),
    "clSetUserEventStatus": (85, "pu"),
    "clGetKernelArgInfo": (101, "puuzpp"),
    "clEnqueueCopyBuffer": (50, "pppzzzupp"),
    "clEnqueueBarrierWithWaitList": (106, "pupp"),
}
_GIVE_POINTERS = (
    "clCreateContext", "clCreateCommandQueue", "clCreateBuffer", "clCreateProgramWithSource",
    "clCreateProgramWithBinary", "clCreateKernel", "clEnqueueMapBuffer", "clCreateUserEvent",
)  # fmt: skip

_used: list[bool] = []
_inherited: list[bool] = []
if hasattr(os, "register_at_fork"):  # Asking for the process's id would slow every run.
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_used))


def check_not_forked() -> None:
    """A forked child has a driver's state without its threads, and would wait for them for ever."""
    if _inherited:
        raise Error(
            "This process was forked from one that had used OpenCL, which no driver survives. "
            "Start it with `spawn`: multiprocessing.get_context('spawn')."
        )


class Api:
    """`library` is one that exports OpenCL's functions. An ICD keeps them in a table instead."""

    def __init__(self, platform: int, library: ctypes.CDLL | None) -> None:
        check_not_forked()
        _used[:] = [True]
        self.platform, self._library = platform, library
        self._functions: dict[tuple[str, bool], Any] = {}

    def function(self, name: str, holding: bool = False) -> Any:
        """One that is `holding` keeps Python's lock, so that no other thread gets in between."""
        if (name, holding) not in self._functions:
            place, parameters = _FUNCTIONS[name]
            if self._library:
                address = ctypes.cast(getattr(self._library, name, 0), c_void_p).value
            else:
                table = c_void_p.from_address(self.platform).value or 0
                address = c_void_p.from_address(table + place * ctypes.sizeof(c_void_p)).value
            if not address:
                raise DeviceError(f"The OpenCL driver lacks {name}.")
            result = c_void_p if name in _GIVE_POINTERS else c_int32
            prototype = ctypes.PYFUNCTYPE if holding else ctypes.CFUNCTYPE
            function: Any = prototype(result, *(_TYPES[code] for code in parameters))(address)
            function.__name__ = name
            self._functions[name, holding] = function
        return self._functions[name, holding]

    def unchecked(self, name: str, holding: bool) -> Any:
        """Quicker to call, for arguments that are ctypes' own objects, None or C ints."""
        prototype = ctypes.PYFUNCTYPE if holding else ctypes.CFUNCTYPE
        function: Any = prototype(c_int32)(ctypes.cast(self.function(name), c_void_p).value or 0)
        function.__name__ = name
        return function

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.function(name)(*arguments):
            raise failed(name, status)

    def pointer(self, name: str, *arguments: Any) -> int:
        """Call a function that returns a pointer, and its status through its last parameter."""
        status = c_int32()
        value = self.function(name)(*arguments, byref(status))
        if status.value:
            raise failed(name, status.value)
        return value

    def bytes(self, name: str, *question: Any) -> bytes:
        """The answer of a clGet...Info."""
        size = c_size_t()
        self.call(name, *question, 0, None, byref(size))
        answer = ctypes.create_string_buffer(size.value or 1)
        if size.value:
            self.call(name, *question, size, answer, None)
        return answer.raw[: size.value]

    def text(self, name: str, *question: Any) -> str:
        return self.bytes(name, *question).partition(b"\0")[0].decode(errors="replace").strip()

    def number(self, name: str, *question: Any) -> int:
        return int.from_bytes(self.bytes(name, *question), sys.byteorder)

    def sizes(self, name: str, *question: Any) -> tuple[int, ...]:
        answer = self.bytes(name, *question)
        return tuple(size for (size,) in struct.iter_unpack("N", answer))


class Handle:
    """An OpenCL object that is released with its last reference. It keeps what it `needs` alive."""

    def __init__(self, api: Api, kind: str, value: int, *needs: Any) -> None:
        self._as_parameter_ = c_void_p(value)
        self._release, self._process = api.function(f"clRelease{kind}"), os.getpid()
        self.needs = needs

    def __del__(
        self, ending: Callable[[], bool] = sys.is_finalizing, process: Callable[[], int] = os.getpid
    ) -> None:
        # Some drivers crash on the way out, when the system is about to free everything anyway.
        if not ending() and process() == self._process:
            self.release()

    def release(self) -> None:
        self._release(self._as_parameter_)


class Context:
    """A device, opened with a queue for each purpose."""

    def __init__(self, api: Api, device: int) -> None:
        self.api, self.device = api, c_void_p(device)
        properties = (c_size_t * 3)(0x1084, api.platform, 0)  # CL_CONTEXT_PLATFORM
        own = api.pointer("clCreateContext", properties, 1, byref(self.device), None, None)
        self.handle = Handle(api, "Context", own)
        self._queues: dict[str, Handle] = {}

    def queue(self, purpose: str = "work") -> Handle:
        """That for "profiling" stamps its commands."""
        if purpose not in self._queues:
            flags = 2 * (purpose == "profiling")
            own = self.api.pointer("clCreateCommandQueue", self.handle, self.device, flags)
            self._queues[purpose] = self.own("CommandQueue", own)
        return self._queues[purpose]

    def own(self, kind: str, value: int, *needs: Any) -> Handle:
        return Handle(self.api, kind, value, self.handle, *needs)
