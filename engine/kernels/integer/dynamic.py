"""Dynamic quantisation: find the input's range at run time, quantise it, and multiply in int8.

A range covers `op.dynamic` items of the input's leading axes, and has a scale and a zero point.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import Conv, Dense
from engine.graph.types import TensorType
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import ITEMS_PER_CORE, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div

_RAW_BYTES = TensorType("uint8", (1.0,), (0,))
"""The type of the quantised input. Its real scales and zero points are in the `ranges` tensor."""
_GPU_PARTS = 1024
"""The most work-items that search one range on a GPU."""
_QUANTISING_INSTRUCTIONS = 12
"""The cost of finding the range and quantising, for one vector. It is an estimate."""
_QUANTISING_LAUNCHES = 3


def candidates(
    task: Task, candidates_for: Callable[[Task], list[Candidate]]
) -> Iterator[Candidate]:
    """Yield a candidate for each one that `candidates_for` gives for the int8 product."""
    op = task.op
    assert isinstance(op, Conv | Dense)
    (x,) = task.inputs
    target = task.target
    axis = op.channel_axis(len(x.shape))
    shape = x.shape
    static_op = replace(op, dynamic=0)
    if isinstance(op, Conv):  # Padding needs each range's zero point, so it is written out.
        top, left, bottom, right = op.window.pads
        shape = (*shape[:2], top + shape[2] + bottom, left + shape[3] + right)
        static_op = replace(op, dynamic=0, window=replace(op.window, pads=(0, 0, 0, 0)))
    quantised = Tensor.vectors("quantised", "uchar", shape, axis, target.byte_lanes(shape[axis]))
    quantised = replace(quantised, value_type=_RAW_BYTES).as_scratch()
    range_count = math.prod(shape[:axis]) // op.dynamic
    ranges = Tensor.packed("ranges", "float", (range_count, 2)).as_scratch()
    quantising = Task(target, None, (x,), quantised)
    quantising_us = streaming_us(quantising, _QUANTISING_INSTRUCTIONS, _QUANTISING_LAUNCHES)
    for product in candidates_for(replace(task, op=static_op, inputs=(quantised,), ranges=ranges)):
        us = product.predicted_us + quantising_us
        yield replace(product, make=partial(_launches, product), task=task, predicted_us=us)


def _launches(product: Candidate, task: Task, **knobs: int) -> list[Launch]:
    op = task.op
    ranges = product.task.ranges
    assert isinstance(op, Conv | Dense) and ranges
    (x,) = task.inputs
    (quantised,) = product.task.inputs
    target = task.target
    axis = op.channel_axis(len(x.shape))
    channels = x.shape[axis]
    range_count = ranges.shape[0]
    pixels = math.prod(x.shape) // channels
    padded_pixels = math.prod(quantised.shape) // channels
    input_sizes = {"channels": channels, "x_pitch": x.pitch(axis) or 0}

    max_parts = ceil_div(target.units * ITEMS_PER_CORE, range_count) if target.cpu else _GPU_PARTS
    parts = min(pixels // range_count, max_parts)
    extremes = Tensor.packed("extremes", "float", (range_count, parts, 2)).as_scratch()
    sizes = input_sizes | {"range_pixels": pixels // range_count}
    finding = Task(target, None, (x,), extremes)
    find = grid_launch(finding, "find_ranges", {}, {}, sizes, (range_count, parts))

    combining = Task(target, None, (extremes,), ranges)
    combine = grid_launch(combining, "join_ranges", {}, {}, {"parts": parts}, (range_count, 1))

    top, left = op.window.pads[:2] if isinstance(op, Conv) else (0, 0)
    sizes = input_sizes | {"y_pitch": quantised.pitch(axis) or 0}
    sizes |= {"range_pixels": padded_pixels // range_count, "pad_top": top, "pad_left": left}
    for prefix, tensor in ("in", x), ("out", quantised):
        height, width = tensor.shape[2:] if isinstance(op, Conv) else (1, pixels)
        sizes |= {f"{prefix}_height": height, f"{prefix}_width": width}
    quantising = Task(target, None, (x,), quantised)
    grid = padded_pixels, ceil_div(channels, target.lanes)
    quantise = grid_launch(quantising, "quantise_ranges", {"ranges": ranges}, {}, sizes, grid)
    return [find, combine, quantise, *product.launches]
