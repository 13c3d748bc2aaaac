"""Layer norm with its factor and shift."""

import math
from collections.abc import Iterator, Sequence

from engine.graph.ops import LayerNorm, Rearrange
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.cost_model import plain_cycles, predicted_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import GPU_GROUP, ITEMS_PER_CORE, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up


def with_rearrangement(tasks: Sequence[Task]) -> Task | None:
    """One task for a layer norm and the new order of its rows."""
    task = Task.merged(tasks)
    return task if _norm_of(task) else None


def _norm_of(task: Task) -> LayerNorm | None:
    match task.before, task.op:
        case (), LayerNorm() as op:
            return op
        case (Task(op=LayerNorm() as op) as first,), Rearrange() if not first.epilogue.statements:
            return op if op.axis == len(first.output.shape) - 1 else None
    return None


def candidates(task: Task) -> Iterator[Candidate]:
    if not (op := _norm_of(task)):
        return
    target, channels = task.target, len(op.gamma)
    rows = math.prod(task.output.shape) // channels
    for team in (1,) if target.cpu else (1, 4, 8, 16, 32, 64):
        turns = ceil_div(channels, target.lanes * team)
        scattered = 1 if target.cpu else max(1, 8 / team) ** 0.5
        cycles = plain_cycles(target, rows * team, 12 * turns * scattered + team + 12, turns + 1)
        yield Candidate("norm", _launches, task, predicted_us(task, cycles), {"team": team})


def _launches(task: Task, team: int) -> list[Launch]:
    op, target = _norm_of(task), task.target
    assert op
    channels = len(op.gamma)
    rows, length = math.prod(task.output.shape) // channels, round_up(channels, target.lanes)
    span = ceil_div(rows, target.units * ITEMS_PER_CORE) if target.cpu else 1
    group = max(team, min(GPU_GROUP, target.max_group) // team * team)
    arguments = {
        name: Constant.table(name, getattr(op, name), (length,)) for name in ("gamma", "beta")
    }
    if isinstance(task.op, Rearrange):
        arguments["sources"] = Constant.table("sources", task.op.rows.ravel())
    knobs = {"TEAM": team, "GROUP": group, "RAGGED": int(length > channels)}
    sizes = channels_last.pitches(task) | {"rows": rows, "channels": channels, "span": span}
    plain = launch(
        task, "layer_norm", arguments, {**knobs, "EPS": literal(op.eps)}, sizes,
        ceil_div(rows, span) * team,
    )  # fmt: skip
    plain = plain.in_work_groups(group, 8 * group) if team > 1 else plain.independent(target)
    return [plain.with_row_order(rows, span, team) if op.axis and not task.before else plain]
