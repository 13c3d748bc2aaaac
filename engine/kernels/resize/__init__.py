"""Upsampling and every other resize."""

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


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Resize):
        yield Candidate(
            PLANAR if _is_planar(task) else "resize",
            _launches,
            task,
            streaming_us(task, 6 if task.op.mode == "nearest" else 20),
        )


def _is_planar(task: Task) -> bool:
    return not task.output.aligned(1, task.target.lanes) or task.output.pitch(1) is None


def _launches(task: Task) -> list[Launch]:
    assert isinstance(task.op, Resize)
    (x,), y, lanes = task.inputs, task.output, task.target.lanes
    planar = _is_planar(task)
    arguments, knobs, sizes = {}, {}, channels_last.sizes(task)
    for axis, (name, knob) in enumerate((("row", "TAPS_Y"), ("column", "TAPS_X"))):
        taps, shares = task.op.taps(axis, x.shape[2 + axis])
        knobs[knob] = taps.shape[1]
        for key, table in ((f"{name}_taps", taps), (f"{name}_shares", shares)):
            if planar and axis:
                table = padded(table.T, (table.shape[1], round_up(len(table), lanes)))
            arguments[key] = Constant.table(key, table)
    if not planar:
        return [pixel_launch(task, "resize", arguments, knobs, sizes, channels_last.grid(task))]
    sizes |= zip(("y_image", "y_plane", "y_down", "y_stride"), y.strides, strict=True)
    sizes |= {"channels": y.shape[1], "y_aligned": int(y.aligned(3, lanes))}
    grid = math.prod(y.shape[:3]), ceil_div(y.shape[3], lanes)
    return [pixel_launch(task, "resize_planar", arguments, knobs, sizes, grid)]
