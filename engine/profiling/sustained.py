"""Latency over minutes, beside the device's temperature and clock."""

import statistics
from collections.abc import Sequence
from time import perf_counter

from engine.graph.ops import Array
from engine.profiling.records import Moment
from engine.progress import Progress
from engine.runtime.network import Network
from engine.wording import duration

MOST_SECONDS = 24 * 3600
_MOMENTS, _LEAST_MOMENTS = 600, 20
_CALL_SECONDS = 0.25
_MOST_KEPT = 20_000
SLOWER, LOWER = 1.1, 0.95
"""Latency and clock at the end, over those at the start, that count as a change."""


def sustain(
    network: Network, arrays: Sequence[Array], seconds: float, progress: Progress
) -> tuple[list[float], tuple[Moment, ...]]:
    """Run without a pause. Of very many runs, those that are returned are spread evenly."""
    length = max(seconds / _MOMENTS, min(_CALL_SECONDS, seconds / _LEAST_MOMENTS))
    start, now, last_ms = perf_counter(), 0.0, network.time(arrays, 1)[0]
    kept: list[float] = []
    moments: list[Moment] = []
    stride = max(round(seconds * 1e3 / last_ms / _MOST_KEPT), 1)
    done = 0
    while now < seconds:
        times, end = list[float](), min(now + length, seconds)
        while now < end:
            progress(f"Timing for {seconds:g} s", now / seconds)
            times += network.time(arrays, max(int(min(_CALL_SECONDS, length) * 1e3 / last_ms), 1))
            now, last_ms = perf_counter() - start, times[-1]
        celsius, mhz, *_ = network.parts[0].driver.condition()
        moments.append(Moment(now, len(times), statistics.median(times), celsius, mhz))
        kept, done = kept + times[-done % stride :: stride], done + len(times)
    return kept, tuple(moments)


def account(course: Sequence[Moment]) -> list[str]:
    if not course:
        return []
    runs, seconds = sum(moment.runs for moment in course), course[-1].seconds
    told = "" if any(m.celsius or m.mhz for m in course) else " No temperature or clock is told."
    return [f"Over {seconds:,.0f} s and {runs:,} runs, {_changes(course)}.{told}"]


def throttling(course: Sequence[Moment]) -> tuple[str, ...]:
    """A warning, if the end is slower than the start."""
    if len(course) < 5 or not (ms := _ends(course, "ms")) or ms[1] < SLOWER * ms[0]:
        return ()
    mhz, celsius = _ends(course, "mhz"), _ends(course, "celsius")
    if mhz and mhz[1] < LOWER * mhz[0]:
        verdict = "The device is throttling"
    elif not mhz and celsius and celsius[1] > celsius[0] + 5:
        verdict = "The device is likely throttling"
    else:
        verdict = "The device may be throttling, or another program may be using it"
    return (f"{verdict}: {_changes(course)}. Plan for the later figure, or cool it better.",)


def _changes(course: Sequence[Moment]) -> str:
    said = []
    for what, field, show in (
        ("latency went", "ms", duration),
        ("temperature", "celsius", "{:.0f} °C".format),
        ("clock", "mhz", "{:,.0f} MHz".format),
    ):
        if ends := _ends(course, field):
            said.append(f"{what} from {show(ends[0])} to {show(ends[1])}")
    return ", ".join(said)


def _ends(course: Sequence[Moment], field: str) -> tuple[float, float] | None:
    """The medians of the first tenth and of the last quarter."""
    known = [value for moment in course if (value := getattr(moment, field)) is not None]
    if not known:
        return None
    first, last = known[: max(len(known) // 10, 1)], known[-max(len(known) // 4, 1) :]
    return statistics.median(first), statistics.median(last)
