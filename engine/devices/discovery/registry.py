"""Read which OpenCL drivers and which GPUs Windows knows of. Other systems have none."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

VENDORS_KEY = r"SOFTWARE\Khronos\OpenCL\Vendors"
"""Each value's name is a driver's DLL, and its data is 0 unless the driver is disabled."""
_DEVICES_KEY = r"SYSTEM\CurrentControlSet\Enum"
_DRIVERS_KEY = r"SYSTEM\CurrentControlSet\Control\Class"
_DISPLAY_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
_SOFTWARE_COMPONENT_CLASS = "{5c4c3332-344d-483c-8739-259e934c9cc8}"
_DIGCF_PRESENT = 2
_MAX_DEVICE_ID_LENGTH = 200


class _DeviceInfo(ctypes.Structure):
    """SetupAPI's SP_DEVINFO_DATA, of which a caller sets only the size."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("device_class", ctypes.c_byte * 16),
        ("instance", ctypes.c_uint32),
        ("reserved", ctypes.c_void_p),
    )


class Registration(NamedTuple):
    """A driver's entry in the registry."""

    library: str
    key: str
    """The full name of the key that holds the entry."""
    is_enabled: bool = True


def registrations() -> list[Registration]:
    """Return the registered drivers, from the places in which Khronos' ICD loader looks.

    A graphics driver names its DLL in the key of its adapter, or of a software component of it.
    CPU runtimes and older graphics drivers use `VENDORS_KEY`.
    """
    found = []
    for device in _present_devices(_DISPLAY_CLASS) + _present_devices(_SOFTWARE_COMPONENT_CLASS):
        driver = _values(rf"{_DEVICES_KEY}\{device}").get("Driver")
        key = rf"{_DRIVERS_KEY}\{driver}"
        named = _values(key).get("OpenCLDriverName")
        for library in named if isinstance(named, list) else [named]:
            if library and isinstance(library, str):
                found.append(Registration(library, rf"HKLM\{key}"))
    for library, data in _values(VENDORS_KEY).items():
        if library:
            found.append(Registration(library, rf"HKLM\{VENDORS_KEY}", is_enabled=data == 0))
    return found


def gpu_vendor_ids() -> list[str]:
    """Return the PCI vendor of each display adapter, such as `0x10de`."""
    numbers = re.findall(r"PCI\\VEN_(\w{4})", " ".join(_present_devices(_DISPLAY_CLASS)).upper())
    return [f"0x{number.lower()}" for number in numbers]


def system_folder() -> Path:
    """Return Windows' folder of DLLs, where a graphics driver puts the ICD loader."""
    return Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")


def _present_devices(device_class: str) -> list[str]:
    """Return the ids of a class's devices. The registry alone would also list removed ones."""
    if sys.platform != "win32":
        return []
    setup = ctypes.WinDLL("setupapi")
    setup.SetupDiGetClassDevsW.restype = ctypes.c_void_p
    guid = uuid.UUID(device_class).bytes_le
    devices = ctypes.c_void_p(setup.SetupDiGetClassDevsW(guid, None, None, _DIGCF_PRESENT))
    info = ctypes.byref(_DeviceInfo(size=ctypes.sizeof(_DeviceInfo)))
    text = ctypes.create_unicode_buffer(_MAX_DEVICE_ID_LENGTH + 1)
    ids: list[str] = []
    while setup.SetupDiEnumDeviceInfo(devices, len(ids), info):
        is_named = setup.SetupDiGetDeviceInstanceIdW(devices, info, text, len(text), None)
        ids.append(text.value if is_named else "")
    setup.SetupDiDestroyDeviceInfoList(devices)
    return ids


def _values(path: str) -> dict[str, object]:
    """Return the values of a key in HKEY_LOCAL_MACHINE, which need not exist."""
    if sys.platform == "win32":
        import winreg

        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            count = winreg.QueryInfoKey(key)[1]
            return dict(winreg.EnumValue(key, index)[:2] for index in range(count))
    return {}
