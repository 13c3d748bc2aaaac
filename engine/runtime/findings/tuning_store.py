"""The tuning results that are kept in the cache folder, one file for each device.

Results are keyed by the signature of a task, so they serve every model with a step of that shape.
"""

import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from engine.devices import Device
from engine.kernels.sources import kernel_files, kernel_text
from engine.runtime.findings.gpu_calibration_store import forget_calibration
from engine.storage import cache_file, store_json

FORMAT = 2
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timings:
    """What tuning has measured on one device."""

    times: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """The milliseconds of every candidate that was tried, by signature and then by label.

    None marks a candidate that failed. A later tuning does not try these candidates again.
    """
    choices: dict[str, str] = field(default_factory=dict)
    """The labels that made a whole run faster, by signature. The planner is given only these."""


def stored_tuning(device: Device) -> Timings:
    """Return what is stored for this device, its driver and this version of the kernels."""
    path = path_for(device)
    try:
        stored = json.loads(path.read_bytes())
        if any(stored[key] != value for key, value in _identity(device).items()):
            raise ValueError("it is for another device or version")
        times = {
            signature: {label: None if ms is None else float(ms) for label, ms in by_label.items()}
            for signature, by_label in stored["times"].items()
        }
        return Timings(times, {key: str(label) for key, label in stored["choices"].items()})
    except (FileNotFoundError, NotADirectoryError):
        return Timings()
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        log.warning("The tuning results in %s are ignored: %s.", path, error)
        return Timings()


def add_timings(device: Device, new: Timings) -> None:
    """Add to the stored results. Raises `OutputError` if the cache cannot be written."""
    old = stored_tuning(device)
    both = Timings(old.times | new.times, old.choices | new.choices)
    store_json(path_for(device), _identity(device) | asdict(both))


def forget_tuning(device: Device) -> bool:
    """Delete the device's results for all models. Return whether there were any.

    A GPU's calibration is deleted too, and so is made again on its next use.
    """
    forget_calibration(device)
    path = path_for(device)
    existed = os.path.exists(path)
    path.unlink(missing_ok=True)
    return existed


def path_for(device: Device) -> Path:
    return cache_file("tuning", _identity(device), ".json")


def _identity(device: Device) -> dict[str, object]:
    return {
        "format": FORMAT,
        "device": device.key,
        "driver": device.driver,
        "kernels": _digest_of_kernels(),
    }


@cache
def _digest_of_kernels() -> str:
    text = "".join(map(kernel_text, kernel_files()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
