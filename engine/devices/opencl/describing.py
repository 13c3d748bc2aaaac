"""Open a driver's library, and describe its devices.

A driver is opened directly, as an ICD loader would open it. So a process can load one driver
without the others, and a board needs no loader.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_int32, c_uint32, c_void_p
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from engine.devices.agent.ctypes_api import Api
from engine.devices.device import DRIVER_RAISED, Device
from engine.devices.opencl import pocl
from engine.devices.status import CallFailed
from engine.errors import DeviceError
from engine.machine import LINUX

_SYSTEM = {"win32": "OpenCL.dll", "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
_ALL_DEVICES, _CPU, _GPU, _FP_FMA = 0xFFFFFFFF, 2, 4, 32


class Listed(NamedTuple):
    """A device whose `id` counts within its library alone."""

    device: Device
    api: Api
    handle: int


@lru_cache(maxsize=None)
def devices_in(library: str) -> list[Listed]:
    """An empty name stands for the system's own OpenCL. Raises `OSError` if it does not open."""
    with pocl.configured(library):
        listed = []
        platforms = platforms_in(library)
        for number, api in enumerate(platforms):
            try:
                handles = _all(api.function("clGetDeviceIDs"), api.platform, _ALL_DEVICES)
                described = [(_describe(api, handle), handle) for handle in handles]
            except (DeviceError, OSError) as error:  # Windows reports an access violation so.
                # A loader offers several drivers, and the others may work.
                if len(platforms) == 1:
                    raise
                described = [(_undescribed(api, error), 0)]
            for index, (device, handle) in enumerate(described):
                device = replace(device, id=f"{number}:{index}", library=library)
                listed.append(Listed(device, api, handle))
    return listed


def _undescribed(api: Api, error: Exception) -> Device:
    """Return an unusable device that stands for a platform whose driver raised an error."""
    platform = "Unnamed platform"
    with suppress(DeviceError, OSError):
        platform = api.text("clGetPlatformInfo", api.platform, 0x0902)
    return Device(
        id="", platform=platform, name="Unknown device", vendor="", kind="other", version="",
        driver="", compute_units=1, vector_width=1, max_work_group=1, max_work_items=(1, 1, 1),
        local_memory=0, global_memory=0, max_buffer=0, shares_host_memory=False, extensions=(),
        problem=f"{DRIVER_RAISED} while listing its devices: {str(error).rstrip('.')}.",
    )  # fmt: skip


@lru_cache(maxsize=None)
def platforms_in(library: str) -> list[Api]:
    opened = _open(library)
    listing = ctypes.CFUNCTYPE(c_int32, c_uint32, c_void_p, c_void_p)
    if library and (finder := getattr(opened, "clGetExtensionFunctionAddress", None)):
        finder.argtypes, finder.restype = [c_char_p], c_void_p
        if address := finder(b"clIcdGetPlatformIDsKHR"):
            return [Api(platform, None) for platform in _all(listing(address))]
    if not hasattr(opened, "clGetPlatformIDs"):
        raise OSError(f"{library} is not an OpenCL driver: it has no clGetPlatformIDs")
    return [Api(platform, opened) for platform in _all(listing(("clGetPlatformIDs", opened)))]


def _open(library: str) -> ctypes.CDLL:
    if not LINUX:
        return ctypes.CDLL(library or _SYSTEM.get(sys.platform, "libOpenCL.so"))
    process = ctypes.CDLL(None)
    if not library:
        return process
    # ctypes would bind every symbol at once, which not all drivers bear.
    dlopen, dlerror = process.dlopen, process.dlerror
    dlopen.restype, dlerror.restype = c_void_p, c_char_p
    if not (handle := dlopen(os.fsencode(library), os.RTLD_LAZY)):
        raise OSError(os.fsdecode(dlerror() or b"it cannot be opened"))
    return ctypes.CDLL(library, handle=handle)


def _all(function: Callable[..., int], *owner: int) -> list[int]:
    """What a clGet...IDs lists. A driver with no hardware answers with an error."""
    count = c_uint32()
    if function(*owner, 0, None, byref(count)) or not count.value:
        return []
    found = (c_void_p * count.value)()
    return [] if function(*owner, count, found, None) else list(found)


def _describe(api: Api, handle: int) -> Device:
    def ask(question: int, default: Any) -> Any:
        about = (
            ("clGetDeviceInfo", handle)
            if question >= 0x1000
            else ("clGetPlatformInfo", api.platform)
        )
        read = {str: api.text, int: api.number, tuple: api.sizes}[type(default)]
        with suppress(CallFailed):  # Old and odd drivers refuse some questions.
            return read(*about, question)
        return default

    kind, extensions = ask(0x1000, 0), tuple(ask(0x1030, "").split())
    device = Device(
        id="",
        platform=ask(0x0902, "Unnamed platform"),
        platform_vendor=ask(0x0903, ""),
        platform_version=ask(0x0901, ""),
        name=ask(0x102B, "Unnamed device"),
        vendor=ask(0x102C, ""),
        kind="gpu" if kind & _GPU else "cpu" if kind & _CPU else "other",
        version=ask(0x102F, ""),
        language=ask(0x103D, ""),
        driver=ask(0x102D, ""),
        has_compiler=bool(ask(0x1028, 1)),
        compute_units=ask(0x1002, 1) or 1,
        clock_mhz=ask(0x100C, 0),
        timer_ns=ask(0x1025, 0),
        vector_width=ask(0x103A, 1) or 1,
        has_local_memory=ask(0x1022, 1) == 1,
        has_fma=bool(ask(0x101B, 0) & _FP_FMA),
        max_work_group=ask(0x1004, 1),
        max_work_items=ask(0x1005, (1, 1, 1)),
        local_memory=ask(0x1023, 0),
        global_memory=ask(0x101F, 0),
        max_buffer=ask(0x1010, 0),
        cache_size=ask(0x101E, 0),
        shares_host_memory=bool(ask(0x1035, 0)),
        extensions=extensions,
        capability=ask(0x4000, 0) if "cl_nv_device_attribute_query" in extensions else 0,
    )
    return replace(device, problem=_shortcoming(device))


def _shortcoming(device: Device) -> str | None:
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    lacks = []
    if version and (int(version[1]), int(version[2])) < (1, 2):
        lacks.append(f"It offers {version[0]}, which is older than OpenCL 1.2.")
    if not device.has_compiler:
        lacks.append("It has no compiler, as with an FPGA, so it runs only precompiled kernels.")
    return " ".join(lacks) or None
