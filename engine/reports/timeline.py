"""Lay out one typical run in lanes, for the timeline chart and the trace file."""

from dataclasses import dataclass

from engine.colours import GREY
from engine.profiling.profile import Profile
from engine.reports.palette import step_colours

LANES = ("Idle", "Copies", "Kernels")
IDLE, COPIES, KERNELS = range(3)
_ROUNDING_MS = 1e-7


@dataclass(frozen=True)
class Block:
    """One bar of the timeline. `lane` is an index into `LANES`."""

    lane: int
    name: str
    start_ms: float
    ms: float
    colour: str
    step: int | None = None


def blocks(profile: Profile) -> list[Block]:
    """Return a block for every command, and for every gap in which the device was idle."""
    colours = step_colours(profile)
    found = []
    busy_until = 0.0
    for span in profile.timeline:
        name = span.name if span.step is None else profile.layers[span.step].name
        gap = span.start_ms - busy_until
        if gap > _ROUNDING_MS:
            found.append(Block(IDLE, f"Idle before {name}", busy_until, gap, GREY))
        if span.role == "kernel" and span.step is not None:
            found.append(
                Block(KERNELS, name, span.start_ms, span.ms, colours[span.step], span.step)
            )
        else:
            found.append(Block(COPIES, name.capitalize(), span.start_ms, span.ms, GREY))
        busy_until = max(busy_until, span.start_ms + span.ms)
    return found
