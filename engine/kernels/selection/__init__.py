"""Operators that select by the data: top-k along an axis, and gathering by computed indices."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import GatherElements, TopK
from engine.kernels import strided
from engine.kernels.cost_model import predicted_us, simple_cycles, streaming_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, ceil_div

_MAX_QUANTISED_LENGTH = 2**20 - WIDEST_VECTOR
"""best.cl packs a quantised value and a 20-bit index into one integer."""
_MAX_HEAP_ENTRIES = 8192
"""The heap of top_k_heap.cl is a private array, on the driver's stack."""

# The cost models. These are estimates.
_BEST_INSTRUCTIONS_PER_ELEMENT = 3
_BEST_WAITS_PER_ELEMENT = 0.25
_HEAP_CYCLES_PER_ELEMENT = 2
_HEAP_CYCLES_PER_RESULT = 100
_COMPARISONS_PER_RESULT = 5
"""top_k.cl compares an element with about this many times k others before it gives up on it."""
_MIN_COMPARED_VECTORS = 8
_INSTRUCTIONS_PER_COMPARED_VECTOR = 4
_CPU_INSTRUCTIONS_PER_RANK = 60
"""A CPU also adds up a vector's lanes for each element, and mispredicts where its loop ends."""
_GATHER_INSTRUCTIONS_PER_LANE = 4


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, TopK):
        yield from _top_k_candidates(task, task.op)
    elif isinstance(task.op, GatherElements):
        us = streaming_us(task, _GATHER_INSTRUCTIONS_PER_LANE * task.target.lanes)
        yield Candidate("gather_elements", _gather_launches, task, us)


def _top_k_candidates(task: Task, op: TopK) -> Iterator[Candidate]:
    (x,) = task.inputs
    target = task.target
    length = x.shape[op.axis]
    rows = math.prod(task.output.shape) // op.k

    def candidate(family: str, kernel: str, cycles: float) -> Candidate:
        return Candidate(family, partial(_top_k_launches, kernel), task, predicted_us(task, cycles))

    if op.k == 1 and not (x.quantised and length > _MAX_QUANTISED_LENGTH):
        instructions = _BEST_INSTRUCTIONS_PER_ELEMENT * length
        waits = _BEST_WAITS_PER_ELEMENT * length
        yield candidate("best", "best", simple_cycles(target, rows, instructions, waits))
    elif target.cpu and op.k <= _MAX_HEAP_ENTRIES:
        row_cycles = _HEAP_CYCLES_PER_ELEMENT * length + _HEAP_CYCLES_PER_RESULT * op.k
        yield candidate("heap", "top_k_heap", max(rows, target.units) * row_cycles)
    compared = _COMPARISONS_PER_RESULT * op.k + _MIN_COMPARED_VECTORS * target.lanes
    vectors = min(length, compared) / target.lanes
    per_element = _INSTRUCTIONS_PER_COMPARED_VECTOR * vectors
    if target.cpu:
        per_element += _CPU_INSTRUCTIONS_PER_RANK
    yield candidate("top_k", "top_k", simple_cycles(target, rows * length, per_element, vectors))


def _top_k_launches(kernel: str, task: Task) -> list[Launch]:
    op = task.op
    assert isinstance(op, TopK)
    (x,) = task.inputs
    (indices,) = task.more_outputs
    tensors = {"y": task.output, "x": x, "indices": indices}
    row_axes = strided.axes_of(tensors, (axis for axis in x.order if axis != op.axis))
    searched = strided.Axis(x.shape[op.axis], {n: t.strides[op.axis] for n, t in tensors.items()})
    sizes = strided.lane_sizes(tensors, searched, row_axes, task.target.lanes) | {"wanted": op.k}
    if kernel == "top_k":  # Its grid has a cell for each element, and the others' for each row.
        columns = searched
    else:
        columns = row_axes.pop() if row_axes else strided.single(tensors)
    sizes |= {f"{name}_across": stride for name, stride in columns.strides.items()}
    knobs, row_sizes = strided.locate("row", row_axes, tensors)
    sizes |= row_sizes | {"length": searched.length}
    knobs["QUANTISED_INPUT"] = int(x.quantised)
    if kernel == "top_k_heap":
        knobs["WANTED"] = op.k
    knobs["SIGN"] = "1.0f" if op.largest else "-1.0f"
    result = grid_launch(task, kernel, {}, knobs, sizes, (strided.count(row_axes), columns.length))
    return [replace(result, writes={**result.writes, "indices": indices})]


def _gather_launches(task: Task) -> list[Launch]:
    op = task.op
    assert isinstance(op, GatherElements)
    x, indices = task.inputs
    y = task.output
    lanes = task.target.lanes
    first_choice = x.part(op.axis, 0, 1).expand(y.shape)
    tensors = {"y": y, "x": first_choice, "indices": indices}
    *row_axes, vector_axis = strided.axes_of(tensors, y.order) or [strided.single(tensors)]
    knobs, sizes = strided.locate("row", row_axes, tensors)
    sizes |= strided.lane_sizes(tensors, vector_axis, row_axes, lanes)
    sizes["length"] = vector_axis.length
    sizes |= {"choices": x.shape[op.axis], "x_choice": x.strides[op.axis]}
    grid = strided.count(row_axes), ceil_div(vector_axis.length, lanes)
    return [grid_launch(task, "gather_elements", {"indices": indices}, knobs, sizes, grid)]
