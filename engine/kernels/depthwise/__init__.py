"""Depthwise convolution."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Conv
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import Group, plain_cycles, predicted_us
from engine.kernels.integer import requantise
from engine.kernels.launch import GPU_GROUP, Candidate, Launch, pixel_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up


def candidates(task: Task) -> Iterator[Candidate]:
    if not (isinstance(task.op, Conv) and task.op.depthwise):
        return
    window, width = task.op.window, task.output.shape[3]
    outputs, _ = channels_last.grid(task)
    target, channels = task.target, task.output.shape[1]
    choices = [{"pixels": pixels} for pixels in ((7, 4, 8) if target.cpu else (1, 2, 4, 7))]
    if not (target.cpu or task.touches_quantised):
        # A small map has too few whole vectors to keep a large GPU busy.
        choices += [{"pixels": pixels, "lanes": 2} for pixels in (1, 2, 4, 7)]
    for knobs in choices:
        pixels, lanes = knobs["pixels"], knobs.get("lanes", target.lanes)
        cells = min((pixels - 1) * window.stride[1] + window.reach(1), pixels * window.size[1])
        loads, fours = (cells + window.size[1]) * window.size[0], lanes / 4
        items = outputs // width * ceil_div(width, pixels) * ceil_div(channels, lanes)
        if target.cpu:  # One strip length for most layers keeps its builds few.
            cycles = plain_cycles(target, items, loads * (1.8 if pixels == 8 else 1.5))
        else:
            own = fours * (4 * loads + pixels * (6 * window.taps + 8 + 5 * task.epilogue.cost)) + 25
            registers, waits = 4 * fours * (pixels + window.size[1]) + 25, 2 + window.size[0] / 2
            waits += loads / 6 * lanes / target.lanes
            load_cycles = loads * (10 if lanes == target.lanes else 13)
            group = Group(GPU_GROUP, registers, 0, own, load_cycles, waits)
            cycles = group.cycles(target, ceil_div(items, GPU_GROUP))
        family = "int8 " * task.integer + "depthwise"
        yield Candidate(family, _launches, task, predicted_us(task, cycles), knobs)


def _pack(task: Task, vectors: int, taps: int, lanes: int) -> Array:
    rows = task.weight().reshape(-1, taps)
    rows = requantise.as_bytes(task, rows[None])[0] if task.integer else rows
    whole = padded(rows, (vectors * lanes, taps))
    return whole.reshape(vectors, -1, taps).swapaxes(1, 2)


def weights(task: Task, lanes: int = 0) -> dict[str, Constant]:
    """A depthwise layer's `weights` and `bias`."""
    op, lanes = task.op, lanes or task.target.lanes
    assert isinstance(op, Conv)
    vectors, taps = ceil_div(op.groups, lanes), op.window.taps

    packed = Constant(
        "depthwise",
        task.target.storage,
        (vectors, taps, lanes),
        _pack,
        (task, vectors, taps, lanes),
    )
    return {"weights": packed, "bias": channels_last.bias(op, vectors * lanes)}


def _in_integers(task: Task) -> requantise.Ending:
    op, lanes, zeros = task.op, task.target.lanes, task.inputs[0].value_type.zero
    assert isinstance(op, Conv)
    packed = replace(weights(task)["weights"], storage="char")
    length = round_up(op.groups, lanes)
    arguments, knobs, sizes = requantise.with_offsets(
        task, requantise.ending(task, length, np.array(zeros))
    )
    if len(set(zeros)) > 1:
        arguments["zeros"] = Constant.table("zeros", np.array(zeros), (length,))
    return requantise.Ending(
        arguments | {"weights": packed}, knobs | {"INTEGERS": 1}, sizes | {"zero": zeros[0]}
    )


def _launches(task: Task, pixels: int, lanes: int = 0) -> list[Launch]:
    assert isinstance(task.op, Conv)
    batch, channels, height, width = task.output.shape
    strips, lanes = ceil_div(width, pixels), lanes or task.target.lanes
    knobs = channels_last.window_knobs(task.op.window) | {"PIXELS": pixels, "LANES": lanes}
    sizes = channels_last.sizes(task, task.op.window) | {"strips": strips}
    grid = batch * height * strips, ceil_div(channels, lanes)
    own = (
        _in_integers(task)
        if task.integer
        else requantise.Ending({**weights(task, lanes)}, {"INTEGERS": 0}, {})
    )
    return [
        pixel_launch(task, "depthwise", own.arguments, knobs | own.knobs, sizes | own.sizes, grid)
    ]
