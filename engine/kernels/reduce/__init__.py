"""Reductions, softmax and normalisation, over any axes of a tensor with any strides.

A cell is the work that can be done independently: one result, or one vector of results.
"""

import math
from collections.abc import Iterator

from engine.graph.ops import Normalize, Reduce, Softmax
from engine.kernels import strided
from engine.kernels.cost_model import predicted_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, cells_per_item, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_COMBINATIONS = {
    "sum": ("plus", "0.0f"),
    "mean": ("plus", "0.0f"),
    "prod": ("times", "1.0f"),
    "max": ("at_least", "(-FLT_MAX)"),
    "min": ("at_most", "FLT_MAX"),
}
"""For each reduction, the OpenCL function that combines two values, and its neutral element."""
_GPU_TEAMS = (1, 32, 64, 256)
"""The choices for the number of work-items that reduce one cell together."""

# The cost model. These are estimates.
_CPU_CYCLES_PER_ITERATION = 3
_GPU_CYCLES_PER_ITERATION = 150
_ITEMS_PER_GPU_UNIT = 512
"""Up to this many work-items on a compute unit take no longer than one, as all wait for memory."""


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, Reduce | Softmax | Normalize):
        return
    target = task.target
    shape = task.inputs[0].shape
    depth = math.prod(shape[axis] for axis in task.op.axes)
    cells = math.prod(shape) / depth / target.lanes
    for team in (1,) if target.cpu else _GPU_TEAMS:
        iterations = math.ceil(depth / team) + math.log2(team)
        if target.cpu:
            cycles = cells * iterations * _CPU_CYCLES_PER_ITERATION
        else:
            rounds = max(1.0, cells * team / (target.units * _ITEMS_PER_GPU_UNIT))
            cycles = rounds * iterations * _GPU_CYCLES_PER_ITERATION
        yield Candidate("fold", _launches, task, predicted_us(task, cycles), {"team": team})


def _launches(task: Task, team: int) -> list[Launch]:
    op = task.op
    assert isinstance(op, Reduce | Softmax | Normalize)
    (x,) = task.inputs
    lanes = task.target.lanes
    y = task.output
    if isinstance(op, Reduce) and not op.keep:
        with_axes = y.reshape(tuple(1 if a in op.axes else size for a, size in enumerate(x.shape)))
        assert with_axes is not None
        y = with_axes
    tensors = {"x": x, "y": y.expand(x.shape)}
    kept = strided.axes_of(tensors, (axis for axis in x.order if axis not in op.axes))
    reduced = strided.axes_of(tensors, (axis for axis in x.order if axis in op.axes))

    # A vector's lanes run along the innermost reduced axis or along the innermost kept one.
    lanes_are_reduced = not kept or (x.order[-1] in op.axes and reduced[-1].length >= lanes)
    lane_axes = reduced if lanes_are_reduced else kept
    vector_axis = lane_axes.pop() if lane_axes else strided.single(tensors)
    vectors = ceil_div(vector_axis.length, lanes)
    cells = strided.count(kept) * (1 if lanes_are_reduced else vectors)
    span = cells_per_item(task.target, cells)

    knobs: dict[str, int | str] = {"TEAM": team, "LANES_ARE_REDUCED": int(lanes_are_reduced)}
    sizes = strided.lane_sizes(tensors, vector_axis, kept + reduced, lanes)
    sizes |= {"cells": cells, "span": span, "length": vector_axis.length, "vectors": vectors}
    sizes["depth"] = strided.count(reduced) * (vectors if lanes_are_reduced else 1)
    sizes["divisor"] = math.prod(x.shape[axis] for axis in op.axes)
    for space, axes in (("kept", kept), ("reduced", reduced)):
        space_macros, space_sizes = strided.locate(space, axes, tensors)
        knobs |= space_macros
        sizes |= space_sizes
    if isinstance(op, Reduce):
        kernel = "reduce"
        knobs["COMBINE"], knobs["NEUTRAL"] = _COMBINATIONS[op.function]
        if op.function != "mean":
            sizes["divisor"] = 1
    elif isinstance(op, Softmax):
        kernel = "softmax"
        knobs["LOG"] = int(op.log)
    else:
        kernel = "standardize"
        knobs["EPS"] = literal(op.eps)
    result = launch(task, kernel, {}, knobs, sizes, ceil_div(cells, span) * team)
    if team > 1:
        return [result.in_work_groups(team, team * lanes * 4)]
    return [result.independent(task.target)]
