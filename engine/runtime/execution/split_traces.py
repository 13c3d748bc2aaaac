"""Combine the traces of the two devices of a split network into one timeline."""

from dataclasses import replace

from engine.runtime.execution.records import Event, Trace


def concatenated(first: Trace, copy_ms: float, second: Trace, first_step_count: int) -> Trace:
    """Return one trace of both devices. `copy_ms` is the host's copy between them.

    The devices share no clock, so the second one's events are placed right after that copy.
    """
    end_ns = max((event.end_ns for event in first.events), default=0)
    copy_ns = round(copy_ms * 1e6)
    second_start_ns = min((x.start_ns for x in second.events if x.start_ns > 0), default=0)
    shift_ns = end_ns + copy_ns - second_start_ns
    events = (
        *(_as_transfer(event, "download") for event in first.events),
        Event("transfer", None, "transfer: host copy", end_ns, end_ns + copy_ns),
        *(_as_transfer(_shifted(x, first_step_count, shift_ns), "upload") for x in second.events),
    )
    return replace(first, wall_ms=first.wall_ms + second.wall_ms, events=events)


def _as_transfer(event: Event, role: str) -> Event:
    """Rename an event of this role, which in a split network is a transfer between devices."""
    if event.role != role:
        return event
    return replace(event, role="transfer", name=f"transfer: {role}")


def _shifted(event: Event, steps: int, shift_ns: int) -> Event:
    if event.start_ns <= 0:  # The driver gave no time, and the profile must still see that.
        shift_ns = 0
    step = None if event.step is None else event.step + steps
    return Event(event.role, step, event.name, event.start_ns + shift_ns, event.end_ns + shift_ns)
