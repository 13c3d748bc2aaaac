"""Find the drivers and devices of the board that this agent runs on."""

from __future__ import annotations

import os
import platform
from dataclasses import replace

from engine.devices.discovery import installed
from engine.devices.discovery.inventory import inventory
from engine.devices.doctor.checks import Check, Survey, notices
from engine.devices.doctor.libraries import unregistered_drivers, why_not_opened
from engine.machine import LINUX, available_memory
from engine.progress import Progress


def set_up(library: str) -> None:
    """Choose the board's cache folder, and the one driver to use if the user has named one."""
    default_cache = os.path.expanduser("~/.cache/layerscope-agent")  # noqa: PTH111
    os.environ.setdefault("LAYERSCOPE_CACHE", default_cache)
    if library:
        installed.chosen_on_board[:] = [installed.Library(library, "--library")]


def find_vendor_libraries() -> None:
    """Add the drivers that no ICD file names, as is usual on boards, to the installed ones."""
    if not LINUX:
        return
    known = [driver.library for driver in installed.installed()]
    installed.found_on_board[:] = [
        installed.Library(str(path), "a vendor's folder") for path in unregistered_drivers(known)
    ]


def survey(progress: Progress) -> Survey:
    """Test the board's drivers, and return its devices with what the user should know."""
    find_vendor_libraries()
    found = inventory(progress)
    checks = notices()
    checks += [why_not_opened(probe) for probe in found.probes if probe.load_error]
    if not found.probes:
        fix = "Install its vendor's, or `pocl-opencl-icd` for its CPU. `--library PATH` names one."
        checks.append(Check("error", "Driver", "The board has no OpenCL library.", fix))
    return Survey(
        tuple(replace(device, host_memory=available_memory()) for device in found.devices),
        tuple(checks),
        f"{platform.system()} {platform.release()} {platform.machine()}",
    )
