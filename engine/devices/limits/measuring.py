"""Measure a device's limits, and notice whether something else was using it."""

from engine.devices.device import Device
from engine.devices.interface import Condition
from engine.devices.limits.microbenchmarks import Gauge
from engine.devices.limits.peaks import Peaks, store
from engine.devices.opening import opened
from engine.devices.selection import select
from engine.devices.status import errors
from engine.progress import Progress, silent

_MOST_LOAD = 0.3
"""Of the processor that other programs may take while a CPU is measured."""


def measure_peaks(device: Device, progress: Progress = silent) -> Peaks:
    """Measure and store the device's limits. It takes a few seconds and wants an idle machine."""
    with opened(select(device)) as driver, errors(f"measuring {device.label}"):
        progress("Building the measuring kernels", 0)
        gauge, before = Gauge(driver, device, progress), driver.condition()
        gflops, tensor_gflops = gauge.arithmetic(), gauge.tensor_arithmetic()
        *caches, (largest, memory_gbps) = gauge.bandwidths()
        upload_gbps, download_gbps = gauge.transfers(largest // 4)
        launch_us, round_trip_us = gauge.launches()
        after = driver.condition()
    peaks = Peaks(
        gflops, memory_gbps, upload_gbps, download_gbps, launch_us, round_trip_us,
        cache_gbps=tuple(caches), tensor_gflops=tensor_gflops,
        steady=gauge.steady and (device.kind != "cpu" or _others_load(before, after) < _MOST_LOAD),
    )  # fmt: skip
    store(device, peaks)
    return peaks


def _others_load(before: Condition, after: Condition) -> float:
    """The share of all cores that other programs took."""
    whole = max(after.whole_seconds - before.whole_seconds, 1e-9)
    return (after.others_seconds - before.others_seconds) / whole
