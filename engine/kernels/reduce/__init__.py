"""Reductions, softmax and normalisation, over any axes."""

import math
from collections.abc import Iterator

from engine.graph.ops import Normalize, Reduce, Softmax
from engine.kernels import strided
from engine.kernels.cost_model import BUSY_ITEMS_PER_UNIT, predicted_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import ITEMS_PER_CORE, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

COMBINATIONS = {
    "sum": ("plus", "0.0f"),
    "mean": ("plus", "0.0f"),
    "prod": ("times", "1.0f"),
    "max": ("at_least", "(-FLT_MAX)"),
    "min": ("at_most", "FLT_MAX"),
}


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, Reduce | Softmax | Normalize):
        return
    depth = math.prod(task.inputs[0].shape[axis] for axis in task.op.axes)
    cells = math.prod(task.inputs[0].shape) / depth / task.target.lanes
    for team in (1,) if task.target.cpu else (1, 32, 64, 256):
        waves = max(1.0, cells * team / (task.target.units * BUSY_ITEMS_PER_UNIT))
        turns = math.ceil(depth / team) + math.log2(team)
        cycles = cells * turns * 3 if task.target.cpu else waves * turns * 150
        yield Candidate("fold", _launches, task, predicted_us(task, cycles), {"team": team})


def _launches(task: Task, team: int) -> list[Launch]:
    op, (x,), y, lanes = task.op, task.inputs, task.output, task.target.lanes
    assert isinstance(op, Reduce | Softmax | Normalize)
    dropped = isinstance(op, Reduce) and not op.keep
    ones = tuple(1 if axis in op.axes else size for axis, size in enumerate(x.shape))
    whole_y = y.reshape(ones) if dropped else y
    assert whole_y is not None
    tensors = {"x": x, "y": whole_y.expand(x.shape)}
    kept = strided.axes_of(tensors, (axis for axis in x.order if axis not in op.axes))
    reduced = strided.axes_of(tensors, (axis for axis in x.order if axis in op.axes))
    along = not kept or (x.order[-1] in op.axes and reduced[-1].length >= lanes)
    inner = (reduced if along else kept).pop() if kept or reduced else strided.single(tensors)
    vectors = ceil_div(inner.length, lanes)
    cells = strided.count(kept) * (1 if along else vectors)
    span = ceil_div(cells, task.target.units * ITEMS_PER_CORE) if task.target.cpu else 1

    knobs: dict[str, int | str] = {"TEAM": team, "ALONG": int(along)}
    sizes = strided.lane_sizes(tensors, inner, kept + reduced, lanes)
    sizes |= {"cells": cells, "span": span, "length": inner.length, "vectors": vectors}
    sizes["depth"] = strided.count(reduced) * (vectors if along else 1)
    sizes["divisor"] = math.prod(x.shape[axis] for axis in op.axes)
    for space, axes in (("kept", kept), ("reduced", reduced)):
        macros, space_sizes = strided.locate(space, axes, tensors)
        knobs, sizes = knobs | macros, sizes | space_sizes
    if isinstance(op, Reduce):
        kernel = "reduce"
        knobs["COMBINE"], knobs["NEUTRAL"] = COMBINATIONS[op.function]
        sizes["divisor"] = sizes["divisor"] if op.function == "mean" else 1
    elif isinstance(op, Softmax):
        kernel, knobs["LOG"] = "softmax", int(op.log)
    else:
        kernel, knobs["EPS"] = "standardize", literal(op.eps)
    items = ceil_div(cells, span) * team
    plain = launch(task, kernel, {}, knobs, sizes, items)
    return [
        plain.in_work_groups(team, team * lanes * 4) if team > 1 else plain.independent(task.target)
    ]
