"""Pick the winner of a search, or the variants that come nearest to its goal."""

from collections.abc import Sequence

from engine.variants.comparing import ComparedVariant
from engine.variants.optimizing.goal import Goal

SPEED_RESERVE = 1.05
"""A variant that beats the speed goal by this factor is preferred, since timings vary."""
_SAME_SPEED = 1.03
"""Latencies within this factor are taken to be equal."""
_SAME_AGREEMENT = 0.005


def winner(rows: Sequence[ComparedVariant], goal: Goal) -> ComparedVariant | None:
    """Return the variant to ship, or None if no variant meets the goal.

    With a speed goal, it is the most accurate variant that is fast enough. Otherwise it is the
    fastest that is accurate enough.
    """
    eligible = [row for row in rows if is_accurate(row, goal) and is_fast(row, goal)]
    if not eligible:
        return None
    if goal.has_speed:
        safe = [row for row in eligible if is_fast(row, goal, SPEED_RESERVE)]
        return _most_accurate(safe or eligible)
    fastest_ms = min(row.latency_ms for row in eligible)
    fastest = [row for row in eligible if row.latency_ms <= _SAME_SPEED * fastest_ms]
    return next((row for row in fastest if row.is_baseline), None) or _most_accurate(fastest)


def nearest(rows: Sequence[ComparedVariant], goal: Goal) -> list[ComparedVariant]:
    """Return the fastest variant that is accurate enough, and the best that is fast enough.

    If none is fast enough, the second is the fastest of all.
    """
    complete = [row for row in rows if not row.dropped]
    accurate = [row for row in complete if is_accurate(row, goal)]
    fast = [row for row in complete if is_fast(row, goal)]
    found = [min(accurate, key=lambda row: row.latency_ms)] if accurate else []
    if fast:
        found.append(max(fast, key=lambda row: row.change or 0))
    else:
        found.append(min(complete, key=lambda row: row.latency_ms))
    return list(dict.fromkeys(found))


def is_fast(row: ComparedVariant, goal: Goal, reserve: float = 1.0) -> bool:
    speed_up = row.speed_up or 0.0
    return speed_up >= reserve * goal.needed_speed_up(row.latency_ms * speed_up)


def is_accurate(row: ComparedVariant, goal: Goal) -> bool:
    """Return whether the loss is acceptable, also on the confirmation images if it ran on them."""
    if row.is_baseline:
        return True
    if row.dropped or row.change is None:
        return False
    confirmation = row.measurement.search and row.measurement.search.confirmation
    if confirmation and not goal.allows(confirmation.after - confirmation.before):
        return False
    return goal.allows(row.change)


def _most_accurate(rows: Sequence[ComparedVariant]) -> ComparedVariant:
    """Return the most accurate variant, without trusting a lead that chance could explain.

    On few images, the best score often belongs to a lucky variant. So of those that score within
    the noise of the best, the one whose answers are closest to the original's is taken.
    """
    best = max(rows, key=lambda row: row.change or 0)
    rivals = [row for row in rows if not _is_worse(row, best)]
    closest = max(map(_agreement, rivals))
    equals = [row for row in rivals if _agreement(row) >= closest - _SAME_AGREEMENT]
    return min(equals, key=lambda row: row.latency_ms)


def _is_worse(row: ComparedVariant, other: ComparedVariant) -> bool:
    assert row.score and other.score
    margin = row.score.margin(other.score)
    return margin is not None and other.score.value - row.score.value > margin


def _agreement(row: ComparedVariant) -> float:
    """Return the agreement with the original's answers, or the score if that is not known."""
    assert row.score and row.measurement.search
    agreement = row.measurement.search.agreement
    return row.score.value if agreement is None else agreement
