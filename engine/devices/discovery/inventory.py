"""Load the drivers that passed their probes, and number their devices."""

import logging
import os
import threading
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from engine.devices.device import Device
from engine.devices.discovery import crashes
from engine.devices.discovery.installed import cpu_extra, installed
from engine.devices.discovery.probe import Probe
from engine.devices.discovery.probe_cache import forget, probe_installed
from engine.devices.discovery.selftest import tested
from engine.devices.opencl.loader import devices_of, load
from engine.errors import DeviceError
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

_LOADING = "loading the drivers"

Listing = list[tuple[Device, Any]]
"""The devices of one platform, each with its handle if its driver is loaded."""


@dataclass(frozen=True)
class Inventory:
    probes: list[Probe]
    devices: tuple[Device, ...]
    handles: dict[str, Any]
    """By the devices' keys."""


_lock = threading.Lock()
_inventory: Inventory | None = None


def discover(progress: Progress = silent) -> tuple[Device, ...]:
    """Every device that the drivers list, usable or not. It cannot change within a process."""
    return inventory(progress).devices


def handle(device: Device) -> Any:
    """The `pyopencl.Device` behind the data."""
    if (found := inventory().handles.get(device.key)) is None:
        raise DeviceError(f"{device.label} is not available. `layerscope doctor` says why.")
    return found


def rank(device: Device) -> tuple[int, bool, bool]:
    """GPUs first, separate ones before integrated ones; a system driver before the extra's."""
    integrated = device.kind == "gpu" and device.shares_host_memory
    return ("gpu", "cpu", "other").index(device.kind), integrated, device.library in cpu_extra()


def inventory(progress: Progress = silent) -> Inventory:
    global _inventory
    with _lock:
        if _inventory is None:
            try:
                _inventory = _take_inventory(progress)
            except OSError as error:
                raise DeviceError(f"The OpenCL drivers cannot be tested: {error}") from error
        return _inventory


def _take_inventory(progress: Progress) -> Inventory:
    if crashes.cut_short(_LOADING):  # A driver that once passed has crashed or hung since.
        forget(installed())
    probes = probe_installed(progress)
    good = [probe for probe in probes if not probe.failure and not probe.load_error]
    left_out: list[Listing] = []
    for probe in probes:
        if probe.output:
            log.info("The driver %s printed: %s", probe.driver.name, probe.output)
        if probe.load_error:
            log.info("The driver %s cannot be opened: %s", probe.driver.name, probe.load_error)
        if probe.failure:
            log.warning(
                "The OpenCL driver %s %s, so it is left out. `layerscope doctor` tests it again.",
                probe.driver.name,
                probe.failure,
            )
            problem = f"Its driver {probe.failure}."
            left_out.append([(replace(device, problem=problem), None) for device in probe.devices])
            os.environ["OPENCV_OPENCL_RUNTIME"] = "disabled"  # Or OpenCV would load it.
    pairs = numbered([*_load(good), *left_out])
    for device, _ in pairs:
        log.info("Device %s is %s. %s", device.id, device.label, device.problem or "It works.")
        if device.log:
            log.info("%s", device.log)
    handles = {device.key: handle for device, handle in pairs}
    return Inventory(probes, tuple(device for device, _ in pairs), handles)


def _load(probes: list[Probe]) -> list[Listing]:
    """The platforms that this process sees: those with GPUs first, then in the drivers' order."""
    if not probes:
        return []
    libraries = [probe.driver.library for probe in probes]
    with crashes.watching(_LOADING):
        platforms = _once([devices_of(platform) for platform in load(libraries)])
        listings = [_judged(listing, probes) for listing in platforms]

    def order(listing: Listing) -> tuple[int, int]:
        gpus = sum(device.kind == "gpu" for device, _ in listing)
        return -gpus, [*libraries, ""].index(listing[0][0].library)

    return sorted(listings, key=order)


def _judged(listing: Listing, probes: list[Probe]) -> Listing:
    """Give each device the result of its self-test."""
    untaken = [device for probe in probes for device in probe.devices]
    judged = []
    for device, handle in listing:
        seen = next((other for other in untaken if _identity(other) == _identity(device)), None)
        if seen:
            untaken.remove(seen)
            device = replace(device, problem=seen.problem, log=seen.log, library=seen.library)
        else:  # It has appeared since the probe, or the calling program started the loader.
            forget(probe.driver for probe in probes)
            device = tested(device, handle)
        judged.append((device, handle))
    return judged


def _identity(device: Device) -> tuple[str, ...]:
    return device.platform, device.platform_version, device.name, device.driver


def _once(listings: list[Listing]) -> list[Listing]:
    """A driver that is named twice, as by a path and by its bare name, lists its platform twice."""
    unique: dict[object, Listing] = {}
    for listing in filter(None, listings):
        unique.setdefault(tuple(_identity(device) for device, _ in listing), listing)
    return list(unique.values())


def numbered(listings: list[Listing]) -> Listing:
    """The devices of each platform once, with their ids and with keys that tell twins apart."""
    seen: Counter[str] = Counter()
    pairs = []
    for platform, listing in enumerate(_once(listings)):
        for index, (device, handle) in enumerate(listing):
            seen[device.key] += 1
            device = replace(device, id=f"{platform}:{index}", ordinal=seen[device.key])
            pairs.append((device, handle))
    return pairs
