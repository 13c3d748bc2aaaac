"""Find the device that a caller's `pyopencl.Device` stands for."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

from engine.devices.device import Device
from engine.devices.discovery.inventory import inventory
from engine.errors import DeviceError, InputError

if TYPE_CHECKING:
    import pyopencl as cl


def is_pyopencl_device(value: object) -> TypeGuard[cl.Device | cl.CommandQueue]:
    """Return whether the value is pyopencl's device, or a queue on one, without importing it."""
    pyopencl = sys.modules.get("pyopencl")
    return pyopencl is not None and isinstance(value, pyopencl.Device | pyopencl.CommandQueue)


def context_of(choice: object) -> cl.Context | None:
    """Return the context of a device that was given as a `pyopencl.CommandQueue`."""
    return getattr(choice, "context", None) if is_pyopencl_device(choice) else None


def matching_device(choice: cl.Device | cl.CommandQueue) -> Device:
    """Return the discovered device that is the same as pyopencl's."""
    from engine.devices.in_process.pyopencl_backend import PyOpenCLPlatform
    from engine.devices.opencl.describing import identity, list_devices

    given: Any = getattr(choice, "device", choice)
    for listed in list_devices([PyOpenCLPlatform(given.platform)], ""):
        if listed.handle == given:
            break
    else:
        raise InputError(f"{given.name} is a sub-device. Layerscope runs on whole devices only.")
    for device in inventory().devices:
        if identity(device) == identity(listed.device):
            return device
    raise DeviceError(
        f"{listed.device.label} belongs to none of the drivers that Layerscope has found and "
        "tested. Name its library in OCL_ICD_FILENAMES, or in LAYERSCOPE_DRIVERS if that is set. "
        "`layerscope doctor` tells more."
    )
