"""Import pyopencl, and let its ICD loader load only the drivers that passed their probes.

An ICD loader reads its list of drivers once, when a process first asks for the platforms. If the
program that uses the engine has asked already, its list stands. A device that is not on the list
cannot be used in this process, so an agent serves it.
"""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from engine.devices.device import Device
from engine.devices.discovery import crashes
from engine.devices.discovery.installed import of_the_system
from engine.devices.discovery.inventory import LOADING, inventory
from engine.devices.in_process.forking import watch_for_forks
from engine.devices.opencl import pocl
from engine.devices.opencl.backend import PlatformQuery
from engine.devices.opencl.describing import Listed, ask_platform, find_device, list_devices
from engine.machine import LINUX
from engine.variables import variables_set

if TYPE_CHECKING:
    from engine.devices.in_process.pyopencl_backend import PyOpenCLPlatform

_lock = threading.Lock()
_only_libraries: set[str] | None = None


class NotLoadable(Exception):
    """A device cannot be used in this process. The message says why."""


def load_only_drivers_of(devices: Iterable[Device]) -> None:
    """Promise that this process needs no other drivers, which spares the time to load them.

    It has no effect once a device has been opened. Any other device is then served by an agent.
    """
    global _only_libraries
    _only_libraries = {device.library for device in devices}


def load(device: Device) -> Listed:
    """Load the drivers if that has not been done, and find the device among pyopencl's."""
    _check_loader_is_safe()
    with _lock:
        _import_pyopencl()
    with _lock, crashes.watching(LOADING), pocl.configured(device.library):
        # A driver starts its threads when it lists its devices, so no other driver is asked.
        platforms = [each for each in _platforms() if _is_platform_of(each, device)]
        listed = find_device(list_devices(platforms, device.library), device)
    if listed is None:
        raise NotLoadable("pyopencl's ICD loader does not offer it")
    return listed


def _is_platform_of(platform: PyOpenCLPlatform, device: Device) -> bool:
    return (
        ask_platform(platform, PlatformQuery.NAME) == device.platform
        and ask_platform(platform, PlatformQuery.VERSION) == device.platform_version
    )


def _check_loader_is_safe() -> None:
    """Outside Linux the loader always loads the system's drivers, so all of them must be safe."""
    if LINUX:
        return
    safe = {probe.driver.library for probe in inventory().probes if not probe.is_unsafe}
    if any(driver.library not in safe for driver in of_the_system()):
        raise NotLoadable("the system's drivers are not known to be safe to load")


@cache
def _import_pyopencl() -> None:
    try:
        # pyopencl reads this when it is imported. Its caches fail on a full or read-only disk,
        # and Layerscope has a cache of its own.
        with variables_set({"PYOPENCL_NO_CACHE": "1"}):
            importlib.import_module("pyopencl")
    except ImportError as error:
        raise NotLoadable(f"pyopencl cannot be imported ({error})") from error


@cache
def _platforms() -> list[PyOpenCLPlatform]:
    from engine.devices.in_process import pyopencl_backend

    watch_for_forks()
    loader_settings = {
        "OCL_ICD_VENDORS": os.devnull,  # It replaces the system's folder of ICD files.
        # An empty list makes ocl-icd 2.3.5 write past the end of an allocation.
        "OCL_ICD_FILENAMES": os.pathsep.join(_safe_libraries()) or os.devnull,
        "OCL_ICD_PLATFORM_SORT": "none",  # Sorting would make every driver list its devices.
    }
    with variables_set(loader_settings):
        return pyopencl_backend.platforms()


def _safe_libraries() -> list[str]:
    """Return the drivers that have neither failed a probe nor crashed since, in our own order."""
    found = inventory()
    unsafe = {probe.driver.library for probe in found.probes if probe.is_unsafe}
    libraries = [
        device.library
        for device in found.devices
        if device.library and device.library not in unsafe and not crashes.has_ever_crashed(device)
    ]
    if _only_libraries is not None:
        libraries = [library for library in libraries if library in _only_libraries]
    return list(dict.fromkeys(libraries))
