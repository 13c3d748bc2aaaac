"""Describe a convolution or a dense layer as the matrix product that the kernels compute."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.ops import Array, Conv, Dense, LayerNorm, Op, Weighted, Window
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Arguments, Knobs, Launch, Sizes, launch
from engine.kernels.task import Task
from engine.kernels.tensor import round_up

MAX_PLANAR_CHANNELS = 4
MAX_PLANAR_REACH = 16
"""The limit on a planar convolution's window and stride, which bounds its staged input rows."""
PLANAR_STRIDES = ("x_image", "x_plane", "x_down", "x_across")
"""The names of a planar input's strides, for its batch, channel, row and column."""


def reads_planes(op: Op | None) -> bool:
    """Say whether this is a convolution of so few channels that it can read any layout.

    A network's first layer usually is, so the image needs no conversion to channels last.
    """
    return (
        isinstance(op, Conv)
        and op.groups == 1
        and op.weight.shape[1] <= MAX_PLANAR_CHANNELS
        and max(op.window.reach(0), op.window.reach(1), *op.window.stride) <= MAX_PLANAR_REACH
    )


@dataclass(frozen=True)
class Convolution:
    """For each group, the product of [pixels][taps x channels] and [taps x channels][filters].

    A tap is one position in the window. A pointwise convolution may have one producer merged in:
    either a layer norm, or elementwise layers, which are called its prologue.
    """

    task: Task
    op: Weighted
    window: Window
    """The operator's window, without any taps that only ever read padding."""
    pixels: int
    """The number of output pixels in the whole batch."""
    groups: int
    """The operator's groups are combined until each fills whole vectors, with zeros between."""
    channels: int
    """The input channels of one group."""
    filters: int
    """The output channels of one group."""
    planar: bool
    """Whether the input has arbitrary strides, and is not channels last."""

    @classmethod
    def of(cls, task: Task) -> "Convolution | None":
        """Return the task as a matrix product, or None if it is not one."""
        op = task.op
        x = task.inputs[0]
        lanes = task.target.lanes
        if len(task.producers) > 1 or not all(map(_can_be_producer, task.producers)):
            return None
        if isinstance(op, Dense):
            units, inputs = op.weight.shape
            return cls(task, op, Window((1, 1)), math.prod(x.shape[:-1]), 1, inputs, units, False)
        if not isinstance(op, Conv) or op.depthwise:
            return None
        channels = x.shape[1]
        filters = len(op.weight)
        groups = max(
            count
            for count in range(1, op.groups + 1)
            if count == 1
            or op.groups % count == channels // count % lanes == filters // count % lanes == 0
        )
        planar = not (x.scatter or x.aligned(1, lanes)) or x.pitch(1) is None
        pixels = channels_last.grid(task)[0]
        window = op.window
        if window.dilation != (1, 1) and not planar:
            window = _without_idle_taps(window, x.shape[2:], task.output.shape[2:])
        return cls(task, op, window, pixels, groups, channels // groups, filters // groups, planar)

    def can_store_vectors_of(self, lanes: int) -> bool:
        """Say whether the filters, output and operands lie in whole vectors of this width."""
        tensors = (self.task.output, *self.task.epilogue.operands)
        axis = self.op.channel_axis(len(self.task.output.shape))
        return self.filters % lanes == 0 and all(t.aligned(axis, lanes) for t in tensors)

    @property
    def norm(self) -> LayerNorm | None:
        """The layer norm that is applied to the input, if one was merged in."""
        op = self.task.producers[0].op if self.task.producers else None
        return op if isinstance(op, LayerNorm) else None

    @property
    def prologue(self) -> Epilogue:
        """The elementwise layers that are applied to the input. There may be none."""
        return self.task.producers[0].epilogue if self.task.producers else Epilogue()

    @property
    def has_prologue(self) -> bool:
        return bool(self.prologue.statements)

    @property
    def multiplies_halves(self) -> bool:
        """Whether the portable GPU kernels multiply its inputs and weights in halves."""
        halves = self.task.inputs[0].storage == "half"
        return (
            self.task.target.half_products and halves and not (self.planar or self.task.producers)
        )

    @property
    def piece(self) -> int:
        """The terms of a sum that the GPU kernels which work in registers load at once."""
        return 8 if self.multiplies_halves else 4

    @property
    def flops_fraction(self) -> float:
        """The fraction of the operator's taps that are computed."""
        return self.window.taps / self.op.window.taps if isinstance(self.op, Conv) else 1.0

    @property
    def depth(self) -> int:
        """The number of products in each output's sum."""
        return self.window.taps * self.channels

    @property
    def pointwise(self) -> bool:
        """Whether each output pixel reads only the input pixel with the same index."""
        return self.window == Window((1, 1)) and not self.planar

    @property
    def interleaved_channels(self) -> int:
        """The channels that alternate within a planar input's contiguous rows, or else 1."""
        _, plane, _, across = self.task.inputs[0].strides
        return self.channels if (plane, across) == (1, self.channels) else 1

    def useful_fraction(self, axis: int) -> float:
        """Return how many of a dilated window's taps along an axis read the input, not padding."""
        window = self.window
        if window.dilation == (1, 1):
            return 1.0
        starts = np.arange(self.task.output.shape[2 + axis]) * window.stride[axis]
        offsets = np.arange(window.size[axis]) * window.dilation[axis] - window.pads[axis]
        taps = starts[:, None] + offsets
        return float(np.mean((taps >= 0) & (taps < self.task.inputs[0].shape[2 + axis])))

    def weight(self) -> Array:
        """Return the weights as [group][filter][channel][row][column]."""
        weight = self.task.weight()
        if self.norm:
            weight = weight.reshape(len(weight), -1) * self.norm.gamma
        if isinstance(self.op, Conv) and self.op.window != self.window:
            full = self.op.window
            top, left = ((full.pads[a] - self.window.pads[a]) // full.dilation[a] for a in (0, 1))
            height, width = self.window.size
            weight = weight[:, :, top : top + height, left : left + width]
        combined = self.op.groups // self.groups if isinstance(self.op, Conv) else 1
        if combined > 1:  # Combined groups have a block-diagonal matrix.
            blocks = weight.reshape(self.groups, combined, self.filters // combined, 1, -1)
            weight = blocks * np.eye(combined, dtype=np.float32)[:, None, :, None]
        return weight.reshape(self.groups, self.filters, self.channels, *self.window.size)

    def table_length(self, tile_filters: int) -> int:
        """Return the length of a per-filter table that is read in whole tiles of this width."""
        return (self.groups - 1) * self.filters + round_up(self.filters, tile_filters)

    def bias(self, tile_filters: int) -> Constant:
        """Return the bias, padded for a kernel that reads it in whole tiles of this width."""
        length = self.table_length(tile_filters)
        if self.norm:
            return Constant("bias", "float", (length,), _bias_with_norm_shift, (self, length))
        return channels_last.bias(self.op, length)

    def launch(
        self, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, items: int
    ) -> Launch:
        """Return a launch whose kernel also gets HAS_PROLOGUE and, if that is 1, PROLOGUE.

        Each operand of the prologue holds one value for each channel of each image.
        """
        operands = self.prologue.arguments("prologue")
        sizes = dict(sizes)
        for name, operand in operands.items():
            sizes[f"{name}_image"] = operand.strides[0] if operand.shape[0] > 1 else 0
        sizes["image_pixels"] = self.pixels // self.task.output.shape[0]
        knobs = {**knobs, "HAS_PROLOGUE": int(self.has_prologue)}
        result = launch(self.task, kernel, {**extra, **operands}, knobs, sizes, items)
        if not self.has_prologue:
            return result
        return replace(result, prelude=result.prelude + self.prologue.source("prologue"))

    def sizes(self) -> dict[str, int]:
        """Return the sizes that every convolution kernel takes. A dense layer is one long row."""
        if isinstance(self.op, Dense):
            sizes = channels_last.pitches(self.task) | {"in_height": 1, "in_width": self.pixels}
            sizes |= {"out_height": 1, "out_width": self.pixels, "pad_top": 0, "pad_left": 0}
        else:
            sizes = channels_last.sizes(self.task, self.window)
        if self.planar:
            sizes |= zip(PLANAR_STRIDES, self.task.inputs[0].strides, strict=True)
        return sizes | {"pixels": self.pixels, "channels": self.channels, "filters": self.filters}


def merge_with_producer(tasks: Sequence[Task]) -> Task | None:
    """Merge a layer norm or elementwise layers into the pointwise convolution after them."""
    if len(tasks) != 2 or tasks[1].inputs != (tasks[0].output,):
        return None
    producer = tasks[0]
    merged = Task.merged(tasks)
    conv = Convolution.of(merged)
    x = producer.inputs[0]
    lanes = merged.target.lanes
    if not (conv and conv.pointwise and conv.groups == 1 and x.shape == producer.output.shape):
        return None
    axis = conv.op.channel_axis(len(x.shape))
    if not x.aligned(axis, lanes) or x.pitch(axis) is None or x.storage != producer.output.storage:
        return None
    if conv.norm:
        return merged if conv.norm.axis == axis and getattr(conv.op, "groups", 1) == 1 else None
    spatial_axes = [a for a in range(1, len(x.shape)) if a != axis and x.shape[a] > 1]
    operands_are_per_channel = all(
        operand.aligned(axis, lanes) and not any(operand.strides[a] for a in spatial_axes)
        for operand in producer.epilogue.operands
    )
    same_images = axis > 0 and x.shape[0] == merged.output.shape[0]
    return merged if same_images and operands_are_per_channel else None


def _can_be_producer(task: Task) -> bool:
    """Say whether a task is a layer norm alone, or elementwise layers alone."""
    if isinstance(task.op, LayerNorm):
        return not task.epilogue.statements
    return not task.op and bool(task.epilogue.statements)


def _bias_with_norm_shift(conv: Convolution, length: int) -> Array:
    assert conv.norm
    shift = conv.task.weight().reshape(conv.filters, -1) @ conv.norm.beta
    return padded(shift if conv.op.bias is None else shift + conv.op.bias, (length,))


def _without_idle_taps(window: Window, in_size: Sequence[int], out_size: Sequence[int]) -> Window:
    """Drop the outer taps that only ever read padding, as with a wide dilation on a small map."""
    size = list(window.size)
    pads = list(window.pads)
    for axis in 0, 1:
        dilation = window.dilation[axis]
        last_start = (out_size[axis] - 1) * window.stride[axis]
        leading = max(0, -((last_start - pads[axis]) // dilation))
        leading = min(leading, pads[axis] // dilation, size[axis] - 1)
        trailing = max(0, size[axis] - 1 - (in_size[axis] - 1 + pads[axis]) // dilation)
        trailing = min(trailing, pads[axis + 2] // dilation, size[axis] - 1 - leading)
        size[axis] -= leading + trailing
        pads[axis] -= leading * dilation
        pads[axis + 2] -= trailing * dilation
    return Window(
        (size[0], size[1]),
        window.stride,
        (pads[0], pads[1], pads[2], pads[3]),
        window.dilation if size != [1, 1] else (1, 1),
    )
