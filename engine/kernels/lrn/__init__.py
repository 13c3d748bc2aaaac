"""Local response normalisation."""

from collections.abc import Iterator

from engine.graph.ops import LRN
from engine.kernels import strided
from engine.kernels.cost_model import streaming_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_POWER_INSTRUCTIONS = 40
"""The cost of `pow` for one vector, beside one instruction for each square. It is an estimate."""


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, LRN):
        us = streaming_us(task, _POWER_INSTRUCTIONS + task.op.size * task.target.lanes)
        yield Candidate("lrn", _launches, task, us)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    (x,) = task.inputs
    lanes = task.target.lanes
    assert isinstance(op, LRN)
    tensors = {"x": x, "y": task.output}
    pixels = strided.axes_of(tensors, (axis for axis in x.order if axis != 1))
    channels = strided.Axis(x.shape[1], {name: t.strides[1] for name, t in tensors.items()})
    macros, sizes = strided.locate("row", pixels, tensors)
    macros |= {"ALPHA": literal(op.alpha), "BETA": literal(op.beta), "BIAS": literal(op.bias)}
    sizes |= strided.lane_sizes(tensors, channels, pixels, lanes) | {"channels": channels.length}
    grid = strided.count(pixels), ceil_div(channels.length, lanes)
    return [grid_launch(task, "lrn", {}, macros | {"SIZE": op.size}, sizes, grid)]
