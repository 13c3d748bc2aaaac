"""A convolution or a dense layer as the matrix product that the fast families compute."""

import math
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array, Conv, Dense, Op, Weighted, Window
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.task import Task
from engine.kernels.tensor import round_up

MAX_PLANAR_CHANNELS = 4
MAX_PLANAR_REACH = 16


def reads_planes(op: Op | None) -> bool:
    """Whether this is a first layer, which reads its few channels in any layout."""
    return (
        isinstance(op, Conv)
        and op.groups == 1
        and op.weight.shape[1] <= MAX_PLANAR_CHANNELS
        and max(op.window.reach(0), op.window.reach(1), *op.window.stride) <= MAX_PLANAR_REACH
    )


@dataclass(frozen=True)
class Convolution:
    """Per group: [pixels][taps x channels] times [taps x channels][filters].

    Groups that do not fill whole vectors are merged, with zeros for the weights between them.
    """

    task: Task
    op: Weighted
    window: Window
    pixels: int
    groups: int
    channels: int
    filters: int
    planar: bool

    @classmethod
    def of(cls, task: Task) -> "Convolution | None":
        op, x, lanes = task.op, task.inputs[0], task.target.lanes
        if isinstance(op, Dense):
            units, inputs = op.weight.shape
            return cls(task, op, Window((1, 1)), math.prod(x.shape[:-1]), 1, inputs, units, False)
        if not isinstance(op, Conv) or op.depthwise:
            return None
        channels, filters = x.shape[1], len(op.weight)
        groups = max(
            count
            for count in range(1, op.groups + 1)
            if count == 1
            or op.groups % count == channels // count % lanes == filters // count % lanes == 0
        )
        planar = not x.aligned(1, lanes) or x.pitch(1) is None
        pixels = channels_last.grid(task)[0]
        return cls(
            task, op, op.window, pixels, groups, channels // groups, filters // groups, planar
        )

    @property
    def depth(self) -> int:
        return self.window.taps * self.channels

    @property
    def pointwise(self) -> bool:
        """Whether an output pixel needs only the input pixel of the same number."""
        return self.window == Window((1, 1)) and not self.planar

    def weight(self) -> Array:
        """As [group][filter][channel][row][column]."""
        weight = self.task.weight()
        merged = self.op.groups // self.groups if isinstance(self.op, Conv) else 1
        if merged > 1:
            blocks = weight.reshape(self.groups, merged, self.filters // merged, 1, -1)
            weight = blocks * np.eye(merged, dtype=np.float32)[:, None, :, None]
        return weight.reshape(self.groups, self.filters, self.channels, *self.window.size)

    def bias(self, unit: int) -> Constant:
        """Long enough for a last tile of `unit` filters to read past the end."""
        return channels_last.bias(
            self.op, (self.groups - 1) * self.filters + round_up(self.filters, unit)
        )

    def sizes(self) -> dict[str, int]:
        if isinstance(self.op, Dense):
            sizes = channels_last.pitches(self.task) | {"in_height": 1, "in_width": self.pixels}
            sizes |= {"out_height": 1, "out_width": self.pixels, "pad_top": 0, "pad_left": 0}
        else:
            sizes = channels_last.sizes(self.task, self.window)
        if self.planar:
            names = ("x_image", "x_plane", "x_down", "x_across")
            sizes |= zip(names, self.task.inputs[0].strides, strict=True)
        return sizes | {"pixels": self.pixels, "channels": self.channels, "filters": self.filters}
