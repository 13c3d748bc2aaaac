"""Run a network for minutes, and record its latency with the device's temperature and clock."""

import statistics
from collections.abc import Sequence
from time import perf_counter

from engine.graph.ops import Array
from engine.profiling.timings import Interval
from engine.progress import Progress
from engine.runtime.network import Network
from engine.wording import duration

MAX_SECONDS = 24 * 3600
_MAX_INTERVALS = 600
_MIN_INTERVALS = 20
_CALL_SECONDS = 0.25
"""Runs are grouped into calls of at most this length, between which the user can cancel."""
_MAX_KEPT_RUNS = 20_000

# The end of a sustained run is compared with its start. These are the differences that count.
_MIN_INTERVALS_TO_JUDGE = 5
_SLOWER_RATIO = 1.1
_LOWER_CLOCK_RATIO = 0.95
_HOTTER_CELSIUS = 5


def run_sustained(
    network: Network, arrays: Sequence[Array], seconds: float, progress: Progress
) -> tuple[list[float], tuple[Interval, ...]]:
    """Run without a pause, and return the runs' times and a summary of each interval.

    If there are very many runs, only an evenly spread selection is returned.
    """
    interval_s = max(seconds / _MAX_INTERVALS, min(_CALL_SECONDS, seconds / _MIN_INTERVALS))
    call_ms = 1000 * min(_CALL_SECONDS, interval_s)
    start = perf_counter()
    last_ms = network.time(arrays, 1)[0]
    stride = max(round(1000 * seconds / last_ms / _MAX_KEPT_RUNS), 1)
    kept_ms: list[float] = []
    intervals: list[Interval] = []
    run_count = 0
    elapsed_s = 0.0
    while elapsed_s < seconds:
        interval_end_s = min(elapsed_s + interval_s, seconds)
        run_ms: list[float] = []
        while elapsed_s < interval_end_s:
            progress(f"Timing for {seconds:g} s", elapsed_s / seconds)
            run_ms += network.time(arrays, max(int(call_ms / last_ms), 1))
            last_ms = run_ms[-1]
            elapsed_s = perf_counter() - start
        celsius, mhz, *_ = network.parts[0].driver.condition()
        intervals.append(Interval(elapsed_s, len(run_ms), statistics.median(run_ms), celsius, mhz))
        kept_ms += run_ms[-run_count % stride :: stride]
        run_count += len(run_ms)
    return kept_ms, tuple(intervals)


def sustained_sentences(intervals: Sequence[Interval]) -> list[str]:
    """Say how a sustained run developed. An ordinary profile gives no sentences."""
    if not intervals:
        return []
    runs = sum(interval.runs for interval in intervals)
    sentence = f"Over {intervals[-1].seconds:,.0f} s and {runs:,} runs, {_trends(intervals)}."
    if not any(interval.celsius or interval.mhz for interval in intervals):
        sentence += " The device reports no temperature or clock."
    return [sentence]


def throttling_warnings(intervals: Sequence[Interval]) -> list[str]:
    """Return a warning if the end of a sustained run is clearly slower than its start."""
    ms = _start_and_end(intervals, "ms")
    if len(intervals) < _MIN_INTERVALS_TO_JUDGE or not ms or ms[1] < _SLOWER_RATIO * ms[0]:
        return []
    mhz = _start_and_end(intervals, "mhz")
    celsius = _start_and_end(intervals, "celsius")
    if mhz and mhz[1] < _LOWER_CLOCK_RATIO * mhz[0]:
        verdict = "The device is throttling"
    elif not mhz and celsius and celsius[1] > celsius[0] + _HOTTER_CELSIUS:
        verdict = "The device is likely throttling"
    else:
        verdict = "The device may be throttling, or another program may be using it"
    return [f"{verdict}: {_trends(intervals)}. Plan for the later figure, or cool it better."]


def _trends(intervals: Sequence[Interval]) -> str:
    phrases = []
    for subject, field, show in (
        ("latency went", "ms", duration),
        ("temperature", "celsius", "{:.0f} °C".format),
        ("clock", "mhz", "{:,.0f} MHz".format),
    ):
        values = _start_and_end(intervals, field)
        if values:
            phrases.append(f"{subject} from {show(values[0])} to {show(values[1])}")
    return ", ".join(phrases)


def _start_and_end(intervals: Sequence[Interval], field: str) -> tuple[float, float] | None:
    """Return a field's medians over the first tenth and the last quarter, if it was measured."""
    values = [getattr(interval, field) for interval in intervals]
    known = [value for value in values if value is not None]
    if not known:
        return None
    start = known[: max(len(known) // 10, 1)]
    end = known[-max(len(known) // 4, 1) :]
    return statistics.median(start), statistics.median(end)
