"""A bound plan's launches, joined into a few on a device that is slow to start each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from engine.devices.interface import Call, Program
from engine.kernels import persistent
from engine.kernels.constant import Constant
from engine.kernels.custom import CustomLaunch
from engine.kernels.launch import Launch
from engine.kernels.persistent import Stage, cpu, gpu
from engine.kernels.target import Target
from engine.planning.binding import BoundPlan, own_program
from engine.planning.plan import Plan

MOST_KINDS = 8
"""Of kernels in one launch, whose program is built on one core."""
_CanJoin = Callable[[Launch, float, Target], bool]


@dataclass
class Joined:
    """`calls` do the work of all of the plan's. They need the rest, beside the plan's own."""

    calls: list[Call] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    buffers: dict[str, int] = field(default_factory=dict)


def join(bound: BoundPlan) -> Joined | None:
    """None if it would not pay."""
    target = bound.plan.target
    if not (target.uses_persistent_kernels and (target.cpu or _waits_for_host(bound.plan))):
        return None
    form = cpu if target.cpu else gpu
    found = Joined(buffers={persistent.TALLY: (3 + target.units) * persistent.LINE_BYTES})
    for run in _runs(_stages(bound, form.can_join), form.MOST_STAGES):
        if len(run) == 1:
            found.calls.append(run[0].call)
            continue
        code, call, constants = form.whole(run, target)
        program = own_program(bound.plan, code)
        found.programs[program.name] = program
        found.constants |= constants
        found.calls.append(call._replace(program=program.name))
    return found if found.programs else None


def _waits_for_host(plan: Plan) -> bool:
    """A GPU that has work enough to hide the host's pace does it faster in plain launches."""
    launches = sum(len(step.launches) for step in plan.steps)
    return (
        sum(step.candidate.predicted_us for step in plan.steps)
        < launches * plan.target.rates.launch_us
    )


def _stages(bound: BoundPlan, can_join: _CanJoin) -> Iterator[tuple[Stage, bool]]:
    """Every call, and whether it may be joined. A cut launch or one of a wave may not."""
    target, waves = bound.plan.target, bound.commands.waves
    early = len(waves[0]) if waves else 0
    for each in bound.steps:
        launches, us = each.step.launches, each.step.candidate.predicted_us
        uncut = len(each.calls) == len(launches)
        for number, call in enumerate(each.calls):
            launch, early = launches[number if uncut else 0], early - 1
            plain = uncut and early < 0 and not isinstance(launch, CustomLaunch)
            yield Stage(launch, call), plain and can_join(launch, us / len(launches), target)


def _runs(stages: Iterable[tuple[Stage, bool]], most_stages: int) -> Iterator[list[Stage]]:
    """A call that stays apart is a run of one."""
    run: list[Stage] = []
    for stage, joins in stages:
        if run and not (joins and _fits([*run, stage], most_stages)):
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
        and len(persistent.kinds_of(run)) <= MOST_KINDS
        and len(persistent.buffers_of(run)) <= persistent.MOST_BUFFERS
    )
