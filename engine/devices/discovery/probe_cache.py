"""Cache the result of each driver's probe until the driver or its environment changes."""

from __future__ import annotations

import json
import logging
import os
import platform
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from engine.devices.device import Device
from engine.devices.discovery.hardware import device_nodes
from engine.devices.discovery.installed import Library, installed, variables
from engine.devices.discovery.linking import search_folders
from engine.devices.discovery.probe import Probe, probe, without_repeated_failure
from engine.devices.discovery.registry import registrations
from engine.errors import OutputError
from engine.machine import cores, shortage
from engine.progress import Progress
from engine.storage import cache_file, store_json

log = logging.getLogger(__name__)

_FORMAT = 6
_HANG_SECONDS = 24 * 3600
"""How long a hang is remembered, since its cause may have been temporary."""


def probe_installed(progress: Progress, *, afresh: bool = False) -> list[Probe]:
    """Probe every installed driver, except those whose cached result is still valid."""
    drivers = installed()
    known = {}
    for driver in drivers:
        cached = None if afresh else _load(driver)
        if cached:
            known[driver] = cached
    for found in probe([driver for driver in drivers if driver not in known], progress):
        log.info("Probed the OpenCL driver %s: %d devices", found.driver.name, len(found.devices))
        known[found.driver] = found
        _save(found)
    return without_repeated_failure([known[driver] for driver in drivers])


def forget(drivers: Iterable[Library]) -> None:
    """Remove the cached results of these drivers, so that they are probed again."""
    for driver in drivers:
        with suppress(OSError):
            _file(driver).unlink()


def _load(driver: Library) -> Probe | None:
    try:
        stored = json.loads(_file(driver).read_text(encoding="utf-8"))
        fields = stored["probe"]
        devices = tuple(map(Device.from_dict, fields["devices"]))
        files = tuple(fields["files"])
        found = Probe(**{**fields, "driver": driver, "devices": devices, "files": files})
        expired = found.hung and abs(time.time() - stored["time"]) > _HANG_SECONDS
        return None if expired or stored["stamps"] != _stamps(found) else found
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _save(found: Probe) -> None:
    """Cache a pass or a hang.

    Other failures are quick to find again, and may come from a full disk or a busy device.
    """
    works = found.passed and found.devices
    hangs = found.hung and not shortage()
    if not (works or hangs):
        forget([found.driver])
        return
    stored = {"time": time.time(), "stamps": _stamps(found), "probe": asdict(found)}
    with suppress(OutputError):
        store_json(_file(found.driver), stored)


def _file(driver: Library) -> Path:
    """Return a driver's file. Each environment has its own, so that all stay cached."""
    identity = (_FORMAT, driver.library, sys.prefix, platform.node(), cores(), variables())
    return cache_file("drivers", identity, ".json")


def _stamps(found: Probe) -> list[str]:
    """Return facts that are cheap to read, and that change when a driver is installed or fixed."""
    paths = [found.driver.library, *found.files, "/etc/ld.so.cache"]
    paths += [str(folder / Path(found.driver.name).name) for folder in search_folders()]
    if not found.driver.library:  # Windows' loader loads each of these.
        paths += [entry.library for entry in registrations() if entry.is_enabled]
    if found.failure:  # A library that it missed may have been put there.
        paths += map(str, search_folders())
    nodes = [f"{node} {os.access(node, os.R_OK | os.W_OK)}" for node in device_nodes()]
    stamps = [platform.version(), *nodes, *map(_stamp, filter(None, paths))]
    if found.hung:  # It may pass if it is given longer.
        stamps.append(os.environ.get("LAYERSCOPE_PROBE_SECONDS", ""))
    return stamps


def _stamp(path: str) -> str:
    with suppress(OSError):
        status = Path(path).stat()
        return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}"
    return f"{path} absent"
