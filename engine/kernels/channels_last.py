"""The sizes, knobs and constants that the channels-last kernels have in common.

In a channels-last tensor, each pixel's channels are contiguous and padded to whole vectors. The
distance from one pixel to the next is the tensor's pitch.
"""

import math
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, ChannelsLast, Shape, Weighted, Window
from engine.kernels.constant import Constant, padded
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div


def pitches(task: Task) -> dict[str, int]:
    """Return `NAME_pitch` for the input, output and operands. A per-channel constant's is 0."""
    assert isinstance(task.op, ChannelsLast)
    tensors = {"x": task.inputs[0], "y": task.output, **task.epilogue.arguments()}
    return {
        f"{name}_pitch": tensor.pitch(task.op.channel_axis(len(tensor.shape))) or 0
        for name, tensor in tensors.items()
    }


def sizes(task: Task, window: Window | None = None) -> dict[str, int]:
    """Return the pitches, the heights and widths, and the window's top and left padding."""
    values = pitches(task)
    values["in_height"], values["in_width"] = task.inputs[0].shape[2:]
    values["out_height"], values["out_width"] = task.output.shape[2:]
    if window:
        values["pad_top"], values["pad_left"] = window.pads[:2]
    return values


def window_knobs(window: Window) -> dict[str, int | str]:
    """Return the macros `WINDOW_Y`, `WINDOW_X`, `STRIDE_Y` and so on, up to `DILATION_X`."""
    pairs = {"WINDOW": window.size, "STRIDE": window.stride, "DILATION": window.dilation}
    return {
        f"{name}_{axis}": pair[i] for name, pair in pairs.items() for i, axis in enumerate("YX")
    }


def window_sizes(window: Window) -> dict[str, int]:
    """Return the same numbers as sizes in lower case, so that one build serves every window."""
    return {name.lower(): int(value) for name, value in window_knobs(window).items()}


def grid(task: Task) -> tuple[int, int]:
    """Return the number of the output's pixels, and the number of vectors in each pixel."""
    batch, channels, *size = task.output.shape
    return batch * math.prod(size), ceil_div(channels, task.target.lanes)


def writes_planes(task: Task) -> bool:
    """Say whether the output has other strides than channels last, as a network's output may."""
    return not task.output.aligned(1, task.target.lanes) or task.output.pitch(1) is None


def plane_sizes(y: Tensor, lanes: int) -> dict[str, int]:
    """Return the sizes with which a kernel writes such an output in vectors along its rows."""
    strides = dict(zip(("y_image", "y_plane", "y_down", "y_stride"), y.strides, strict=True))
    return strides | {"channels": y.shape[1], "y_aligned": int(y.aligned(3, lanes))}


def channel_offsets(x: Tensor) -> dict[str, Constant]:
    """Return the argument `channel_offsets` if the tensor's channels are scattered."""
    if not x.scatter:
        return {}
    return {"channel_offsets": Constant.table("channel offsets", np.array(x.scatter.offsets))}


def bias(op: Weighted, length: int) -> Constant:
    """Return the operator's bias, padded with zeros to `length`. It is all zeros if it has none."""
    values = np.zeros(0, np.float32) if op.bias is None else op.bias
    return Constant.table("bias", values, (length,))


def matrix(prefix: str, task: Task, inputs: int, outputs: int) -> dict[str, Constant]:
    """Return a layer's `PREFIXweights`, padded to [inputs or taps][outputs], and `PREFIXbias`."""
    assert isinstance(task.op, Weighted)
    shape = inputs, outputs
    weights = Constant(prefix, task.target.storage, shape, _transposed_weight, (task, shape))
    return {
        f"{prefix}weights": weights,
        f"{prefix}bias": replace(bias(task.op, outputs), layout=f"{prefix}bias"),
    }


def _transposed_weight(task: Task, shape: Shape) -> Array:
    weight = task.weight()
    return padded(weight.reshape(len(weight), -1).T, shape)
