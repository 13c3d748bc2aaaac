"""A bound plan's launches, joined into a few on a device that is slow to start each."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from engine.devices.seam import Call, Program
from engine.kernels import joined
from engine.kernels.constant import Constant
from engine.kernels.custom import CustomLaunch
from engine.kernels.joined import Stage, groups, threads
from engine.planning.binding import BoundPlan
from engine.planning.plan import Plan

MOST_KINDS = 8
"""Of kernels in one launch, whose program is built on one core."""


@dataclass
class Joined:
    """`calls` do the work of all of the plan's. They need the rest, beside the plan's own."""

    calls: list[Call] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    buffers: dict[str, int] = field(default_factory=dict)


def join(bound: BoundPlan) -> Joined | None:
    """None if it would not pay."""
    target, flags = bound.plan.target, bound.plan.options.compiler_flags
    if not (target.joins and (target.cpu or _waits_for_host(bound.plan))):
        return None
    form = threads if target.cpu else groups
    found = Joined(buffers={joined.TALLY: (3 + target.units) * joined.LINE_BYTES})
    for run in _runs(bound):
        if len(run) == 1:
            found.calls.append(run[0].call)
            continue
        code, call, constants = form.whole(run, target)
        name = hashlib.sha256(code.encode()).hexdigest()[:24]
        found.programs[name] = Program(name, code, f"-w {flags}")
        found.constants |= constants
        found.calls.append(call._replace(program=name))
    return found if found.programs else None


def _waits_for_host(plan: Plan) -> bool:
    """A GPU that has work enough to hide the host's pace does it faster in plain launches."""
    launches = sum(len(step.launches) for step in plan.steps)
    return sum(step.candidate.us for step in plan.steps) < launches * plan.target.rates.launch_us


def _runs(bound: BoundPlan) -> Iterator[list[Stage]]:
    """A call that stays apart is a run of one."""
    target, waves = bound.plan.target, bound.commands.waves
    form, early = threads if target.cpu else groups, len(waves[0]) if waves else 0
    run: list[Stage] = []
    for each in bound.steps:
        launches, us = each.step.launches, each.step.candidate.us
        uncut = len(each.calls) == len(launches)
        for number, call in enumerate(each.calls):
            launch = launches[number if uncut else 0]
            stage, early = Stage(launch, call), early - 1
            plain = uncut and early < 0 and not isinstance(launch, CustomLaunch)
            joins = plain and form.can_join(launch, us / len(launches), target)
            if run and not (joins and _fits([*run, stage], form.MOST_STAGES)):
                yield run
                run = []
            if joins:
                run.append(stage)
            else:
                yield [stage]
    if run:
        yield run


def _fits(run: Sequence[Stage], most_stages: int) -> bool:
    return (
        len(run) < most_stages
        and len(joined.kinds_of(run)) <= MOST_KINDS
        and len(joined.buffers_of(run)) <= joined.MOST_BUFFERS
    )
