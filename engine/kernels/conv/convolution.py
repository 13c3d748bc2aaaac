"""A convolution or a dense layer as the matrix product that the fast families compute."""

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

    Groups that do not fill whole vectors are merged, with zeros for the weights between them. A
    pointwise one may have had the elementwise layers or the layer norm before it merged in.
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
        if task.before and (len(task.before) > 1 or not _may_go_in_front(task.before[0])):
            return None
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
        window = op.window
        if window.dilation != (1, 1) and not planar:
            window = _without_idle_taps(window, x.shape[2:], task.output.shape[2:])
        return cls(task, op, window, pixels, groups, channels // groups, filters // groups, planar)

    def ends_in(self, lanes: int) -> bool:
        """Say whether the filters, output and operands lie in whole vectors of this width."""
        y, operands = self.task.output, self.task.epilogue.operands
        axis = self.op.channel_axis(len(y.shape))
        return self.filters % lanes == 0 and all(t.aligned(axis, lanes) for t in (y, *operands))

    @property
    def norm(self) -> LayerNorm | None:
        op = self.task.before[0].op if self.task.before else None
        return op if isinstance(op, LayerNorm) else None

    @property
    def front(self) -> Epilogue:
        """The layers that its input goes through."""
        return self.task.before[0].epilogue if self.task.before else Epilogue()

    @property
    def flops_fraction(self) -> float:
        return self.window.taps / self.op.window.taps if isinstance(self.op, Conv) else 1.0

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
        if self.norm:
            weight = weight.reshape(len(weight), -1) * self.norm.gamma
        if isinstance(self.op, Conv) and (whole := self.op.window) != self.window:
            top, left = ((whole.pads[a] - self.window.pads[a]) // whole.dilation[a] for a in (0, 1))
            weight = weight[:, :, top:, left:][:, :, : self.window.size[0], : self.window.size[1]]
        merged = self.op.groups // self.groups if isinstance(self.op, Conv) else 1
        if merged > 1:
            blocks = weight.reshape(self.groups, merged, self.filters // merged, 1, -1)
            weight = blocks * np.eye(merged, dtype=np.float32)[:, None, :, None]
        return weight.reshape(self.groups, self.filters, self.channels, *self.window.size)

    def bias(self, unit: int) -> Constant:
        """Long enough for a last tile of `unit` filters to read past the end."""
        length = (self.groups - 1) * self.filters + round_up(self.filters, unit)
        if self.norm:
            return Constant("bias", "float", (length,), _shifted_bias, (self, length))
        return channels_last.bias(self.op, length)

    def launch(
        self, kernel: str, extra: Arguments, knobs: Knobs, sizes: Sizes, items: int
    ) -> Launch:
        """The kernel also gets FRONT, whose operands have one vector of channels for each image."""
        operands, front = self.front.arguments("front"), self.front.source("front")
        sizes = {
            **sizes,
            **{f"{name}_image": t.strides[0] * (t.shape[0] > 1) for name, t in operands.items()},
        }
        sizes["image_pixels"] = self.pixels // self.task.output.shape[0]
        knobs = {**knobs, "HAS_PROLOGUE": int(bool(self.front.statements))}
        plain = launch(self.task, kernel, {**extra, **operands}, knobs, sizes, items)
        return replace(plain, prelude=plain.prelude + front) if self.front.statements else plain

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


def with_front(tasks: Sequence[Task]) -> Task | None:
    """One task for a pointwise convolution and what makes its input."""
    if len(tasks) != 2 or tasks[1].inputs != (tasks[0].output,):
        return None
    first, task = tasks[0], Task.merged(tasks)
    conv, (x, *_), lanes = Convolution.of(task), first.inputs, task.target.lanes
    if not (conv and conv.pointwise and conv.groups == 1 and x.shape == first.output.shape):
        return None
    axis = conv.op.channel_axis(len(x.shape))
    if not x.aligned(axis, lanes) or x.pitch(axis) is None or x.storage != first.output.storage:
        return None
    if conv.norm:
        return task if conv.norm.axis == axis and getattr(conv.op, "groups", 1) == 1 else None
    spatial = [a for a in range(1, len(x.shape)) if a != axis and x.shape[a] > 1]
    fit = (
        t.aligned(axis, lanes) and not any(t.strides[a] for a in spatial)
        for t in first.epilogue.operands
    )
    same_images = axis and x.shape[0] == task.output.shape[0]
    return task if same_images and all(fit) else None


def _may_go_in_front(task: Task) -> bool:
    return (
        not task.epilogue.statements
        if isinstance(task.op, LayerNorm)
        else bool(task.epilogue.statements and not task.op)
    )


def _shifted_bias(conv: Convolution, length: int) -> Array:
    assert conv.norm
    shift = conv.task.weight().reshape(conv.filters, -1) @ conv.norm.beta
    return padded(shift if conv.op.bias is None else shift + conv.op.bias, (length,))


def _without_idle_taps(window: Window, inputs: Sequence[int], outputs: Sequence[int]) -> Window:
    """A wide dilation on a small map has outer taps that only ever meet padding."""
    size, pads = list(window.size), list(window.pads)
    for axis in 0, 1:
        step, last = window.dilation[axis], (outputs[axis] - 1) * window.stride[axis]
        early = min(max(0, -((last - pads[axis]) // step)), pads[axis] // step, size[axis] - 1)
        late = size[axis] - 1 - (inputs[axis] - 1 + pads[axis]) // step
        late = min(max(0, late), pads[axis + 2] // step, size[axis] - 1 - early)
        size[axis] -= early + late
        pads[axis], pads[axis + 2] = pads[axis] - early * step, pads[axis + 2] - late * step
    dilation = window.dilation if size != [1, 1] else (1, 1)
    return Window((size[0], size[1]), window.stride, (pads[0], pads[1], pads[2], pads[3]), dilation)
