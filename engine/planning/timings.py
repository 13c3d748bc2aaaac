"""What tuning has stored for a device, by the signature of each task."""

import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from engine.devices import Device
from engine.kernels.sources import kernel_files, kernel_text
from engine.storage import cache_file, store_json

FORMAT = 2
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


@dataclass(frozen=True)
class Timings:
    times: Times = field(default_factory=dict)
    """Of every candidate that was tried, from which a later tuning goes on."""
    choices: dict[str, str] = field(default_factory=dict)
    """The labels that made a whole run faster. Plans use these alone."""


def stored_tuning(device: Device) -> Timings:
    """What was measured on this device with this driver and these kernels."""
    path = path_for(device)
    try:
        stored = json.loads(path.read_bytes())
        if any(stored[key] != value for key, value in _identity(device).items()):
            raise ValueError("it is for another device or version")
        times = {
            signature: {label: None if ms is None else float(ms) for label, ms in times.items()}
            for signature, times in stored["times"].items()
        }
        return Timings(times, {key: str(label) for key, label in stored["choices"].items()})
    except (FileNotFoundError, NotADirectoryError):
        return Timings()
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        log.warning("The tuning results in %s are passed over: %s.", path, error)
        return Timings()


def save(device: Device, new: Timings) -> None:
    """Add to the stored results. Raises `OutputError` if the cache cannot be written."""
    old = stored_tuning(device)
    both = Timings(old.times | new.times, old.choices | new.choices)
    store_json(path_for(device), _identity(device) | asdict(both))


def restore_tuning(device: Device, earlier: Timings) -> None:
    """Go back to what `stored_tuning` gave."""
    store_json(path_for(device), _identity(device) | asdict(earlier))


def forget_tuning(device: Device) -> bool:
    """Go back to the rules, for every model. Returns whether there was anything to forget."""
    stored = os.path.exists(path := path_for(device))
    path.unlink(missing_ok=True)
    return stored


def best(times: dict[str, float | None]) -> str | None:
    timed = {label: ms for label, ms in times.items() if ms}
    return min(timed, key=timed.__getitem__, default=None)
