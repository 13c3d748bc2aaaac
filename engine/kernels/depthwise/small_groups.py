"""Grouped convolution on a CPU, where several groups fit one vector, as in ResNeXt and RegNet.

A matrix product would mostly multiply by the zeros between the groups. The depthwise kernel instead
exchanges the lanes within each group, so that every lane meets each of its group's inputs. It
also takes groups of one channel and two filters, by loading each input into two lanes.
"""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, Conv, Shape
from engine.kernels import channels_last, depthwise
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import predicted_us, simple_cycles
from engine.kernels.launch import Candidate, Launch, LaunchParts
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_WIDTHS = (2, 4, 8)
_PIXELS = 7
_MAX_WINDOW_WIDTH = 5
"""The kernel is unrolled for every lane of a group and column of the window."""
_INSTRUCTIONS_PER_PRODUCT = 1.6
"""This includes the loads and the exchanges. It is an estimate."""


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    target = task.target
    if not (target.cpu and isinstance(op, Conv) and op.groups > 1):
        return
    filters, width = op.weight.shape[:2]
    if _doubles_channels(op):
        fits = task.inputs[0].storage == "float"
    else:
        fits = width in _WIDTHS and width < target.lanes and filters == width * op.groups
        fits = fits and op.window.size[1] <= _MAX_WINDOW_WIDTH
    if not fits:
        return
    batch, _, height, columns = task.output.shape
    strips = batch * height * ceil_div(columns, _PIXELS) * ceil_div(filters, target.lanes)
    products = _PIXELS * op.window.taps * width
    cycles = simple_cycles(target, strips, products * _INSTRUCTIONS_PER_PRODUCT)
    yield Candidate("small groups", _launches, task, predicted_us(task, cycles))


def _doubles_channels(op: Conv) -> bool:
    return op.weight.shape[:2] == (2 * op.groups, 1)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    assert isinstance(op, Conv)
    lanes = task.target.lanes
    filters, width, rows, columns = op.weight.shape
    shape = ceil_div(filters, lanes), rows, width, columns, lanes
    arguments = {
        "weights": Constant("small groups", task.target.storage, shape, _pack, (task, shape)),
        "bias": channels_last.bias(op, shape[0] * lanes),
    }
    knobs = {"INTEGERS": 0, "GROUP_WIDTH": width, "DOUBLES_CHANNELS": int(_doubles_channels(op))}
    parts = LaunchParts({**arguments}, {**knobs}, {})
    return [depthwise.strip_launch(task, _PIXELS, lanes, parts)]


def _pack(task: Task, shape: Shape) -> Array:
    vectors, rows, width, columns, lanes = shape
    weight = padded(task.weight(), (vectors * lanes, width, rows, columns))
    filters = np.arange(len(weight))[:, None]
    exchanged = weight[filters, filters % width ^ np.arange(width)]
    return exchanged.reshape(vectors, lanes, width, rows, columns).transpose(0, 3, 2, 4, 1)
