"""The records that describe a network's start and its runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.graph.ops import Array
from engine.planning.plan import Step

Role = Literal["upload", "kernel", "transfer", "download"]


@dataclass(frozen=True)
class Startup:
    """What it took to get from a loaded model to the end of its first run."""

    plan_ms: float
    build_ms: float
    programs_built: int
    programs_cached: int
    upload_ms: float
    first_launch_ms: float


@dataclass(frozen=True)
class Event:
    """One command, timed by the device's own clock."""

    role: Role
    step: int | None
    name: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Trace:
    """One run: its whole time, the part that host layers took, and its commands."""

    wall_ms: float
    host_tail_ms: float
    events: tuple[Event, ...]
    began_ms: float = 0.0
    """When the run began, by the wall clock of the machine that has the device."""


class Visit(NamedTuple):
    """One step of a run that goes step by step."""

    step: Step
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    overrun: int
    """How many floats a custom kernel wrote past the end of its output."""

    @property
    def output(self) -> Array:
        return self.outputs[self.step.output]
