"""The doctor's findings about Windows' registry, and about DLLs that do not open."""

from __future__ import annotations

import os
import platform
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.devices.discovery import registry
from engine.devices.discovery.probe import Probe
from engine.devices.doctor.checks import Check, how_to_remove

_MACHINES = {0x14C: "32-bit x86", 0x8664: "64-bit x86", 0xAA64: "64-bit Arm"}
"""Processor families by the `Machine` field of a PE header."""
_PYTHON_MACHINES = {"win32": 0x14C, "win-amd64": 0x8664, "win-arm64": 0xAA64}
_PE_OFFSET_AT = 0x3C
"""The position in a DLL of the number that says where its PE header starts."""


def registry_checks() -> Iterator[Check]:
    """Yield a finding for each driver in the registry, or one that says that there is none."""
    if "LAYERSCOPE_DRIVERS" in os.environ:
        return
    entries = registry.registrations()
    if not entries:
        yield Check("note", "Registry", "It names no OpenCL driver. A graphics driver adds one.")
    for entry in entries:
        if entry.is_enabled:
            yield Check("ok", "Registry", f"{entry.key} names {entry.library}.")
        else:
            message = f"{entry.library} is disabled in {entry.key}."
            yield Check("note", "Registry", message, "To use it, set its value to the DWORD 0.")


def cause(probe: Probe) -> tuple[str, str]:
    """Return what is wrong with a DLL that does not open, and the fix."""
    driver = probe.driver
    reinstall = f"Reinstall the driver. {how_to_remove(driver)}"
    path = Path(driver.library or "OpenCL.dll")
    if not path.parent.parts:
        path = registry.system_folder() / path
    if not os.path.isfile(path):
        return f"is named in {driver.origin}, but does not exist.", reinstall
    built_for = _architecture(path)
    wanted = _MACHINES.get(_PYTHON_MACHINES.get(sysconfig.get_platform(), 0), platform.machine())
    if not built_for:
        return "exists, but is not a DLL, or cannot be read.", reinstall
    if built_for != wanted:
        message = f"has the wrong architecture: it is for {built_for}, and Python for {wanted}."
        return message, f"Install the driver's {wanted} build."
    if "Could not find module" in probe.load_error:
        fix = "Reinstall the driver, and Microsoft's Visual C++ Redistributable."
        return "needs another DLL, which cannot be found.", fix
    if "is not an OpenCL driver" in probe.load_error:
        return "opens, but is not an OpenCL driver.", reinstall
    return f"is there, but fails to open: {probe.load_error.rstrip('.')}.", reinstall


def _architecture(path: Path) -> str:
    """Return what a DLL was built for, or nothing for other files."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(_PE_OFFSET_AT)
        file.seek(int.from_bytes(file.read(4), "little"))
        if file.read(4) == b"PE\0\0":
            machine = int.from_bytes(file.read(2), "little")
            return _MACHINES.get(machine, f"machine type {machine:#x}")
    return ""
