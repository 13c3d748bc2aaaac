import numpy as np
import pytest

from engine.profiling.clock import read_events
from engine.runtime.execution.records import Event, Trace

EPOCH_NS = 1_800_000_000 * 10**9


def runs(kernel_ms, wall_ms=10.0, count=5):
    """Runs back to back, each of one kernel that starts a tenth of the way in."""
    made = []
    for number in range(count):
        start = EPOCH_NS + round((number + 0.1) * wall_ms * 1e6)
        event = Event("kernel", 0, "k", start, start + round(kernel_ms * 1e6))
        made.append(Trace(wall_ms, 0.0, (event,), number * wall_ms))
    return made


def test_a_sound_clock_is_read_to_the_nanosecond():
    readings = read_events(runs(8.000001))
    assert readings.warnings == ()
    np.testing.assert_allclose(readings.lengths, 8.000001, atol=1e-9, rtol=0)


def test_a_tiny_network_that_is_all_overhead_is_no_cause_for_alarm():
    assert read_events(runs(0.002, wall_ms=0.1)).warnings == ()


@pytest.mark.parametrize(("kernel_ms", "said"), [(8 / 42, "too short"), (13, "too long")])
def test_lengths_that_do_not_fit_the_run_are_said(kernel_ms, said):
    (warning,) = read_events(runs(kernel_ms)).warnings
    assert said in warning and "takes 10 ms by the wall clock" in warning


def test_kernels_shorter_than_a_tick_get_their_mean():
    random, traced = np.random.default_rng(0), []
    for run in range(200):
        first = 10**6 * (run + 1) + int(random.integers(10_000))
        ticks = [(first + 2000 * n) // 10_000 * 10_000 for n in range(13)]
        events = tuple(Event("kernel", n, "k", ticks[n], ticks[n + 1]) for n in range(12))
        traced.append(Trace(0.1, 0, events, run + 1))
    readings = read_events(traced)
    assert sum(map(readings.typical, readings.lengths.T)) == pytest.approx(0.024, rel=0.05)
    assert "ticks every 10 µs" in readings.warnings[0]
