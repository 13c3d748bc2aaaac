"""Check a device's event clock against the wall clock, and turn its events into milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array
from engine.runtime.execution.records import Trace

_RATE_TOLERANCE = 0.1
"""The fraction by which the two clocks may disagree before the device's is corrected."""
_SMALLEST_BUSY_FRACTION = 0.1
"""A run's commands must fill this much of it, unless it is shorter than `_ALL_OVERHEAD_MS`."""
_ALL_OVERHEAD_MS = 2.0
_COARSE_TICK_NS = 1000
"""With ticks this long, a kernel can really start and end within one."""
_NOTEWORTHY_TICK_NS = 1100
"""Ticks of about a microsecond are common, and get no warning."""
_FEW_TICKS = 5
_LATENCY_IS_SOUND = "The latency comes from the wall clock and is not affected."


@dataclass(frozen=True)
class Readings:
    """The times of several runs' events, in milliseconds, as arrays of [run][event].

    An event whose times cannot be true has NaN in both arrays.
    """

    starts: Array
    """Each event's start, counted from the first event of its run."""
    lengths: Array
    warnings: tuple[str, ...]
    tick_ms: float = 0.0
    """The clock's resolution if it is coarse, and otherwise 0."""

    def typical(self, lengths: Array) -> float:
        """Return the median, or the mean if the clock rounds these lengths to a few ticks."""
        median = float(np.median(lengths))
        return float(lengths.mean()) if median < _FEW_TICKS * self.tick_ms else median


def read_events(runs: Sequence[Trace], timer_ns: int = 0) -> Readings:
    """Return the times of runs that all had the same commands.

    `timer_ns` is the resolution that the driver claims for its clock.
    """
    events = runs[0].events
    # Drivers count from any origin, and a float64 cannot hold every nanosecond since 1970.
    origin_ns = max((event.start_ns for event in events), default=0)
    times_ns = np.array(
        [[(e.start_ns - origin_ns, e.end_ns - origin_ns) for e in run.events] for run in runs]
    )
    starts, ends = np.moveaxis(times_ns.astype(float).reshape(len(runs), -1, 2), 2, 0) / 1e6
    is_stamped = np.array([[event.start_ns > 0 for event in run.events] for run in runs], bool)
    is_kernel = np.array([event.role == "kernel" for event in events], bool)

    tick_ns = timer_ns
    if np.any((ends == starts) & is_kernel):  # Some drivers claim finer ticks than they have.
        tick_ns = max(timer_ns, int(np.gcd.reduce(times_ns[is_stamped], None)))
    is_coarse = tick_ns >= _COARSE_TICK_NS and bool(np.any(ends > starts))
    tick_ms = tick_ns / 1e6 if is_coarse else 0.0
    must_take_time = is_kernel & (not is_coarse)
    is_valid = is_stamped & np.where(must_take_time, ends > starts, ends >= starts)
    warnings = _invalid_time_warnings(is_valid[:, is_kernel])
    starts = np.where(is_valid, starts, np.nan)
    ends = np.where(is_valid, ends, np.nan)
    lengths = ends - starts

    run_starts = np.fmin.reduce(starts, axis=1, initial=np.nan)
    run_ends = np.fmax.reduce(ends, axis=1, initial=np.nan)
    timed_runs = np.flatnonzero(run_ends > run_starts).tolist()
    scale = 1.0
    if timed_runs:
        first = timed_runs[0]
        last = timed_runs[-1]
        scale = _rate_correction(runs[first], runs[last], run_ends[last] - run_starts[first])
        warnings += _rate_warnings(scale)
        warnings += _misfit_warnings(
            span_ms=(run_ends - run_starts)[timed_runs] * scale,
            busy_ms=np.nansum(lengths, axis=1)[timed_runs] * scale,
            wall_ms=np.array([runs[i].wall_ms - runs[i].host_tail_ms for i in timed_runs]),
        )
    if np.any(lengths[:, is_kernel] < _FEW_TICKS * tick_ms) and tick_ns > _NOTEWORTHY_TICK_NS:
        warnings.append(
            f"The device's event clock ticks every {tick_ms * scale * 1e3:.3g} µs. Steps of a few "
            f"ticks or less show their mean, which gets better with more runs. {_LATENCY_IS_SOUND}"
        )
    starts -= run_starts[:, None]
    return Readings(starts * scale, lengths * scale, tuple(warnings), tick_ms * scale)


def _invalid_time_warnings(is_valid: Array) -> list[str]:
    invalid = np.count_nonzero(~is_valid)
    if not invalid:
        return []
    effect = (
        "so there are no layer times" if invalid == is_valid.size else "and those were left out"
    )
    return [
        f"The driver gave {invalid:,} of {is_valid.size:,} kernel times as zero or as ending "
        f"before they start, {effect}. {_LATENCY_IS_SOUND}"
    ]


def _rate_correction(first: Trace, last: Trace, device_ms: float) -> float:
    """Return the factor that makes the device's time over these runs fit the wall clock's."""
    between_starts_ms = last.began_ms - first.began_ms
    shortest_ms = between_starts_ms - first.wall_ms
    longest_ms = between_starts_ms + last.wall_ms
    fits = shortest_ms * (1 - _RATE_TOLERANCE) <= device_ms <= longest_ms * (1 + _RATE_TOLERANCE)
    return 1.0 if fits or device_ms <= 0 else longest_ms / device_ms


def _rate_warnings(scale: float) -> list[str]:
    if scale == 1:
        return []
    pace = f"{scale:.3g} times too slowly" if scale > 1 else f"{1 / scale:.3g} times too fast"
    return [
        f"The device's event clock runs {pace} against the wall clock, and layer times were "
        f"corrected for that. {_LATENCY_IS_SOUND}"
    ]


def _misfit_warnings(span_ms: Array, busy_ms: Array, wall_ms: Array) -> list[str]:
    """Warn of events that do not fit the runs that they timed, whatever the clock's rate is."""
    too_long = np.median(span_ms / wall_ms) > 1 + _RATE_TOLERANCE
    is_mostly_idle = np.max(busy_ms / wall_ms) < _SMALLEST_BUSY_FRACTION
    too_short = is_mostly_idle and wall_ms.min() > _ALL_OVERHEAD_MS
    if not (too_long or too_short):
        return []
    return [
        f"The device's events cover {np.median(span_ms if too_long else busy_ms):.3g} ms of a run "
        f"that takes {np.median(wall_ms):.3g} ms by the wall clock, so layer times may be too "
        f"{'long' if too_long else 'short'}. {_LATENCY_IS_SOUND}"
    ]
