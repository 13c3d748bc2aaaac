"""Depthwise convolution, in floats or in int8.

The unit of work is a strip: a few neighbouring pixels of one row, for one vector of channels.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Conv, Window
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import WorkGroupCost, family_factor, predicted_us, simple_cycles
from engine.kernels.integer import requantise
from engine.kernels.launch import Candidate, Launch, LaunchParts, pixel_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_CPU_STRIPS = (7, 4, 8)
_GPU_STRIPS = (1, 2, 4, 7)
_NARROW_LANES = 2
"""A small map has too few whole vectors to keep a large GPU busy, so it may use narrower ones."""
_TEXEL_LANES = 4
"""The lanes of an image's texel. A GPU with few registers also takes its halves so."""

# The cost model of a CPU. These are estimates. The higher cost of strips of 8 lets strips of 7
# serve most layers, which keeps the builds few.
_CPU_INSTRUCTIONS_PER_LOAD = 1.5
_CPU_INSTRUCTIONS_PER_LOAD_IN_STRIPS_OF_8 = 1.8
# The cost model of a GPU, for one work-item and four lanes. It was fitted on an H100.
_INSTRUCTIONS_PER_LOAD = 4
_INSTRUCTIONS_PER_TAP = 6
_INSTRUCTIONS_PER_OUTPUT = 8
_INSTRUCTIONS_PER_EPILOGUE_COST = 5
_SETUP_INSTRUCTIONS = 25
_BASE_REGISTERS = 25
_REGISTERS_FOR_INTEGERS = 8
"""The zero point and the unpacking need these. It is fitted to Mesa's compiler for VideoCore."""
_FIXED_WAITS = 2
_WAITS_PER_WINDOW_ROW = 0.5
_LOADS_IN_FLIGHT = 6
_CYCLES_PER_LOAD = 10
_CYCLES_PER_NARROW_LOAD = 13


def candidates(task: Task) -> Iterator[Candidate]:
    if not (isinstance(task.op, Conv) and task.op.depthwise):
        return
    target = task.target
    choices = [{"pixels": pixels} for pixels in (_CPU_STRIPS if target.cpu else _GPU_STRIPS)]
    if not (target.cpu or task.touches_quantised):
        choices += [{"pixels": pixels, "lanes": _NARROW_LANES} for pixels in _GPU_STRIPS]
        if target.architecture.has_few_registers and target.lanes > _TEXEL_LANES:
            choices += [{"pixels": pixels, "lanes": _TEXEL_LANES} for pixels in _GPU_STRIPS]
        if target.offers("image"):
            choices += [{"pixels": n, "lanes": _TEXEL_LANES, "image": 1} for n in _GPU_STRIPS]
    family = "int8 depthwise" if task.integer else "depthwise"
    prefers_images = target.architecture.convolution == "image"
    for knobs in choices:
        cycles = _cycles(task, task.op.window, knobs["pixels"], knobs.get("lanes", target.lanes))
        us = predicted_us(task, cycles)
        if target.offers("image") and ("image" in knobs) != prefers_images:
            us *= family_factor(target, "direct" if prefers_images else "image")
        yield Candidate(family, _launches, task, us, knobs)


def weights(task: Task, lanes: int = 0) -> dict[str, Constant]:
    """Return the arguments `weights`, as [vector][tap][lane], and `bias`."""
    op = task.op
    assert isinstance(op, Conv)
    lanes = lanes or task.target.lanes
    vectors = ceil_div(op.groups, lanes)
    shape = vectors, op.window.taps, lanes
    packed = Constant("depthwise", task.target.storage, shape, _pack, (task, *shape))
    return {"weights": packed, "bias": channels_last.bias(op, vectors * lanes)}


def _cycles(task: Task, window: Window, pixels: int, lanes: int) -> float:
    target = task.target
    batch, channels, height, width = task.output.shape
    window_height, window_width = window.size
    strips = batch * height * ceil_div(width, pixels) * ceil_div(channels, lanes)
    columns_read = min((pixels - 1) * window.stride[1] + window.reach(1), pixels * window_width)
    loads = (columns_read + window_width) * window_height  # These are inputs and weights.
    if target.cpu:
        if pixels == 8:
            return simple_cycles(target, strips, loads * _CPU_INSTRUCTIONS_PER_LOAD_IN_STRIPS_OF_8)
        return simple_cycles(target, strips, loads * _CPU_INSTRUCTIONS_PER_LOAD)

    per_pixel = (
        _INSTRUCTIONS_PER_TAP * window.taps
        + _INSTRUCTIONS_PER_OUTPUT
        + _INSTRUCTIONS_PER_EPILOGUE_COST * task.epilogue.cost
    )
    per_four_lanes = _INSTRUCTIONS_PER_LOAD * loads + pixels * per_pixel
    waits = _FIXED_WAITS + _WAITS_PER_WINDOW_ROW * window_height
    waits += loads / _LOADS_IN_FLIGHT * lanes / target.lanes
    registers = lanes * (pixels + window_width) + _BASE_REGISTERS
    if task.integer and target.architecture.has_few_registers:
        registers += _REGISTERS_FOR_INTEGERS
    cost = WorkGroupCost(
        items=target.work_group,
        registers=registers,
        local_bytes=0,
        instructions=lanes / 4 * per_four_lanes + _SETUP_INSTRUCTIONS,
        load_cycles=loads
        * (_CYCLES_PER_LOAD if lanes == target.lanes else _CYCLES_PER_NARROW_LOAD),
        waits=waits,
    )
    return cost.cycles(target, ceil_div(strips, target.work_group))


def _pack(task: Task, vectors: int, taps: int, lanes: int) -> Array:
    rows = task.weight().reshape(-1, taps)
    if task.integer:
        rows = requantise.as_signed_bytes(task, rows[None])[0]
    return padded(rows, (vectors * lanes, taps)).reshape(vectors, -1, taps).swapaxes(1, 2)


def _int8_parts(task: Task) -> LaunchParts:
    op = task.op
    assert isinstance(op, Conv)
    zero_points = task.inputs[0].value_type.zero
    length = round_up(op.groups, task.target.lanes)
    arguments, knobs, sizes = requantise.launch_parts(task, length, np.array(zero_points))
    if len(set(zero_points)) > 1:
        arguments["zeros"] = Constant.table("zeros", np.array(zero_points), (length,))
    arguments["weights"] = replace(weights(task)["weights"], storage="char")
    return LaunchParts(arguments, knobs | {"INTEGERS": 1}, sizes | {"zero": zero_points[0]})


def _launches(task: Task, pixels: int, lanes: int = 0, image: int = 0) -> list[Launch]:
    lanes = lanes or task.target.lanes
    if task.integer:
        parts = _int8_parts(task)
    else:
        parts = LaunchParts({**weights(task, lanes)}, {"INTEGERS": 0}, {})
    result = strip_launch(task, pixels, lanes, parts)
    return [result.with_image("x") if image else result]


def strip_launch(task: Task, pixels: int, lanes: int, parts: LaunchParts) -> Launch:
    """Return the launch of depthwise.cl, given its weights."""
    assert isinstance(task.op, Conv)
    batch, channels, height, width = task.output.shape
    strips = ceil_div(width, pixels)
    knobs = channels_last.window_knobs(task.op.window) | {"PIXELS": pixels, "LANES": lanes}
    sizes = channels_last.sizes(task, task.op.window) | {"strips": strips} | parts.sizes
    grid = batch * height * strips, ceil_div(channels, lanes)
    return pixel_launch(task, "depthwise", parts.arguments, knobs | parts.knobs, sizes, grid)
