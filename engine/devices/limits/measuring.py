"""Measure a device's peak rates, and notice whether another program was using it meanwhile."""

from engine.devices.device import Device
from engine.devices.interface import Condition
from engine.devices.limits.microbenchmarks import Microbenchmarks
from engine.devices.limits.peaks import Peaks, store
from engine.devices.opening import opened
from engine.devices.selection import select
from engine.devices.status import errors
from engine.progress import Progress, silent

_MAX_OTHER_LOAD = 0.3
"""The fraction of the processor that other programs may use while a CPU is measured."""


def measure_peaks(device: Device, progress: Progress = silent) -> Peaks:
    """Measure and store the device's peaks. It takes a few seconds, and needs an idle machine."""
    with opened(select(device)) as driver, errors(f"measuring {device.label}"):
        progress("Building the measuring kernels", 0)
        benchmarks = Microbenchmarks(driver, device, progress)
        before = driver.condition()
        gflops = benchmarks.arithmetic()
        tensor_gflops = benchmarks.tensor_arithmetic()
        *cache_gbps, (largest_bytes, memory_gbps) = benchmarks.bandwidths()
        upload_gbps, download_gbps = benchmarks.transfers(largest_bytes // 4)
        launch_us, round_trip_us = benchmarks.launches()
        after = driver.condition()
    disturbed = device.kind == "cpu" and _other_load(before, after) >= _MAX_OTHER_LOAD
    peaks = Peaks(
        gflops=gflops,
        memory_gbps=memory_gbps,
        upload_gbps=upload_gbps,
        download_gbps=download_gbps,
        launch_us=launch_us,
        round_trip_us=round_trip_us,
        cache_gbps=tuple(cache_gbps),
        tensor_gflops=tensor_gflops,
        steady=benchmarks.steady and not disturbed,
    )
    store(device, peaks)
    return peaks


def _other_load(before: Condition, after: Condition) -> float:
    """Return the fraction of all cores that other programs used between two moments."""
    total = after.total_seconds - before.total_seconds
    return (after.others_seconds - before.others_seconds) / total if total > 0 else 0
