"""Find the OpenCL devices and choose one."""

import os
import sys
from typing import Any

from engine.devices.device import Device
from engine.errors import DeviceError


def discover() -> tuple[Device, ...]:
    """Every device that the drivers list, usable or not."""
    os.environ.setdefault("OCL_ICD_FILENAMES", f"{sys.prefix}/lib/libintelocl.so")
    import pyopencl as cl

    return tuple(
        Device(
            f"{p}:{d}", platform.name, device.name, device.vendor,
            "cpu" if device.type == cl.device_type.CPU else "gpu", device.version,
            device.driver_version, device.max_compute_units, device.native_vector_width_float,
            device.max_work_group_size, tuple(device.max_work_item_sizes), device.local_mem_size,
            device.global_mem_size, device.max_mem_alloc_size, bool(device.host_unified_memory),
            tuple(device.extensions.split()),
        )
        for p, platform in enumerate(cl.get_platforms())
        for d, device in enumerate(platform.get_devices())
    )  # fmt: skip


def select(wanted: str | Device | None = None) -> Device:
    """The device that `--device` names, or the best one."""
    if isinstance(wanted, Device):
        return wanted
    for device in sorted(discover(), key=lambda device: "Intel" in device.platform):
        if not wanted or wanted in (device.id, device.kind) or wanted.lower() in device.key.lower():
            return device
    raise DeviceError(f"There is no device '{wanted}'.")


def handle(device: Device) -> Any:
    """The `pyopencl.Device` behind the data."""
    import pyopencl as cl

    platform, index = map(int, device.id.split(":"))
    return cl.get_platforms()[platform].get_devices()[index]
