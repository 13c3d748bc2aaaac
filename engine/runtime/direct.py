"""Calls straight into the OpenCL loader, where pyopencl's way is too slow or holds the GIL."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import pyopencl as cl


def reachable(context: Any) -> bool:
    """Oclgrind takes the loader's place, and Windows finds no symbol through a dependency."""
    platform = context.devices[0].platform
    return (
        os.name == "posix" and "cl_khr_icd" in platform.extensions and platform.name != "Oclgrind"
    )


@cache
def loader(kind: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    """The loader that pyopencl is linked with. `PyDLL` holds the GIL in calls, `CDLL` lets go."""
    return kind(cl._cl.__file__)


def finish_compiling(context: Any, program: Any) -> None:
    """PoCL compiles when first asked about a binary, which would freeze the window."""
    if reachable(context):
        size, sizes = ctypes.c_size_t(), int(cl.program_info.BINARY_SIZES)
        room, own = ctypes.c_size_t(ctypes.sizeof(size)), ctypes.c_void_p(program.int_ptr)
        loader().clGetProgramInfo(own, sizes, room, ctypes.byref(size), None)


@contextmanager
def outliving(context: Any) -> Iterator[None]:
    """Hold the context's last reference: a driver may take over 0.1 s to end one."""
    own = ctypes.c_void_p(context.int_ptr) if reachable(context) else None
    del context
    if own:
        loader().clRetainContext(own)
    try:
        yield
    finally:
        if own:
            loader().clReleaseContext(own)
