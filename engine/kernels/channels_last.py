"""Sizes and constants that the channels-last kernels have in common."""

import math
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, ChannelsLast, Shape, Weighted, Window
from engine.kernels.constant import Constant, padded
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div


def pitches(task: Task) -> dict[str, int]:
    """The step from pixel to pixel in each tensor. That of a per-channel constant is 0."""
    tensors = {"x": task.inputs[0], "y": task.output, **task.epilogue.arguments()}
    assert isinstance(task.op, ChannelsLast)
    axis = task.op.channel_axis
    return {f"{name}_pitch": t.pitch(axis(len(t.shape))) or 0 for name, t in tensors.items()}


def sizes(task: Task, window: Window | None = None) -> dict[str, int]:
    """Pitches, the input's and the output's height and width, and the window's leading pads."""
    values = pitches(task)
    values["in_height"], values["in_width"] = task.inputs[0].shape[2:]
    values["out_height"], values["out_width"] = task.output.shape[2:]
    if window:
        values["pad_top"], values["pad_left"] = window.pads[:2]
    return values


def window_knobs(window: Window) -> dict[str, int | str]:
    pairs = {"WINDOW": window.size, "STRIDE": window.stride, "DILATION": window.dilation}
    return {
        f"{name}_{axis}": pair[i] for name, pair in pairs.items() for i, axis in enumerate("YX")
    }


def grid(task: Task) -> tuple[int, int]:
    """The output's pixels, and the vectors of each."""
    batch, channels, *size = task.output.shape
    return batch * math.prod(size), ceil_div(channels, task.target.lanes)


def bias(op: Weighted, length: int) -> Constant:
    values = np.zeros(0, np.float32) if op.bias is None else op.bias
    return Constant.table("bias", values, (length,))


def matrix(prefix: str, task: Task, inputs: int, outputs: int) -> dict[str, Constant]:
    """A layer's `weights` as [input or tap][output], and its `bias`."""
    assert isinstance(task.op, Weighted)
    shape = inputs, outputs
    return {
        f"{prefix}weights": Constant(
            prefix, task.target.storage, shape, _transposed, (task, shape)
        ),
        f"{prefix}bias": replace(bias(task.op, outputs), layout=f"{prefix}bias"),
    }


def _transposed(task: Task, shape: Shape) -> Array:
    weight = task.weight()
    return padded(weight.reshape(len(weight), -1).T, shape)
