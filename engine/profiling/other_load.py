"""Measure how much of the CPU other programs use while a network is being timed."""

import os
import time
from collections.abc import Sequence

import psutil

from engine.runtime.network import Network

_SHORTEST_LOAD_SECONDS = 0.2
"""Systems count CPU time in ticks of about 10 ms, so a shorter stretch shows nothing."""
_LEAST_LOAD = 0.1
"""Less than this fraction is the system's own background, or the error of those ticks."""


class OtherLoad:
    """Measures, from its creation on, how busy other processes keep this process's cores."""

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
