"""Darknet's locally connected layer."""

from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, LocalConv
from engine.kernels import channels_last
from engine.kernels.launch import Candidate, Constant, Launch, grid_launch, padded
from engine.kernels.task import Task


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, LocalConv):
        yield Candidate("local", _launches, task)


def _launches(task: Task) -> list[Launch]:
    op, lanes = task.op, task.target.lanes
    assert isinstance(op, LocalConv)
    height, width, filters, channels = op.weight.shape[:4]
    positions, taps, (pixels, vectors) = height * width, op.window.taps, channels_last.grid(task)

    def pack() -> Array:
        weight = op.weight.reshape(positions, filters, channels, taps)
        weight = padded(weight, (positions, vectors * lanes, channels, taps))
        return weight.reshape(positions, vectors, lanes, channels, taps).swapaxes(2, 4)

    bias = np.zeros((filters, positions)) if op.bias is None else op.bias.reshape(filters, -1)
    shape = (positions, vectors, taps, channels, lanes)
    arguments = {
        "weights": Constant("local", task.target.storage, shape, pack),
        "bias": Constant.table("bias", padded(bias.T, (positions, vectors * lanes))),
    }
    sizes = channels_last.sizes(task, op.window) | {"channels": channels}
    knobs = channels_last.window_knobs(op.window)
    return [grid_launch(task, "local_conv", arguments, knobs, sizes, (pixels, vectors))]
