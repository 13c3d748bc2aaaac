"""How far a measured time can be trusted, and whether it meets a target."""

import math
import os
import time
from collections.abc import Sequence
from typing import Literal

import numpy as np
import psutil

from engine.runtime.network import Network

TargetVerdict = Literal["meets", "misses", "too close"]

UNSTEADY = 0.15
"""A time whose margin is above this fraction of it is marked as unsteady."""
_LEAST_MARGIN = 0.01
_SHORTEST_LOAD_SECONDS = 0.2
"""Systems count CPU time in ticks of about 10 ms, so a shorter stretch shows nothing."""
_LEAST_LOAD = 0.1
"""Less than this fraction is the system's own background, or the error of those ticks."""


def relative_margin(run_ms: Sequence[float], other_load: float = 0.0) -> float:
    """Return the fraction by which the median of these runs could differ in another measurement.

    Load on the machine moves a median by as much as it lies above the fastest run. A constant
    load slows every run alike, so its size is given as `other_load`.
    """
    fastest, low, median, high = np.percentile(run_ms, (0, 25, 50, 75)).tolist()
    scatter = max(high - low, median - fastest) / median if median else 0.0
    return max(scatter, other_load, _LEAST_MARGIN)


def noise_percent(margin_a: float, margin_b: float) -> float:
    """Return the change in percent that two times' relative margins could cause by themselves."""
    return 100 * math.hypot(margin_a, margin_b)


def target_verdict(ms: float, margin: float, target_ms: float) -> TargetVerdict:
    """Return whether a time with this relative margin is clearly within the target."""
    if abs(ms - target_ms) <= margin * ms:
        return "too close"
    return "meets" if ms < target_ms else "misses"


class OtherLoad:
    """Measures how busy other processes keep the cores on which a network runs, from now on."""

    def __init__(self, network: Network) -> None:
        self._applies = network.device.kind == "cpu" and not network.in_agent
        self._started = time.perf_counter()
        self._others_before = self._others_seconds()

    def fraction(self) -> float:
        """Return the fraction of those cores' time that others took, or 0 if it is not known."""
        seconds = time.perf_counter() - self._started
        if not self._applies or seconds < _SHORTEST_LOAD_SECONDS:
            return 0.0
        load = (self._others_seconds() - self._others_before) / seconds / len(_own_cores())
        return min(load, 1.0) if load >= _LEAST_LOAD else 0.0

    @staticmethod
    def _others_seconds() -> float:
        cores = psutil.cpu_times(percpu=True)
        own = [cores[number] for number in _own_cores() if number < len(cores)]
        busy = sum(core.user + core.system + getattr(core, "steal", 0) for core in own)
        return busy - time.process_time()


def _own_cores() -> Sequence[int]:
    if hasattr(os, "sched_getaffinity"):
        return list(os.sched_getaffinity(0))
    return range(os.cpu_count() or 1)
