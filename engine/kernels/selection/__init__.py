"""Choosing by the data: the best few along an axis, and elements by computed indices."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import GatherElements, TopK
from engine.kernels import strided
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.prediction import plain_cycles, predicted_us, streaming_us
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div


def candidates(task: Task) -> Iterator[Candidate]:
    op, target = task.op, task.target
    if isinstance(op, TopK) and op.k == 1 and (task.inputs[0].coded or task.inputs[0].shape[op.axis] < 256 or target.cpu):
        yield Candidate("best", partial(_top_k, by_rows=True), task, streaming_us(task, 2 * target.lanes * task.inputs[0].shape[op.axis]))
    elif isinstance(op, TopK):
        turns = min(task.inputs[0].shape[op.axis], 5 * op.k) / target.lanes
        cycles = plain_cycles(target, math.prod(task.inputs[0].shape), 4 * turns, turns)
        yield Candidate("top_k", _top_k, task, predicted_us(task, cycles))
    elif isinstance(op, GatherElements):
        yield Candidate("gather_elements", _gather, task, streaming_us(task, 4 * target.lanes))


def _top_k(task: Task, by_rows: bool = False) -> list[Launch]:
    op, (x,), (indices,) = task.op, task.inputs, task.more_outputs
    assert isinstance(op, TopK)
    tensors = {"y": task.output, "x": x, "indices": indices}
    others = strided.axes_of(tensors, (axis for axis in x.order if axis != op.axis))
    along = strided.Axis(x.shape[op.axis], {n: t.strides[op.axis] for n, t in tensors.items()})
    sizes = strided.lane_sizes(tensors, along, others, task.target.lanes) | {"wanted": op.k}
    columns = (others.pop() if others else strided.single(tensors)) if by_rows else along
    sizes |= {f"{name}_across": stride for name, stride in columns.strides.items()}
    knobs, row_sizes = strided.locate("row", others, tensors)
    sizes, knobs["CODES"] = sizes | row_sizes | {"length": along.length}, int(x.coded)
    knobs["SIGN"] = "1.0f" if op.largest else "-1.0f"
    plain = grid_launch(task, "best" if by_rows else "top_k", {}, knobs, sizes, (strided.count(others), columns.length))
    return [replace(plain, writes={**plain.writes, "indices": indices})]


def _gather(task: Task) -> list[Launch]:
    op, (x, indices), y, lanes = task.op, task.inputs, task.output, task.target.lanes
    assert isinstance(op, GatherElements)
    first = x.part(op.axis, 0, 1).expand(y.shape)
    tensors = {"y": y, "x": first, "indices": indices}
    *others, along = strided.axes_of(tensors, y.order) or [strided.single(tensors)]
    knobs, sizes = strided.locate("row", others, tensors)
    sizes |= strided.lane_sizes(tensors, along, others, lanes) | {"length": along.length}
    sizes |= {"choices": x.shape[op.axis], "x_choice": x.strides[op.axis]}
    grid = strided.count(others), ceil_div(along.length, lanes)
    return [grid_launch(task, "gather_elements", {"indices": indices}, knobs, sizes, grid)]
