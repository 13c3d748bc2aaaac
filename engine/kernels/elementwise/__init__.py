"""Elementwise layers, changes of layout, and the parts of a concat that must be copied."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from engine.graph.ops import Concat
from engine.kernels import strided
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.quantisation import conversion
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LONG_AXIS_VECTORS = 4
"""An axis of this many vectors wastes few lanes, so a longer one is no better. An estimate."""
_RUN_VECTORS = 256
_TRANSPOSING_RUN_VECTORS = 4
"""On a CPU, the cache lines from which a run of so many vectors gathers stay in the first cache."""


def candidates(task: Task) -> Iterator[Candidate]:
    if task.op is None and not task.inputs[0].scatter:
        yield Candidate("elementwise", _elementwise_launches, task, streaming_us(task))
    elif isinstance(task.op, Concat):
        us = streaming_us(task, launches=len(task.inputs))
        yield Candidate("concat", _concat_launches, task, us)


def _elementwise_launches(task: Task) -> list[Launch]:
    return [_launch(task, may_write_padding=not task.unpadded)]


def _concat_launches(task: Task) -> list[Launch]:
    """Return a copy for each input that was not written straight into the output."""
    assert isinstance(task.op, Concat)
    axis = task.op.axis
    launches = []
    ends = accumulate(x.shape[axis] for x in task.inputs)
    for x, end in zip(task.inputs, ends, strict=True):
        destination = task.output.part(axis, end - x.shape[axis], x.shape[axis])
        if x.expand(x.shape) != destination.expand(x.shape):
            epilogue = conversion(x.value_type, destination.value_type)
            copy = replace(task, op=None, inputs=(x,), output=destination, epilogue=epilogue)
            launches.append(_launch(copy, may_write_padding=False))
    return launches


def _launch(task: Task, may_write_padding: bool) -> Launch:
    y = task.output
    lanes = task.target.lanes
    x = task.inputs[0].expand(y.shape)
    tensors = {"y": y, "x": x, **task.epilogue.arguments()}
    axes = strided.axes_of(tensors, y.order) or [strided.single(tensors)]
    vector_axis = axes[-1]
    # Rows that are padded to vectors fill as many cache lines whichever way they are read.
    innermost = strided.lane_sizes(tensors, vector_axis, axes[:-1], lanes)
    are_padded = all(innermost[f"{name}_aligned"] for name in tensors) and len(axes) > 1
    moves_padded_rows = task.target.cpu and may_write_padding and are_padded
    if vector_axis.length <= lanes // 2 and not moves_padded_rows:
        # Take the innermost axis that is long enough, since its elements lie closest together.
        long_enough = _LONG_AXIS_VECTORS * lanes
        vector_axis = max(reversed(axes), key=lambda axis: min(axis.length, long_enough))
    row_axes = [axis for axis in axes if axis is not vector_axis]

    sizes = strided.lane_sizes(tensors, vector_axis, row_axes, lanes)
    in_whole_vectors = sizes["y_aligned"] and all(
        sizes[f"{name}_aligned"] or not vector_axis.strides[name] for name in tensors
    )
    length = vector_axis.length
    sizes["length"] = round_up(length, lanes) if may_write_padding and in_whole_vectors else length
    sizes["real_length"] = length
    macros, row_sizes = strided.locate("row", row_axes, tensors)
    rows = strided.count(row_axes)
    if task.target.cpu:
        gathers = any(abs(stride) >= lanes for stride in vector_axis.strides.values())
        sizes["run_length"] = lanes * (_TRANSPOSING_RUN_VECTORS if gathers else _RUN_VECTORS)
        grid = ceil_div(length, sizes["run_length"]), rows
        return grid_launch(task, "elementwise", {"x": x}, macros, sizes | row_sizes, grid)

    columns = ceil_div(length, lanes)
    result = grid_launch(task, "elementwise", {"x": x}, macros, sizes | row_sizes, (rows, columns))

    outermost = next((axis for axis in y.order if y.shape[axis] > 1), None)
    if outermost != 0 or vector_axis is not axes[-1]:
        return result
    if row_axes:
        return result.with_row_order(rows, 1, columns)
    return result.with_row_order(length, lanes, 1)
