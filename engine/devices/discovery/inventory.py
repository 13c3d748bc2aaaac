"""Collect the devices that the probes found, and number them. No driver is loaded for this."""

from __future__ import annotations

import logging
import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from engine.devices.device import Device
from engine.devices.discovery import crashes
from engine.devices.discovery.installed import cpu_extra, installed
from engine.devices.discovery.probe import Probe
from engine.devices.discovery.probe_cache import forget, probe_installed
from engine.errors import DeviceError
from engine.machine import shortage
from engine.progress import Progress, silent

log = logging.getLogger(__name__)

LOADING = "loading a driver"
"""The subject under which a crash is recorded while drivers are being loaded."""


@dataclass(frozen=True)
class Inventory:
    """This machine's drivers and devices."""

    probes: list[Probe]
    devices: tuple[Device, ...]


class _Platform(NamedTuple):
    failed: bool
    devices: list[Device]


_lock = threading.Lock()
_inventory: Inventory | None = None


def inventory(progress: Progress = silent) -> Inventory:
    """Return this machine's drivers and devices, which are determined once in each process."""
    global _inventory
    with _lock:
        if _inventory is None:
            try:
                _inventory = _take_inventory(progress)
            except (OSError, RuntimeError) as error:  # The latter if no thread can be started.
                cause = shortage() or error
                raise DeviceError(f"The OpenCL drivers cannot be tested. {cause}") from error
        return _inventory


def rank(device: Device) -> tuple[int, bool, bool]:
    """Return a sort key that puts the best device first.

    Discrete GPUs come before integrated ones, then CPUs, and a system driver before the extra's.
    """
    integrated = device.kind == "gpu" and device.shares_host_memory
    return ("gpu", "cpu", "other").index(device.kind), integrated, device.library in cpu_extra()


def numbered(probes: Sequence[Probe]) -> tuple[Device, ...]:
    """Give the probed devices their ids, and ordinals that tell identical devices apart.

    Platforms with GPUs come first, and those whose driver failed come last.
    """
    platforms: dict[object, _Platform] = {}
    for probe in probes:
        for _, group in groupby(probe.devices, lambda device: device.id.partition(":")[0]):
            listed = list(group)
            if probe.failure:
                listed = [replace(each, problem=f"Its driver {probe.failure}.") for each in listed]
            # A driver that is named twice, as by a path and by its bare name, is listed once.
            names = tuple((d.platform, d.platform_version, d.name, d.driver) for d in listed)
            platforms.setdefault(names, _Platform(bool(probe.failure), listed))

    def order(platform: _Platform) -> tuple[bool, int]:
        return platform.failed, -sum(device.kind == "gpu" for device in platform.devices)

    seen: Counter[str] = Counter()
    devices = []
    for number, platform in enumerate(sorted(platforms.values(), key=order)):
        for index, device in enumerate(platform.devices):
            seen[device.key] += 1
            devices.append(replace(device, id=f"{number}:{index}", ordinal=seen[device.key]))
    return tuple(devices)


def _take_inventory(progress: Progress) -> Inventory:
    if crashes.was_interrupted(LOADING):  # A driver that once passed has crashed or hung since.
        forget(installed())
    probes = probe_installed(progress)
    devices = numbered(probes)
    lack = "" if all(probe.passed for probe in probes) else shortage()
    obstacle = next((probe.obstacle for probe in probes if probe.obstacle), lack)
    if obstacle and not any(device.usable for device in devices):
        raise DeviceError(obstacle)
    for probe in probes:
        _log_probe(probe, lack)
    for device in devices:
        _log_device(device)
    if any(probe.is_unsafe for probe in probes):
        os.environ["OPENCV_OPENCL_RUNTIME"] = "disabled"  # Or OpenCV would load the bad driver.
    return Inventory(probes, devices)


def _log_probe(probe: Probe, lack: str) -> None:
    name = probe.driver.name
    if probe.output:
        log.info("The driver %s printed: %s", name, probe.output)
    if probe.load_error:
        log.info("The driver %s cannot be opened: %s", name, probe.load_error)
    if probe.failure:
        advice = probe.obstacle or lack or "`layerscope doctor` tests it again."
        log.warning("The OpenCL driver %s %s, so it is left out. %s", name, probe.failure, advice)


def _log_device(device: Device) -> None:
    if device.driver_raised:
        log.warning("The OpenCL platform %s is left out. %s", device.platform, device.problem)
    log.info("Device %s is %s. %s", device.id, device.label, device.problem or "It works.")
    if device.log:
        log.info("%s", device.log)
