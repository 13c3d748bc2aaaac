"""Resizing with any filter. Tables give the taps and their weights for each row and column."""

import math
from collections.abc import Iterator

from engine.graph.ops import Resize
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, pixel_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

PLANAR = "resize planar"
"""The family of the kernel that writes any strides, such as those of a network's output."""

# The cost model, for one vector of the output. These are estimates.
_NEAREST_INSTRUCTIONS = 6
_INTERPOLATING_INSTRUCTIONS = 20


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Resize):
        nearest = task.op.mode == "nearest"
        us = streaming_us(task, _NEAREST_INSTRUCTIONS if nearest else _INTERPOLATING_INSTRUCTIONS)
        yield Candidate(PLANAR if _is_planar(task) else "resize", _launches, task, us)


def _is_planar(task: Task) -> bool:
    return not task.output.aligned(1, task.target.lanes) or task.output.pitch(1) is None


def _launches(task: Task) -> list[Launch]:
    assert isinstance(task.op, Resize)
    (x,) = task.inputs
    y = task.output
    lanes = task.target.lanes
    planar = _is_planar(task)
    arguments = {}
    knobs = {}
    sizes = channels_last.sizes(task)
    for axis, (name, knob) in enumerate((("row", "TAPS_Y"), ("column", "TAPS_X"))):
        taps, weights = task.op.taps(axis, x.shape[2 + axis])
        knobs[knob] = taps.shape[1]
        for key, table in ((f"{name}_taps", taps), (f"{name}_weights", weights)):
            if planar and name == "column":  # The kernel loads these as vectors of columns.
                table = padded(table.T, (table.shape[1], round_up(len(table), lanes)))
            arguments[key] = Constant.table(key, table)
    if not planar:
        return [pixel_launch(task, "resize", arguments, knobs, sizes, channels_last.grid(task))]
    sizes |= zip(("y_image", "y_plane", "y_down", "y_stride"), y.strides, strict=True)
    sizes |= {"channels": y.shape[1], "y_aligned": int(y.aligned(3, lanes))}
    grid = math.prod(y.shape[:3]), ceil_div(y.shape[3], lanes)
    return [pixel_launch(task, "resize_planar", arguments, knobs, sizes, grid)]
