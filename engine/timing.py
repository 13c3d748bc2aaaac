"""Time several things in turns, and say how far each time can be trusted."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from engine.progress import Progress, silent

Contender = Callable[[int], Sequence[float]]
"""A function that runs something a given number of times, and returns each run's milliseconds."""
TargetVerdict = Literal["meets", "misses", "too close"]

UNSTEADY_MARGIN = 0.15
"""A time whose relative margin is above this is marked as unsteady."""
_SMALLEST_MARGIN = 0.01
_SHORTEST_RUN_MS = 1e-3
_USUAL_ROUNDS = 4


@dataclass(frozen=True)
class RunTimes:
    """The milliseconds of one contender's runs."""

    run_ms: tuple[float, ...]

    @property
    def median_ms(self) -> float:
        return median(self.run_ms)

    @property
    def margin(self) -> float:
        """The fraction by which the median could differ in another measurement."""
        return relative_margin(self.run_ms)


def time_in_turns(
    contenders: Sequence[Contender],
    seconds: float,
    *,
    rounds: int = _USUAL_ROUNDS,
    max_runs: int | None = None,
    pause_s: float = 0.0,
    progress: Progress = silent,
    message: str = "Timing",
) -> list[RunTimes]:
    """Time the contenders for about `seconds` in all, and return their times in the same order.

    In each round, every contender gets one turn, so a change in the machine's load or clock speed
    affects all of them. A turn has at least one run, however long that takes. `max_runs` limits
    each contender's runs over all rounds. A pause before each turn lets the previous contender's
    threads stop spinning.
    """
    turn_count = rounds * len(contenders)
    turn_ms = 1000 * seconds / turn_count
    max_turn_runs = math.ceil(max_runs / rounds) if max_runs else math.inf
    estimates_ms = []
    for contender in contenders:
        progress(message, 0.0)
        estimates_ms.append(contender(1)[0])

    times: list[list[float]] = [[] for _ in contenders]
    for turn in range(turn_count):
        progress(message, turn / turn_count)
        if pause_s:
            time.sleep(pause_s)
        index = turn % len(contenders)
        affordable_runs = int(turn_ms / max(estimates_ms[index], _SHORTEST_RUN_MS))
        runs = int(max(min(affordable_runs - 1, max_turn_runs), 1))
        # A turn's first run finds the caches cold. That is negligible if a run outlasts a turn.
        warm_up_runs = 1 if affordable_runs else 0
        times[index] += contenders[index](warm_up_runs + runs)[warm_up_runs:]
        estimates_ms[index] = median(times[index])
    return [RunTimes(tuple(run_ms)) for run_ms in times]


def by_wall_clock(run: Callable[[], object]) -> Contender:
    """Return a contender that times each call of `run`."""

    def contender(count: int) -> list[float]:
        run_ms = []
        for _ in range(count):
            start = time.perf_counter()
            run()
            run_ms.append(1000 * (time.perf_counter() - start))
        return run_ms

    return contender


def relative_margin(run_ms: Sequence[float], other_load: float = 0.0) -> float:
    """Return the fraction by which the median of these runs could differ in another measurement.

    Load on the machine moves a median by as much as it lies above the fastest run. A constant
    load slows every run alike and cannot be seen in the runs, so it is given as `other_load`.
    """
    fastest, lower_quartile, middle, upper_quartile = np.percentile(run_ms, (0, 25, 50, 75))
    scatter = max(upper_quartile - lower_quartile, middle - fastest) / middle if middle else 0.0
    return max(float(scatter), other_load, _SMALLEST_MARGIN)


def noise_percent(margin_a: float, margin_b: float) -> float:
    """Return the change in percent that two times' relative margins could cause by themselves."""
    return 100 * math.hypot(margin_a, margin_b)


def target_verdict(ms: float, margin: float, target_ms: float) -> TargetVerdict:
    """Return whether a time with this relative margin is clearly within the target."""
    if abs(ms - target_ms) <= margin * ms:
        return "too close"
    return "meets" if ms < target_ms else "misses"
