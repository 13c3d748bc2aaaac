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


def candidates(task: Task) -> Iterator[Candidate]:
    if task.op is None:
        yield Candidate("elementwise", _whole, task, streaming_us(task))
    elif isinstance(task.op, Concat):
        yield Candidate("concat", _pieces, task, streaming_us(task, launches=len(task.inputs)))


def _whole(task: Task) -> list[Launch]:
    return [_launch(task, may_pad=not task.tight)]


def _pieces(task: Task) -> list[Launch]:
    assert isinstance(task.op, Concat)
    axis, launches = task.op.axis, []
    ends = accumulate(x.shape[axis] for x in task.inputs)
    for x, end in zip(task.inputs, ends, strict=True):
        place = task.output.part(axis, end - x.shape[axis], x.shape[axis])
        if x.expand(x.shape) != place.expand(x.shape):
            epilogue = conversion(x.value_type, place.value_type)
            piece = replace(task, op=None, inputs=(x,), output=place, epilogue=epilogue)
            launches.append(_launch(piece, may_pad=False))
    return launches


def _launch(task: Task, may_pad: bool) -> Launch:
    y, lanes = task.output, task.target.lanes
    x = task.inputs[0].expand(y.shape)
    tensors = {"y": y, "x": x, **task.epilogue.arguments()}
    axes = strided.axes_of(tensors, y.order) or [strided.single(tensors)]
    along = axes[-1]
    if along.length <= lanes // 2:
        # The innermost that is long enough, since its elements lie closest together.
        along = max(reversed(axes), key=lambda axis: min(axis.length, 4 * lanes))
    others = [axis for axis in axes if axis is not along]
    sizes = strided.lane_sizes(tensors, along, others, lanes)
    whole = sizes["y_aligned"] and all(
        sizes[f"{t}_aligned"] or not along.strides[t] for t in tensors
    )
    sizes["length"] = round_up(along.length, lanes) if may_pad and whole else along.length
    sizes["real_length"] = along.length
    macros, row_sizes = strided.locate("row", others, tensors)
    grid = strided.count(others), ceil_div(along.length, lanes)
    plain = grid_launch(task, "elementwise", {"x": x}, macros, sizes | row_sizes, grid)
    outermost = next((axis for axis in y.order if y.shape[axis] > 1), None)
    if outermost == 0 and along is axes[-1] and not task.target.cpu:
        return (
            plain.with_row_order(grid[0], 1, grid[1])
            if others
            else plain.with_row_order(along.length, lanes, 1)
        )
    return plain
