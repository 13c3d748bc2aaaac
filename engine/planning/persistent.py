"""Replace a bound plan's many launches by a few persistent kernels, where launches are slow."""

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

_MAX_PROGRAMS = 8
"""A persistent kernel holds at most this many programs, because one core builds all of it."""
_FEW_CORES = 2
"""So few cores gain nothing by building several persistent kernels at once, so they build one."""
_MIN_LAUNCHES_ON_FEW_CORES = 12
"""Fewer launches lose too little there to repay the build. Each was measured at 10 to 40 µs."""
_SHARED_COUNTERS = 3
"""The counters that all workers use. Each compute unit has one more."""


@dataclass
class PersistentRun:
    """Calls that replace all of a plan's, and what they need in addition to the plan's own."""

    calls: list[Call] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    buffers: dict[str, int] = field(default_factory=dict)


def persistent_run(bound: BoundPlan) -> PersistentRun | None:
    """Return the plan's calls with persistent kernels, or None if those would be no faster."""
    target = bound.plan.target
    if not (target.uses_persistent_kernels and _launches_are_costly(bound.plan)):
        return None
    generator = cpu if target.cpu else gpu
    counter_bytes = (_SHARED_COUNTERS + target.units) * persistent.CACHE_LINE_BYTES
    run = PersistentRun(buffers={persistent.COUNTERS: counter_bytes})
    calls = list(_stages(bound, generator.can_be_stage))
    one_build = target.cpu and target.units <= _FEW_CORES
    max_programs = len(calls) if one_build else _MAX_PROGRAMS
    for stages in _sequences(calls, generator.MAX_STAGES, max_programs):
        if len(stages) == 1:
            run.calls.append(stages[0].call)
            continue
        if one_build:
            kernel = cpu.generate(stages, target, [stage for stage, allowed in calls if allowed])
        else:
            kernel = generator.generate(stages, target)
        program = own_program(bound.plan, kernel.source)
        run.programs[program.name] = program
        run.constants |= kernel.constants
        run.calls.append(kernel.call._replace(program=program.name))
    return run if run.programs else None


def _launches_are_costly(plan: Plan) -> bool:
    """Say whether enough time lies between the launches.

    On a GPU, separate launches are faster unless it would wait for the host.
    """
    target = plan.target
    launches = sum(len(step.launches) for step in plan.steps)
    if target.cpu:
        return target.units > _FEW_CORES or launches >= _MIN_LAUNCHES_ON_FEW_CORES
    work_us = sum(step.candidate.predicted_us for step in plan.steps)
    return work_us < launches * target.rates.launch_us


def _stages(
    bound: BoundPlan, can_be_stage: Callable[[Launch, float, Target], bool]
) -> Iterator[tuple[Stage, bool]]:
    """Yield every call, and whether it may be a stage of a persistent kernel.

    A custom kernel may not, nor a launch that was cut into pieces or that overlaps the upload.
    """
    waves = bound.commands.waves
    overlapping_calls = len(waves[0]) if waves else 0
    position = 0
    for bound_step in bound.steps:
        launches = bound_step.step.launches
        uncut = len(bound_step.calls) == len(launches)
        for number, call in enumerate(bound_step.calls):
            launch = launches[number if uncut else 0]
            launch_us = bound_step.step.candidate.predicted_us / len(launches)
            allowed = uncut and position >= overlapping_calls
            allowed = allowed and not isinstance(launch, CustomLaunch)
            yield (
                Stage(launch, call),
                allowed and can_be_stage(launch, launch_us, bound.plan.target),
            )
            position += 1


def _sequences(
    stages: Iterable[tuple[Stage, bool]], max_stages: int, max_programs: int
) -> Iterator[list[Stage]]:
    """Yield the stages of each persistent kernel. A call that stays separate is yielded alone."""
    sequence: list[Stage] = []
    for stage, allowed in stages:
        if sequence and not (allowed and _fits([*sequence, stage], max_stages, max_programs)):
            yield sequence
            sequence = []
        if allowed:
            sequence.append(stage)
        else:
            yield [stage]
    if sequence:
        yield sequence


def _fits(stages: Sequence[Stage], max_stages: int, max_programs: int) -> bool:
    return (
        len(stages) < max_stages
        and len(persistent.programs_of(stages)) <= max_programs
        and len(persistent.buffers_of(stages)) <= persistent.MAX_BUFFERS
    )
