"""Transposed convolution, as a plain one that makes every phase of the stride at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from engine.graph.ops import Conv, ConvTranspose, Window
from engine.kernels import channels_last
from engine.kernels.constant import padded
from engine.kernels.cost_model import streaming_us
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Arguments, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up


def candidates(task: Task, convolutions: Callable[[Task], list[Candidate]]) -> Iterator[Candidate]:
    if isinstance(task.op, ConvTranspose):
        for plain in convolutions(_phases(task, task.op)):
            us = plain.predicted_us + streaming_us(task)
            yield replace(plain, make=partial(_launches, plain), task=task, predicted_us=us)


def _phases(task: Task, op: ConvTranspose) -> Task:
    (x,), lanes, window, groups = task.inputs, task.target.lanes, op.window, op.groups
    weight = op.weight.reshape(groups, -1, *op.weight.shape[1:])
    if groups > 1 and weight.shape[2] % lanes:
        weight = np.einsum("gh,gcfyx->gchfyx", np.eye(groups, dtype=np.float32), weight)
        weight, groups = weight.reshape(1, x.shape[1], -1, *window.size), 1
    channels, filters = weight.shape[1], round_up(weight.shape[2], lanes)
    taps, pads = [ceil_div(window.reach(a), window.stride[a]) for a in (0, 1)], [0, 0, 0, 0]
    for axis in (0, 1):
        first, stride = window.pads[axis], window.stride[axis]
        last = (first + task.output.shape[2 + axis] - 1) // stride
        pads[axis] = taps[axis] - 1 - min(first // stride, 0)
        pads[axis + 2] = max(0, last - x.shape[2 + axis] + 1)

    spread = np.zeros((*weight.shape[:3], window.reach(0), window.reach(1)), np.float32)
    spread[..., :: window.dilation[0], :: window.dilation[1]] = weight
    size = (taps[0], window.stride[0], taps[1], window.stride[1])
    spread = padded(spread, (groups, channels, filters, size[0] * size[1], size[2] * size[3]))
    flipped = spread.reshape(groups, channels, filters, *size)[..., ::-1, :, ::-1, :]
    weight = flipped.transpose(0, 4, 6, 2, 1, 3, 5).reshape(-1, channels, *taps)
    conv = Conv(
        weight, None, Window((taps[0], taps[1]), pads=(pads[0], pads[1], pads[2], pads[3])), groups
    )
    storage = task.target.storage if task.output.quantised else task.output.storage
    if task.integer and op.scales is not None:
        steps = np.pad(
            op.scales.reshape(groups, 1, -1),
            ((0, 0), (0, 0), (0, filters - len(op.scales) // groups)),
            constant_values=1,
        )
        conv, storage = (
            replace(conv, scales=steps.repeat(math.prod(window.stride), 1).ravel()),
            "float",
        )
    phases = Tensor.vectors("phases", storage, conv.shape(x.shape), 1, lanes)
    return Task(task.target, conv, (x,), phases.as_scratch(), Epilogue())


def _launches(plain: Candidate, task: Task, **knobs: int) -> list[Launch]:
    op, conv, phases = task.op, plain.task.op, plain.task.output
    assert isinstance(op, ConvTranspose) and isinstance(conv, Conv)
    stride, pads = op.window.stride, op.window.pads
    filters = len(conv.weight) // (conv.groups * stride[0] * stride[1])
    sizes = channels_last.sizes(replace(task, inputs=(phases,))) | {"filters": filters}
    for axis, name in enumerate(("phase_top", "phase_left")):
        sizes[name] = pads[axis] if pads[axis] >= 0 else pads[axis] % stride[axis]
    arguments: Arguments = {
        "x": phases,
        "bias": replace(channels_last.bias(op, conv.groups * filters), layout="shift"),
    }
    macros = {"STRIDE_Y": stride[0], "STRIDE_X": stride[1]}
    return [
        *plain.launches,
        grid_launch(task, "spread_phases", arguments, macros, sizes, channels_last.grid(task)),
    ]
