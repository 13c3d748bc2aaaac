"""Layer norm, including its scale and shift."""

import math
from collections.abc import Iterator, Sequence

from engine.graph.ops import LayerNorm, Rearrange
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.cost_model import predicted_us, simple_cycles
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, cells_per_item, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_GPU_TEAMS = (1, 4, 8, 16, 32, 64)
"""The choices for the number of work-items that normalise one row together."""

# The cost model, for one work-item. These are estimates.
_INSTRUCTIONS_PER_VECTOR = 12
_INSTRUCTIONS_PER_ROW = 12
_COALESCING_TEAM = 8
"""On a GPU, a smaller team does not read whole cache lines at once, which slows its loads."""


def merge_with_rearrangement(tasks: Sequence[Task]) -> Task | None:
    """Merge a layer norm with a reordering of its rows, such as Swin's window partition."""
    task = Task.merged(tasks)
    return task if _norm_of(task) else None


def candidates(task: Task) -> Iterator[Candidate]:
    op = _norm_of(task)
    if not op:
        return
    target = task.target
    channels = len(op.gamma)
    rows = math.prod(task.output.shape) // channels
    for team in (1,) if target.cpu else _GPU_TEAMS:
        vectors = ceil_div(channels, target.lanes * team)
        slowdown = 1 if target.cpu else max(1, _COALESCING_TEAM / team) ** 0.5
        instructions = _INSTRUCTIONS_PER_VECTOR * vectors * slowdown + team + _INSTRUCTIONS_PER_ROW
        cycles = simple_cycles(target, rows * team, instructions, waits=vectors + 1)
        yield Candidate("norm", _launches, task, predicted_us(task, cycles), {"team": team})


def _norm_of(task: Task) -> LayerNorm | None:
    """Return the task's layer norm, if it is alone or followed only by a reordering of rows."""
    match task.producers, task.op:
        case (), LayerNorm() as op:
            return op
        case (Task(op=LayerNorm() as op) as norm,), Rearrange() if not norm.epilogue.statements:
            return op if op.axis == len(norm.output.shape) - 1 else None
    return None


def _launches(task: Task, team: int) -> list[Launch]:
    op = _norm_of(task)
    assert op
    target = task.target
    channels = len(op.gamma)
    rows = math.prod(task.output.shape) // channels
    length = round_up(channels, target.lanes)
    span = cells_per_item(target, rows)
    group = max(team, target.work_group // team * team)
    arguments = {
        "gamma": Constant.table("gamma", op.gamma, (length,)),
        "beta": Constant.table("beta", op.beta, (length,)),
    }
    if isinstance(task.op, Rearrange):
        arguments["sources"] = Constant.table("sources", task.op.rows.ravel())
    knobs: dict[str, int | str] = {
        "TEAM": team,
        "GROUP": group,
        "RAGGED": int(length > channels),
        "EPS": literal(op.eps),
    }
    sizes = channels_last.pitches(task) | {"rows": rows, "channels": channels, "span": span}
    result = launch(task, "layer_norm", arguments, knobs, sizes, ceil_div(rows, span) * team)
    # In a team, each work-item has two floats of local memory.
    result = result.in_work_groups(group, 8 * group) if team > 1 else result.independent(target)
    rows_follow_batch = op.axis > 0 and not task.producers
    return [result.with_row_order(rows, span, team) if rows_follow_batch else result]
