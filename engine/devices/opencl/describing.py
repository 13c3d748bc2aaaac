"""List the devices of OpenCL platforms, and describe each as a `Device`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from engine.devices.device import DRIVER_RAISED, Device
from engine.devices.opencl.backend import DeviceHandle, DeviceQuery, Platform, PlatformQuery, Query
from engine.devices.status import CallFailed
from engine.errors import DeviceError

_CL_DEVICE_TYPE_CPU = 2
_CL_DEVICE_TYPE_GPU = 4
_CL_FP_FMA = 32
_CL_LOCAL = 1


class Listed(NamedTuple):
    """A device, with the backend's objects that are needed to open it."""

    device: Device
    """Its description. The platform's number in its `id` counts within one listing only."""
    platform: Platform
    handle: DeviceHandle


def list_devices(platforms: Sequence[Platform], library: str) -> list[Listed]:
    """Describe the devices of these platforms, which come from the driver `library`.

    If one of several platforms raises an error, an unusable device stands for it.
    """
    listed = []
    for number, platform in enumerate(platforms):
        try:
            described = [(_describe(platform, handle), handle) for handle in platform.devices()]
        except (DeviceError, OSError) as error:  # On Windows an access violation is an OSError.
            if len(platforms) == 1:
                raise
            described = [(_placeholder(platform, error), None)]
        for index, (device, handle) in enumerate(described):
            device = replace(device, id=f"{number}:{index}", library=library)
            listed.append(Listed(device, platform, handle))
    return listed


def identity(device: Device) -> tuple[str, str, str, str]:
    """Return what identifies a device in any listing, whichever other drivers that holds."""
    index_in_platform = device.id.partition(":")[2]
    return device.platform, device.platform_version, device.name, index_in_platform


def find_device(listing: Sequence[Listed], device: Device) -> Listed | None:
    """Return the entry of a listing that is the same as `device`, if there is one."""
    return next((each for each in listing if identity(each.device) == identity(device)), None)


def ask_platform(platform: Platform, query: Query) -> Any:
    """Return a platform's answer to a query, or the default if its driver refuses."""
    with suppress(CallFailed):
        return platform.info(query)
    return query.default


def _describe(platform: Platform, handle: DeviceHandle) -> Device:
    def ask(query: Query) -> Any:
        with suppress(CallFailed):  # Old and unusual drivers refuse some queries.
            return platform.device_info(handle, query)
        return query.default

    extensions = tuple(ask(DeviceQuery.EXTENSIONS).split())
    has_images = ask(DeviceQuery.IMAGE_SUPPORT)
    capability = 0
    if "cl_nv_device_attribute_query" in extensions:
        capability = ask(DeviceQuery.COMPUTE_CAPABILITY_MAJOR_NV)
    device = Device(
        id="",
        platform=ask_platform(platform, PlatformQuery.NAME),
        platform_vendor=ask_platform(platform, PlatformQuery.VENDOR),
        platform_version=ask_platform(platform, PlatformQuery.VERSION),
        name=ask(DeviceQuery.NAME),
        vendor=ask(DeviceQuery.VENDOR),
        kind=_kind(ask(DeviceQuery.TYPE)),
        version=ask(DeviceQuery.VERSION),
        language=ask(DeviceQuery.OPENCL_C_VERSION),
        driver=ask(DeviceQuery.DRIVER_VERSION),
        has_compiler=bool(ask(DeviceQuery.COMPILER_AVAILABLE)),
        compute_units=ask(DeviceQuery.MAX_COMPUTE_UNITS) or 1,
        clock_mhz=ask(DeviceQuery.MAX_CLOCK_FREQUENCY),
        timer_ns=ask(DeviceQuery.PROFILING_TIMER_RESOLUTION),
        vector_width=ask(DeviceQuery.NATIVE_VECTOR_WIDTH_FLOAT) or 1,
        has_local_memory=ask(DeviceQuery.LOCAL_MEM_TYPE) == _CL_LOCAL,
        has_fma=bool(ask(DeviceQuery.SINGLE_FP_CONFIG) & _CL_FP_FMA),
        max_work_group=ask(DeviceQuery.MAX_WORK_GROUP_SIZE),
        max_work_items=ask(DeviceQuery.MAX_WORK_ITEM_SIZES),
        local_memory=ask(DeviceQuery.LOCAL_MEM_SIZE),
        global_memory=ask(DeviceQuery.GLOBAL_MEM_SIZE),
        max_buffer=ask(DeviceQuery.MAX_MEM_ALLOC_SIZE),
        cache_size=ask(DeviceQuery.GLOBAL_MEM_CACHE_SIZE),
        shares_host_memory=bool(ask(DeviceQuery.HOST_UNIFIED_MEMORY)),
        max_image_texels=ask(DeviceQuery.IMAGE_MAX_BUFFER_SIZE) if has_images else 0,
        extensions=extensions,
        capability=capability,
    )
    return replace(device, problem=_unmet_requirements(device))


def _kind(device_type: int) -> Literal["gpu", "cpu", "other"]:
    if device_type & _CL_DEVICE_TYPE_GPU:
        return "gpu"
    return "cpu" if device_type & _CL_DEVICE_TYPE_CPU else "other"


def _unmet_requirements(device: Device) -> str | None:
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    unmet = []
    if version and (int(version[1]), int(version[2])) < (1, 2):
        unmet.append(f"It offers {version[0]}, which is older than OpenCL 1.2.")
    if not device.has_compiler:
        unmet.append("It has no compiler, as with an FPGA, so it runs only precompiled kernels.")
    return " ".join(unmet) or None


def _placeholder(platform: Platform, error: Exception) -> Device:
    """Return an unusable device that stands for a platform whose driver raised an error."""
    name = PlatformQuery.NAME.default
    with suppress(DeviceError, OSError):
        name = platform.info(PlatformQuery.NAME)
    return Device(
        id="", platform=name, name="Unknown device", vendor="", kind="other", version="",
        driver="", compute_units=1, vector_width=1, max_work_group=1, max_work_items=(1, 1, 1),
        local_memory=0, global_memory=0, max_buffer=0, shares_host_memory=False, extensions=(),
        problem=f"{DRIVER_RAISED} while listing its devices: {str(error).rstrip('.')}.",
    )  # fmt: skip
