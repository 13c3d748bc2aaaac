import pytest

from engine.errors import Cancelled
from engine.timing import time_in_turns


def scripted(name, ms, calls):
    """A contender whose first run of every call is slow, as with cold caches."""

    def contender(count):
        calls.append((name, count))
        return [1.5 * ms] + [ms] * (count - 1)

    return contender


def test_contenders_alternate_and_their_cold_runs_are_left_out():
    calls = []
    fast, slow = time_in_turns([scripted("a", 1, calls), scripted("b", 4, calls)], 0.24, rounds=3)
    assert [name for name, _ in calls] == ["a", "b"] * 4
    assert calls[-2:] == [("a", 40), ("b", 10)]
    assert (set(fast.run_ms), set(slow.run_ms)) == ({1}, {4})
    assert fast.margin == slow.margin == 0.01


def test_a_change_of_load_reaches_every_contender_and_widens_its_margin():
    turns = []

    def under_rising_load(count):
        turns.append(count)
        return [1.0 if len(turns) <= 6 else 2.0] * count

    times = time_in_turns([under_rising_load] * 2, 1, max_runs=8)
    assert [each.median_ms for each in times] == [1.5, 1.5]
    assert all(each.margin > 0.5 and len(each.run_ms) == 8 for each in times)


def test_a_run_that_outlasts_its_turn_is_made_once_a_round():
    calls = []
    (times,) = time_in_turns([scripted("a", 1000, calls)], 0.1, rounds=3)
    assert calls == [("a", 1)] * 4 and len(times.run_ms) == 3


def test_progress_can_cancel_between_turns():
    def cancel(message, fraction):
        if fraction:
            raise Cancelled

    calls = []
    with pytest.raises(Cancelled):
        time_in_turns([scripted("a", 1, calls)], 1, progress=cancel)
    assert len(calls) == 2
