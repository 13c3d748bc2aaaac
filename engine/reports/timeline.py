"""One typical run, laid out in lanes."""

from dataclasses import dataclass

from engine.colours import GREY
from engine.profiling.records import Profile
from engine.reports.palette import step_colours

LANES = ("Idle", "Copies", "Kernels")
IDLE, COPIES, KERNELS = range(3)


@dataclass(frozen=True)
class Block:
    lane: int
    name: str
    start_ms: float
    ms: float
    colour: str
    step: int | None = None


def blocks(profile: Profile) -> list[Block]:
    """Every command, and every gap in which the device had none."""
    colours, found, busy_until = step_colours(profile), [], 0.0
    for span in profile.timeline:
        name = span.name if span.step is None else profile.layers[span.step].name
        if (gap := span.start_ms - busy_until) > 1e-7:
            found.append(Block(IDLE, f"Idle before {name}", busy_until, gap, GREY))
        if span.role == "kernel" and span.step is not None:
            found.append(
                Block(KERNELS, name, span.start_ms, span.ms, colours[span.step], span.step)
            )
        else:
            found.append(Block(COPIES, name.capitalize(), span.start_ms, span.ms, GREY))
        busy_until = max(busy_until, span.start_ms + span.ms)
    return found
