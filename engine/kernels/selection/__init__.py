"""Choosing by the data: the best few along an axis, and elements by computed indices."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import GatherElements, TopK
from engine.kernels import strided
from engine.kernels.cost_model import plain_cycles, predicted_us, streaming_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_LONGEST_CODES = 2**20 - 16
_LARGEST_HEAP = 8192


def candidates(task: Task) -> Iterator[Candidate]:
    op, target = task.op, task.target
    if isinstance(op, TopK):
        (x,) = task.inputs
        length, rows = x.shape[op.axis], math.prod(task.output.shape) // op.k
        if op.k == 1 and not (x.quantised and length > _LONGEST_CODES):
            cycles = plain_cycles(target, rows, 3 * length, length / 4)
            yield Candidate("best", partial(_top_k, "best"), task, predicted_us(task, cycles))
        elif target.cpu and op.k <= _LARGEST_HEAP:
            cycles = max(rows, target.units) * (2 * length + 100 * op.k)
            yield Candidate("heap", partial(_top_k, "top_k_heap"), task, predicted_us(task, cycles))
        turns = min(length, 5 * op.k + 8 * target.lanes) / target.lanes
        cycles = plain_cycles(target, rows * length, 4 * turns, turns)
        yield Candidate("top_k", partial(_top_k, "top_k"), task, predicted_us(task, cycles))
    elif isinstance(op, GatherElements):
        yield Candidate("gather_elements", _gather, task, streaming_us(task, 4 * target.lanes))


def _top_k(kernel: str, task: Task) -> list[Launch]:
    op, (x,), (indices,) = task.op, task.inputs, task.more_outputs
    assert isinstance(op, TopK)
    tensors = {"y": task.output, "x": x, "indices": indices}
    others = strided.axes_of(tensors, (axis for axis in x.order if axis != op.axis))
    along = strided.Axis(x.shape[op.axis], {n: t.strides[op.axis] for n, t in tensors.items()})
    sizes = strided.lane_sizes(tensors, along, others, task.target.lanes) | {"wanted": op.k}
    columns = (others.pop() if others else strided.single(tensors)) if kernel != "top_k" else along
    sizes |= {f"{name}_across": stride for name, stride in columns.strides.items()}
    knobs, row_sizes = strided.locate("row", others, tensors)
    sizes, knobs["CODES"] = sizes | row_sizes | {"length": along.length}, int(x.quantised)
    knobs |= {"WANTED": op.k} if kernel == "top_k_heap" else {}
    knobs["SIGN"] = "1.0f" if op.largest else "-1.0f"
    plain = grid_launch(task, kernel, {}, knobs, sizes, (strided.count(others), columns.length))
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
