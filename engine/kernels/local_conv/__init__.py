"""Darknet's locally connected layer: a convolution with other weights at every position."""

import math
from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array, LocalConv
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.task import Task

_INSTRUCTIONS_PER_TERM = 3
"""The cost model has two loads and a multiply-add for each term of a sum. It is an estimate."""


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, LocalConv):
        us = streaming_us(task, _INSTRUCTIONS_PER_TERM * math.prod(task.op.weight.shape[3:]))
        yield Candidate("local", _launches, task, us)


def _pack(op: LocalConv, vectors: int, lanes: int) -> Array:
    """Return the weights as [position][vector][tap][channel][lane]."""
    filters, channels = op.weight.shape[2:4]
    taps = op.window.taps
    weight = op.weight.reshape(-1, filters, channels, taps)
    weight = padded(weight, (len(weight), vectors * lanes, channels, taps))
    return weight.reshape(-1, vectors, lanes, channels, taps).swapaxes(2, 4)


def _launches(task: Task) -> list[Launch]:
    op = task.op
    lanes = task.target.lanes
    assert isinstance(op, LocalConv)
    height, width, filters, channels = op.weight.shape[:4]
    positions = height * width
    pixels, vectors = channels_last.grid(task)

    bias = np.zeros((filters, positions)) if op.bias is None else op.bias.reshape(filters, -1)
    shape = (positions, vectors, op.window.taps, channels, lanes)
    arguments = {
        "weights": Constant("local", task.target.storage, shape, _pack, (op, vectors, lanes)),
        "bias": Constant.table("bias", padded(bias.T, (positions, vectors * lanes))),
    }
    sizes = channels_last.sizes(task, op.window) | {"channels": channels}
    knobs = channels_last.window_knobs(op.window)
    return [grid_launch(task, "local_conv", arguments, knobs, sizes, (pixels, vectors))]
