"""Transposed convolution, as an ordinary convolution followed by a shuffle.

With a stride of S x T, each output pixel has one of S x T phases, which decides the taps that reach
it. The ordinary convolution computes all phases as channels, and the shuffle makes them pixels.
A depthwise one has a kernel of its own.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from engine.graph.ops import Array, Conv, ConvTranspose, Window
from engine.kernels import channels_last
from engine.kernels.constant import padded
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Arguments, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

_DEPTHWISE_INSTRUCTIONS_PER_TAP = 6
"""The cost of a tap that reaches an output. It is an estimate."""


def candidates(
    task: Task, candidates_for: Callable[[Task], list[Candidate]]
) -> Iterator[Candidate]:
    """Yield a candidate for each one that `candidates_for` gives for the ordinary convolution."""
    op = task.op
    if not isinstance(op, ConvTranspose):
        return
    for inner in candidates_for(_phase_task(task, op)):
        us = inner.predicted_us + streaming_us(task)
        yield replace(inner, make=partial(_launches, inner), task=task, predicted_us=us)
    window = op.window
    is_depthwise = op.weight.shape[:2] == (op.groups, 1) and op.groups > 1
    is_plain = window.dilation == (1, 1) and min(window.pads[:2]) >= 0
    if is_depthwise and is_plain and not task.touches_quantised:
        taps = window.taps / math.prod(window.stride)
        us = streaming_us(task, _DEPTHWISE_INSTRUCTIONS_PER_TAP * taps)
        yield Candidate("depthwise", _depthwise_launches, task, us)


def _depthwise_launches(task: Task) -> list[Launch]:
    assert isinstance(task.op, ConvTranspose)
    window = task.op.window
    grid = channels_last.grid(task)
    arguments = channels_last.matrix("", task, window.taps, grid[1] * task.target.lanes)
    knobs = channels_last.window_knobs(window)
    sizes = channels_last.sizes(task, window)
    return [grid_launch(task, "transposed_depthwise", arguments, knobs, sizes, grid)]


def _phase_task(task: Task, op: ConvTranspose) -> Task:
    """Return the ordinary convolution, whose output channels are [group][phase][filter]."""
    (x,) = task.inputs
    lanes = task.target.lanes
    groups = op.groups
    weight = op.weight.reshape(groups, -1, *op.weight.shape[1:])
    if groups > 1 and weight.shape[2] % lanes:  # Such groups become one block-diagonal matrix.
        weight = np.einsum("gh,gcfyx->gchfyx", np.eye(groups, dtype=np.float32), weight)
        weight = weight.reshape(1, x.shape[1], -1, *op.window.size)
        groups = 1
    filters = round_up(weight.shape[2], 1 if channels_last.writes_planes(task) else lanes)
    window = _phase_window(task, op.window)
    conv = Conv(_phase_weight(weight, op.window, window, filters), None, window, groups)

    storage = task.target.storage if task.output.quantised else task.output.storage
    if task.integer and op.scales is not None:
        padding = (0, 0), (0, 0), (0, filters - len(op.scales) // groups)
        scales = np.pad(op.scales.reshape(groups, 1, -1), padding, constant_values=1)
        conv = replace(conv, scales=scales.repeat(math.prod(op.window.stride), 1).ravel())
        storage = "float"
    phases = Tensor.vectors("phases", storage, conv.shape(x.shape), 1, lanes)
    return Task(task.target, conv, (x,), phases.as_scratch())


def _phase_window(task: Task, transposed: Window) -> Window:
    """Return the ordinary convolution's window, padded so that it covers every output pixel."""
    taps = [ceil_div(transposed.reach(axis), transposed.stride[axis]) for axis in (0, 1)]
    before = []
    after = []
    for axis in 0, 1:
        cropped = transposed.pads[axis]
        stride = transposed.stride[axis]
        last = (cropped + task.output.shape[2 + axis] - 1) // stride
        before.append(taps[axis] - 1 - min(cropped // stride, 0))
        after.append(max(0, last - task.inputs[0].shape[2 + axis] + 1))
    return Window((taps[0], taps[1]), pads=(before[0], before[1], after[0], after[1]))


def _phase_weight(weight: Array, transposed: Window, window: Window, filters: int) -> Array:
    """Turn [group][channel][filter][row][column] into the ordinary convolution's weights."""
    groups, channels = weight.shape[:2]
    taps_y, taps_x = window.size
    stride_y, stride_x = transposed.stride
    dilated = np.zeros((*weight.shape[:3], transposed.reach(0), transposed.reach(1)), np.float32)
    dilated[..., :: transposed.dilation[0], :: transposed.dilation[1]] = weight
    dilated = padded(dilated, (groups, channels, filters, taps_y * stride_y, taps_x * stride_x))
    by_phase = dilated.reshape(groups, channels, filters, taps_y, stride_y, taps_x, stride_x)
    flipped = by_phase[..., ::-1, :, ::-1, :]
    return flipped.transpose(0, 4, 6, 2, 1, 3, 5).reshape(-1, channels, taps_y, taps_x)


def _launches(inner: Candidate, task: Task, **knobs: int) -> list[Launch]:
    op = task.op
    conv = inner.task.op
    assert isinstance(op, ConvTranspose) and isinstance(conv, Conv)
    phases = inner.task.output
    stride = op.window.stride
    pads = op.window.pads
    filters = len(conv.weight) // (conv.groups * stride[0] * stride[1])
    sizes = channels_last.sizes(replace(task, inputs=(phases,))) | {"filters": filters}
    for axis, name in enumerate(("phase_top", "phase_left")):
        sizes[name] = pads[axis] if pads[axis] >= 0 else pads[axis] % stride[axis]
    arguments: Arguments = {
        "x": phases,
        "bias": replace(channels_last.bias(op, conv.groups * filters), layout="shift"),
    }
    macros = {"STRIDE_Y": stride[0], "STRIDE_X": stride[1]}
    kernel = "spread_phases"
    grid = channels_last.grid(task)
    if channels_last.writes_planes(task):
        kernel = "spread_planes"
        sizes |= channels_last.plane_sizes(task.output, task.target.lanes)
        grid = math.prod(task.output.shape[:3]), ceil_div(task.output.shape[3], task.target.lanes)
    return [*inner.launches, grid_launch(task, kernel, arguments, macros, sizes, grid)]
