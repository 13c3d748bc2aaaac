"""A bound plan's launches, joined into a few on a CPU whose threads sleep between two."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.devices.seam import Call, Program
from engine.kernels import joined
from engine.kernels.constant import Constant
from engine.kernels.launch import Launch
from engine.planning.binding import BoundPlan

LEAST_CORES = 3
"""Two threads wake soon enough for joining not to be worth its build."""
MOST_BUFFERS = 120
"""OpenCL promises a kernel 1,024 bytes of arguments."""
MOST_KINDS = 8
"""Of kernels in one launch, whose program is built on one core."""
TALLY = "joined tally"
"""The one buffer that must keep its contents, all zeros, from run to run."""


@dataclass
class Joined:
    """`calls` do the work of all of the plan's. They need the rest, beside the plan's own."""

    calls: list[Call] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)
    buffers: dict[str, int] = field(default_factory=dict)


def join(bound: BoundPlan) -> Joined | None:
    """None if it would not pay."""
    target, found = bound.plan.target, Joined()
    if not target.sleeps or target.units < LEAST_CORES:
        return None
    runs: list[list[tuple[Launch, Call]]] = []
    for step in bound.steps:
        for pair in zip(step.step.launches, step.calls, strict=True):
            if runs and _fits([*runs[-1], pair]):
                runs[-1].append(pair)
            else:
                runs.append([pair])
    found.buffers[TALLY] = (2 + target.units) * joined.LINE_BYTES
    for run in runs:
        found.calls.append(_call(run, bound, found) if run[1:] else run[0][1])
    return found if found.programs else None


def _fits(run: Sequence[tuple[Launch, Call]]) -> bool:
    calls = [call for _, call in run]
    return (
        joined.can_join(run[0][0])
        and joined.can_join(run[-1][0])
        and len(run) < joined.MOST_STAGES
        and len({call.program for call in calls}) <= MOST_KINDS
        and len(_buffers(calls)) <= MOST_BUFFERS
    )


def _buffers(calls: Sequence[Call]) -> list[str]:
    return list(dict.fromkeys(a for call in calls for a in call.arguments if isinstance(a, str)))


def _call(run: Sequence[tuple[Launch, Call]], bound: BoundPlan, found: Joined) -> Call:
    """Adds what it needs to `found`."""
    kinds = dict(sorted({call.program: launch for launch, call in run}.items()))
    buffers, units = _buffers([call for _, call in run]), bound.plan.target.units
    rows: list[int] = []
    words: list[int] = []
    for _, call in run:
        rows += list(kinds).index(call.program), call.items, 3 * len(run) + len(words)
        for each in call.arguments:
            words += [buffers.index(each)] if isinstance(each, str) else each
    values = np.array(rows + words).astype(np.int32)
    table = f"joined table {hashlib.sha256(values.data).hexdigest()[:24]}"
    found.constants[table] = Constant.table(table, values)
    # Every such launch takes as many buffers, so that two with the same kernels share a build.
    code = joined.source(list(kinds.values()), MOST_BUFFERS, units)
    name = hashlib.sha256(code.encode()).hexdigest()[:24]
    found.programs[name] = Program(name, code, f"-w {bound.plan.options.compiler_flags}")
    buffers += [table] * (MOST_BUFFERS - len(buffers))
    return Call(name, joined.KERNEL, (table, TALLY, (len(run),), *buffers), units, 1)
