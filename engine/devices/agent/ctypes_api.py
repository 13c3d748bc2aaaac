"""Open a driver's library with ctypes, and call its OpenCL 1.2 functions.

A driver is opened directly, as an ICD loader would open it. So an agent can load one driver
without the others, and a board needs no loader.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from engine.devices.opencl.backend import Query
from engine.devices.status import failed
from engine.errors import DeviceError
from engine.machine import LINUX

_SYSTEM_LIBRARIES = {
    "win32": "OpenCL.dll",
    "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL",
}
_PARAMETER_TYPES = {"p": c_void_p, "z": c_size_t, "u": c_uint32, "q": c_uint64}

# Each function's index in the dispatch table of cl_khr_icd, and a letter for each parameter's type.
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
    "clEnqueueCopyBuffer": (50, "pppzzzupp"),
    "clEnqueueMapBuffer": (56, "ppuqzzuppp"),
    "clEnqueueUnmapMemObject": (58, "pppupp"),
    "clEnqueueNDRangeKernel": (59, "ppupppupp"),
    "clCreateUserEvent": (84, "pp"),
    "clSetUserEventStatus": (85, "pu"),
    "clCreateImage": (95, "pqpppp"),
    "clGetKernelArgInfo": (101, "puuzpp"),
    "clEnqueueBarrierWithWaitList": (106, "pupp"),
}
_RETURN_POINTERS = (
    "clCreateContext", "clCreateCommandQueue", "clCreateBuffer", "clCreateProgramWithSource",
    "clCreateProgramWithBinary", "clCreateKernel", "clEnqueueMapBuffer", "clCreateUserEvent",
    "clCreateImage",
)  # fmt: skip


class Api:
    """The OpenCL functions of one platform.

    They are looked up in `library` if that exports them, and otherwise in the platform's ICD
    dispatch table.
    """

    def __init__(self, platform: int, library: ctypes.CDLL | None) -> None:
        self.platform = platform
        self._library = library
        self._functions: dict[str, Any] = {}

    def function(self, name: str) -> Any:
        """Return a function that converts its arguments, and does not check its status."""
        if name not in self._functions:
            parameters = [_PARAMETER_TYPES[letter] for letter in _FUNCTIONS[name][1]]
            result = c_void_p if name in _RETURN_POINTERS else c_int32
            self._functions[name] = ctypes.CFUNCTYPE(result, *parameters)(self._address(name))
        return self._functions[name]

    def untyped_function(self, name: str) -> Any:
        """Return a faster function, whose arguments must be ctypes objects, None or C ints."""
        return ctypes.CFUNCTYPE(c_int32)(self._address(name))

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns a status."""
        status = self.function(name)(*arguments)
        if status:
            raise failed(name, status)

    def create(self, name: str, *arguments: Any) -> int:
        """Call a function that returns a pointer, and its status through its last parameter."""
        status = c_int32()
        pointer = self.function(name)(*arguments, byref(status))
        if status.value:
            raise failed(name, status.value)
        return pointer

    def info(self, name: str, query: Query, *objects: Any) -> Any:
        """Call a `clGet...Info` function about these objects, and decode its answer."""
        size = c_size_t()
        self.call(name, *objects, query.code, 0, None, byref(size))
        memory = ctypes.create_string_buffer(size.value or 1)
        if size.value:
            self.call(name, *objects, query.code, size, memory, None)
        answer = memory.raw[: size.value]
        if isinstance(query.default, str):
            return answer.partition(b"\0")[0].decode(errors="replace").strip()
        if isinstance(query.default, tuple):
            return tuple(value for (value,) in struct.iter_unpack("N", answer))
        return int.from_bytes(answer, sys.byteorder)

    def _address(self, name: str) -> int:
        if self._library:
            address = ctypes.cast(getattr(self._library, name, 0), c_void_p).value
        else:
            table = c_void_p.from_address(self.platform).value or 0
            index = _FUNCTIONS[name][0]
            address = c_void_p.from_address(table + index * ctypes.sizeof(c_void_p)).value
        if not address:
            raise DeviceError(f"The OpenCL driver lacks {name}.")
        return address


class Handle:
    """An OpenCL object that is released with its last reference, and that ctypes can pass.

    `kind` completes the name of its `clRelease...` function. It keeps its `dependencies` alive.
    """

    def __init__(self, api: Api, kind: str, pointer: int | None, *dependencies: Any) -> None:
        self._as_parameter_ = c_void_p(pointer)
        self._dependencies = dependencies
        self._release = api.function(f"clRelease{kind}")

    def __del__(self) -> None:
        if self._as_parameter_:
            self._release(self._as_parameter_)


def open_platforms(library: str) -> list[Api]:
    """Load a driver, or the system's OpenCL if the name is empty, and return its platforms.

    Raises `OSError` if the library does not open or is not a driver.
    """
    opened = _open_library(library)
    get_platform_ids = ctypes.CFUNCTYPE(c_int32, c_uint32, c_void_p, c_void_p)
    if library and hasattr(opened, "clGetExtensionFunctionAddress"):
        look_up = opened.clGetExtensionFunctionAddress
        look_up.argtypes = [c_char_p]
        look_up.restype = c_void_p
        address = look_up(b"clIcdGetPlatformIDsKHR")
        if address:
            return [Api(platform, None) for platform in list_ids(get_platform_ids(address))]
    if not hasattr(opened, "clGetPlatformIDs"):
        raise OSError(f"{library} is not an OpenCL driver: it has no clGetPlatformIDs")
    exported = get_platform_ids(("clGetPlatformIDs", opened))
    return [Api(platform, opened) for platform in list_ids(exported)]


def list_ids(function: Callable[..., int], *first_arguments: int) -> list[int]:
    """Call a `clGet...IDs` function. An error means that the driver has no hardware."""
    count = c_uint32()
    if function(*first_arguments, 0, None, byref(count)) or not count.value:
        return []
    found = (c_void_p * count.value)()
    return [] if function(*first_arguments, count, found, None) else list(found)


def _open_library(library: str) -> ctypes.CDLL:
    if not LINUX:
        return ctypes.CDLL(library or _SYSTEM_LIBRARIES.get(sys.platform, "libOpenCL.so"))
    process = ctypes.CDLL(None)
    if not library:
        return process
    # ctypes would resolve every symbol at once, which fails for some drivers.
    process.dlopen.restype = c_void_p
    process.dlerror.restype = c_char_p
    handle = process.dlopen(os.fsencode(library), os.RTLD_LAZY)
    if not handle:
        raise OSError(os.fsdecode(process.dlerror() or b"it cannot be opened"))
    return ctypes.CDLL(library, handle=handle)
