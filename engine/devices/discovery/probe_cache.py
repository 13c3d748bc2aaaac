"""Keep each driver's probe until the driver or its surroundings change."""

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
from engine.devices.discovery.probe import Probe, probe
from engine.errors import OutputError
from engine.machine import cores, shortage
from engine.progress import Progress
from engine.storage import cache_file, store_json

log = logging.getLogger(__name__)

_FORMAT = 5
_HANG_SECONDS = 24 * 3600
"""A hang may have had a passing cause, so it is believed for this long only."""


def probe_installed(progress: Progress, *, afresh: bool = False) -> list[Probe]:
    """A probe of every installed driver, from the cache where that still holds."""
    drivers = installed()
    known = {} if afresh else {d: found for d in drivers if (found := _recall(d))}
    for found in probe([driver for driver in drivers if driver not in known], progress):
        log.info("Probed the OpenCL driver %s: %d devices", found.driver.name, len(found.devices))
        known[found.driver] = found
        _remember(found)
    return [known[driver] for driver in drivers]


def forget(drivers: Iterable[Library]) -> None:
    for driver in drivers:
        with suppress(OSError):
            _file(driver).unlink()


def _recall(driver: Library) -> Probe | None:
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


def _remember(found: Probe) -> None:
    """Other failures are quick to find again, and may be those of a full disk or a busy device."""
    if not ((found.passed and found.devices) or (found.hung and not shortage())):
        forget([found.driver])
        return
    stored = {"time": time.time(), "stamps": _stamps(found), "probe": asdict(found)}
    with suppress(OutputError):
        store_json(_file(found.driver), stored)


def _file(driver: Library) -> Path:
    """One file for each driver in each environment, so that two shells do not undo each other."""
    identity = (_FORMAT, driver.library, sys.prefix, platform.node(), cores(), variables())
    return cache_file("drivers", identity, ".json")


def _stamps(found: Probe) -> list[str]:
    """All that is cheap to look at and differs after a driver is installed, updated or mended."""
    paths = [found.driver.library, *found.files, "/etc/ld.so.cache"]
    paths += [str(folder / Path(found.driver.name).name) for folder in search_folders()]
    if found.failure:  # A library that it missed may have been put there.
        paths += map(str, search_folders())
    nodes = [f"{node} {os.access(node, os.R_OK | os.W_OK)}" for node in device_nodes()]
    return [platform.version(), *nodes, *map(_stamp, filter(None, paths))]


def _stamp(path: str) -> str:
    with suppress(OSError):
        status = Path(path).stat()
        return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_mode}"
    return f"{path} absent"
