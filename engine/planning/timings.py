"""Stored tuning results: for each task's signature, the time of every candidate tried."""

import hashlib
import json
import logging
from functools import cache
from importlib import resources
from pathlib import Path

from engine.devices import Device
from engine.kernels.launch import kernel_files, kernel_text
from engine.storage import cache_file, store_json

FORMAT = 1
log = logging.getLogger(__name__)

Times = dict[str, dict[str, float | None]]
"""Milliseconds by signature and label; None for a candidate that failed."""


@cache
def kernel_hash() -> str:
    text = "".join(map(kernel_text, kernel_files()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _identity(device: Device) -> dict[str, object]:
    return {
        "format": FORMAT,
        "device": device.key,
        "driver": device.driver,
        "kernels": kernel_hash(),
    }


def path_for(device: Device) -> Path:
    return cache_file("tuning", _identity(device), ".json")


def load(device: Device) -> Times:
    """What was measured on this device with this driver and these kernels."""
    path = path_for(device)
    try:
        stored = json.loads(path.read_bytes())
        if any(stored[key] != value for key, value in _identity(device).items()):
            raise ValueError("it is for another device or version")
        return {
            signature: {label: None if ms is None else float(ms) for label, ms in times.items()}
            for signature, times in stored["times"].items()
        }
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        log.warning("The tuning results in %s are passed over: %s.", path, error)
        return {}


def save(device: Device, times: Times) -> None:
    """Add to the stored results. Raises `OutputError` if the cache cannot be written."""
    store_json(path_for(device), _identity(device) | {"times": load(device) | times})


def best(times: dict[str, float | None]) -> str | None:
    timed = {label: ms for label, ms in times.items() if ms}
    return min(timed, key=timed.__getitem__, default=None)


def choices(device: Device) -> dict[str, str]:
    """The best label for each signature: measured here, or else shipped for this kind of device."""
    chosen: dict[str, str] = {}
    for file in resources.files(__package__).joinpath("tuned").iterdir():
        if file.name.removesuffix(".json") in device.name.split():
            chosen = json.loads(file.read_text(encoding="utf-8"))["choices"]
    return chosen | {key: label for key, times in load(device).items() if (label := best(times))}
