"""Dynamic quantisation: find the input's range, round it to that, and multiply in integers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from engine.graph.ops import Conv, Dense
from engine.graph.types import TensorType
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import ITEMS_PER_CORE, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import WIDEST_VECTOR, Tensor, ceil_div

_CODES = TensorType("uint8", (1.0,), (0,))
_GPU_PARTS = 1024


def candidates(task: Task, products: Callable[[Task], list[Candidate]]) -> Iterator[Candidate]:
    op, (x,), lanes = task.op, task.inputs, task.target.lanes
    assert isinstance(op, Conv | Dense)
    axis, shape, static = op.channel_axis(len(x.shape)), x.shape, replace(op, dynamic=0)
    if isinstance(op, Conv):
        top, left, bottom, right = op.window.pads
        shape = (*shape[:2], top + shape[2] + bottom, left + shape[3] + right)
        static = replace(op, dynamic=0, window=replace(op.window, pads=(0, 0, 0, 0)))
    lanes = WIDEST_VECTOR if shape[axis] > 8 and not task.target.cpu else lanes
    codes = replace(
        Tensor.vectors("codes", "uchar", shape, axis, lanes), value_type=_CODES
    ).as_scratch()
    ranges = Tensor.packed(
        "ranges", "float", (math.prod(shape[:axis]) // op.dynamic, 2)
    ).as_scratch()
    rounding = streaming_us(Task(task.target, None, (x,), codes), 12, launches=3)
    for plain in products(replace(task, op=static, inputs=(codes,), ranges=ranges)):
        yield replace(
            plain,
            make=partial(_launches, plain),
            task=task,
            predicted_us=plain.predicted_us + rounding,
        )


def _launches(plain: Candidate, task: Task, **knobs: int) -> list[Launch]:
    op, (x,), (codes,), ranges, target = (
        task.op,
        task.inputs,
        plain.task.inputs,
        plain.task.ranges,
        task.target,
    )
    assert isinstance(op, Conv | Dense) and ranges
    axis, count = op.channel_axis(len(x.shape)), ranges.shape[0]
    channels = x.shape[axis]
    pixels, padded_pixels = (math.prod(t.shape) // channels for t in (x, codes))
    most = target.units * ITEMS_PER_CORE if target.cpu else _GPU_PARTS
    parts = min(pixels // count, ceil_div(most, count) if target.cpu else most)
    ends = Tensor.packed("ends", "float", (count, parts, 2)).as_scratch()
    common = {"channels": channels, "x_pitch": x.pitch(axis) or 0}

    top, left = op.window.pads[:2] if isinstance(op, Conv) else (0, 0)
    sizes = common | {"y_pitch": codes.pitch(axis) or 0, "range_pixels": padded_pixels // count}
    sizes |= {"pad_top": top, "pad_left": left}
    for side, tensor in ("in", x), ("out", codes):
        height, width = tensor.shape[2:] if isinstance(op, Conv) else (1, pixels)
        sizes |= {f"{side}_height": height, f"{side}_width": width}
    return [
        grid_launch(
            Task(target, None, (x,), ends), "find_ranges", {}, {},
            common | {"range_pixels": pixels // count}, (count, parts),
        ),
        grid_launch(Task(target, None, (ends,), ranges), "join_ranges", {}, {}, {"parts": parts},
        (count, 1)),
        grid_launch(
            Task(target, None, (x,), codes), "quantise_ranges", {"ranges": ranges}, {}, sizes,
            (padded_pixels, ceil_div(channels, target.lanes)),
        ),
        *plain.launches,
    ]  # fmt: skip
