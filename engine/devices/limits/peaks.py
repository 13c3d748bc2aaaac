"""The measured peak rates of a device, and their store in the cache."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from engine.devices.device import Device, size_text
from engine.errors import OutputError
from engine.storage import cache_file, store_json

log = logging.getLogger(__name__)

_FORMAT = 2
_unsteady: dict[Path, "Peaks"] = {}
"""Peaks that were measured on a busy machine. They are used only until this process ends."""


@dataclass(frozen=True)
class Peaks:
    """The best rates that simple kernels reached, by the wall clock. A GB is 10^9 bytes."""

    gflops: float
    """Arithmetic in fp32, counting a multiply-add as two operations."""
    memory_gbps: float
    """Bytes read plus bytes written, for data that is too large for any cache."""
    upload_gbps: float
    download_gbps: float
    launch_us: float
    """What one more kernel in a queue costs."""
    round_trip_us: float
    """The time to launch an empty kernel and wait for it."""
    cache_gbps: tuple[tuple[int, float], ...] = ()
    """The bandwidth for each smaller working set, by its bytes in ascending order."""
    tensor_gflops: float | None = None
    """Arithmetic in fp16 on NVIDIA's tensor cores."""
    steady: bool = True
    """Whether the device was otherwise idle."""

    def bandwidth(self, nbytes: float) -> float:
        """Return the peak GB/s for a step that moves this many bytes, which may fit in a cache."""
        # A step between two measured sizes gets the smaller one's rate, so none beats the roof.
        rates = [gbps for size, gbps in self.cache_gbps if 2 * size > nbytes]
        return max([self.memory_gbps, *rates])

    def facts(self) -> dict[str, str]:
        """Return the figures as the rows of a table."""
        rows = {"Arithmetic, fp32": f"{_rounded(self.gflops)} GFLOP/s"}
        if self.tensor_gflops:
            rows["Tensor cores, fp16"] = f"{_rounded(self.tensor_gflops)} GFLOP/s"
        rows["Memory bandwidth"] = f"{_rounded(self.memory_gbps)} GB/s"
        for size, _ in self.cache_gbps[2:9:3]:  # These are 256 KiB, 2 MiB and 16 MiB.
            rows[f"Bandwidth within {size_text(size)}"] = f"{_rounded(self.bandwidth(size))} GB/s"
        rows |= {
            "Upload": f"{_rounded(self.upload_gbps)} GB/s",
            "Download": f"{_rounded(self.download_gbps)} GB/s",
            "Launch, queued": f"{_rounded(self.launch_us)} µs",
            "Launch and wait": f"{_rounded(self.round_trip_us)} µs",
        }
        if not self.steady:
            rows["Measured"] = "On a busy machine, so not kept"
        return rows

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Peaks":
        """Rebuild peaks from their JSON form. Impossible figures raise `ValueError`."""
        try:
            cached = tuple((int(size), _positive(gbps)) for size, gbps in fields["cache_gbps"])
            tensor = fields["tensor_gflops"] and _positive(fields["tensor_gflops"])
            figures: dict[str, Any] = {name: _positive(fields[name]) for name in _REQUIRED}
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"The measured peaks are incomplete: {error}") from error
        return cls(**figures, cache_gbps=cached, tensor_gflops=tensor)


_REQUIRED = ("gflops", "memory_gbps", "upload_gbps", "download_gbps", "launch_us", "round_trip_us")


def stored_peaks(device: Device) -> Peaks | None:
    """Return what was last measured on this device with this driver, if anything."""
    if _file(device) in _unsteady:
        return _unsteady[_file(device)]
    try:
        stored = json.loads(_file(device).read_text(encoding="utf-8"))
        return Peaks.from_dict(stored["peaks"]) if stored["format"] == _FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def store(device: Device, peaks: Peaks) -> None:
    """Store a device's peaks. Unsteady ones are not written to disk."""
    if not peaks.steady:
        _unsteady[_file(device)] = peaks
        return
    _unsteady.pop(_file(device), None)
    stored = {"format": _FORMAT, "device": device.key, "peaks": asdict(peaks)}
    try:
        store_json(_file(device), stored)
    except OutputError as error:
        log.warning("The measured peaks are not kept: %s", error)


def _file(device: Device) -> Path:
    return cache_file("peaks", (device.key, device.driver, device.compute_units), ".json")


def _positive(figure: Any) -> float:
    if not 0 < float(figure) < float("inf"):
        raise ValueError(f"A measured peak cannot be {figure}.")
    return float(figure)


def _rounded(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
