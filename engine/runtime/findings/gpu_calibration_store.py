"""Keep each GPU's calibration in the cache folder."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from engine.devices import Device
from engine.kernels import sources
from engine.kernels.architectures import architecture_of
from engine.planning.findings import GpuCalibration
from engine.storage import cache_file, read_checked, write_checked

_RACED_KERNELS = "conv_direct", "conv_sub_group", "conv_tiled"
"""When one of these kernels changes, the race is run again."""

_stored_in_this_process: dict[Path, GpuCalibration] = {}
"""The results by their cache file, so that an unwritable cache does not cause repeated races."""


def stored_calibration(device: Device) -> GpuCalibration | None:
    if device.kind != "gpu" or device.architecture:
        return None
    file = _cache_file(device)
    if stored := read_checked(file):
        fields = json.loads(stored)
        return GpuCalibration(fields["winner"], fields["ms"], tuple(fields["failed"]))
    return _stored_in_this_process.get(file)


def store_calibration(device: Device, calibration: GpuCalibration) -> None:
    file = _cache_file(device)
    _stored_in_this_process[file] = calibration
    write_checked(file, json.dumps(asdict(calibration)).encode())


def forget_calibration(device: Device) -> None:
    file = _cache_file(device)
    _stored_in_this_process.pop(file, None)
    with suppress(OSError):
        file.unlink()


def _cache_file(device: Device) -> Path:
    identity = device.key, device.driver, device.version, architecture_of(device).name
    texts = [sources.whole_text(name) for name in _RACED_KERNELS]
    return cache_file("tuning", (identity, texts), ".calibration")
