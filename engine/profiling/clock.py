"""Check a device's event clock against the wall clock, and turn its events into milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array
from engine.runtime.records import Trace

RATE_TOLERANCE = 0.1
LEAST_BUSY_SHARE = 0.1
"""Of a run, that its commands must fill. Runs under `OVERHEAD_MS` may be all overhead."""
OVERHEAD_MS = 2.0
COARSE_NS = 1000
"""With ticks this long, a kernel can truly start and end within one."""
FEW_TICKS = 5
LATENCY_STANDS = "The latency comes from the wall clock and is not affected."


@dataclass(frozen=True)
class Readings:
    """Milliseconds, as [run][event]. An event that cannot be true lasts NaN."""

    starts: Array
    """From the run's first event."""
    lengths: Array
    warnings: tuple[str, ...]
    tick_ms: float = 0.0
    """Of a coarse clock."""

    def typical(self, lengths: Array) -> float:
        """The median. Of lengths that the clock rounds to a few ticks, only the mean is true."""
        median = float(np.median(lengths))
        return float(lengths.mean()) if median < FEW_TICKS * self.tick_ms else median


def read_events(runs: Sequence[Trace], timer_ns: int = 0) -> Readings:
    """The times of runs that all had the same commands."""
    events = runs[0].events
    # Drivers count from any origin, and a float64 cannot hold every nanosecond since 1970.
    origin = max((event.start_ns for event in events), default=0)
    times = [[(e.start_ns - origin, e.end_ns - origin) for e in run.events] for run in runs]
    starts, ends = np.moveaxis(np.array(times, float).reshape(len(runs), -1, 2), 2, 0) / 1e6
    stamped = [[event.start_ns > 0 for event in run.events] for run in runs]
    kernels = np.array([event.role == "kernel" for event in events], bool)
    tick_ns = timer_ns
    if np.any((ends == starts) & kernels):  # Not every driver owns up to its ticks.
        tick_ns = max(timer_ns, int(np.gcd.reduce(np.array(times)[np.array(stamped, bool)], None)))
    tick_ms = tick_ns / 1e6 if tick_ns >= COARSE_NS and np.any(ends > starts) else 0.0
    good = np.array(stamped, bool) & np.where(
        kernels & (not tick_ms), ends > starts, ends >= starts
    )

    warnings = []
    if bad := np.count_nonzero(~good[:, kernels]):
        total = good[:, kernels].size
        outcome = "so there are no layer times" if bad == total else "and those were left out"
        warnings.append(
            f"The driver gave {bad:,} of {total:,} kernel times as zero or as ending before they "
            f"start, {outcome}. {LATENCY_STANDS}"
        )
    starts, ends = np.where(good, starts, np.nan), np.where(good, ends, np.nan)
    firsts = np.fmin.reduce(starts, axis=1, initial=np.nan)
    lasts = np.fmax.reduce(ends, axis=1, initial=np.nan)
    scale = 1.0
    if timed := np.flatnonzero(lasts > firsts).tolist():
        elapsed_ms = lasts[timed[-1]] - firsts[timed[0]]
        scale = _correction(runs[timed[0]], runs[timed[-1]], elapsed_ms)
        if scale != 1:
            pace = (
                f"{scale:.3g} times too slowly" if scale > 1 else f"{1 / scale:.3g} times too fast"
            )
            warnings.append(
                f"The device's event clock runs {pace} against the wall clock, and layer times "
                f"were corrected for that. {LATENCY_STANDS}"
            )
        walls = np.array([runs[i].wall_ms - runs[i].host_tail_ms for i in timed])
        busy_ms = np.nansum(ends - starts, axis=1)[timed] * scale
        warnings += _misfit((lasts - firsts)[timed] * scale, busy_ms, walls)
    if np.any((ends - starts)[:, kernels] < FEW_TICKS * tick_ms) and tick_ns > COARSE_NS * 1.1:
        warnings.append(
            f"The device's event clock ticks every {tick_ms * scale * 1e3:.3g} µs. Steps of a few "
            f"ticks or less show their mean, which gets better with more runs. {LATENCY_STANDS}"
        )
    lengths = (ends - starts) * scale
    return Readings((starts - firsts[:, None]) * scale, lengths, tuple(warnings), tick_ms * scale)


def _correction(first: Trace, last: Trace, device_ms: float) -> float:
    """What makes the device's time from one run to another agree with the wall clock's."""
    apart = last.began_ms - first.began_ms
    least, most = apart - first.wall_ms, apart + last.wall_ms
    agrees = least * (1 - RATE_TOLERANCE) <= device_ms <= most * (1 + RATE_TOLERANCE)
    return 1.0 if agrees or device_ms <= 0 else most / device_ms


def _misfit(span_ms: Array, busy_ms: Array, wall_ms: Array) -> list[str]:
    """The warning for events that, at any clock rate, do not fit the runs that they timed."""
    too_long = np.median(span_ms / wall_ms) > 1 + RATE_TOLERANCE
    too_short = np.max(busy_ms / wall_ms) < LEAST_BUSY_SHARE and wall_ms.min() > OVERHEAD_MS
    if not (too_long or too_short):
        return []
    return [
        f"The device's events cover {np.median(span_ms if too_long else busy_ms):.3g} ms of a run "
        f"that takes {np.median(wall_ms):.3g} ms by the wall clock, so layer times may be too "
        f"{'long' if too_long else 'short'}. {LATENCY_STANDS}"
    ]
