"""Upsampling and every other resize."""

from collections.abc import Iterator

from engine.graph.ops import Resize
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.launch import Candidate, Launch, grid_launch
from engine.kernels.prediction import (
    least_bytes as least_bytes,
    plain_cycles as plain_cycles,
    predicted_us as predicted_us,
    streaming_us,
)
from engine.kernels.task import Task


def candidates(task: Task) -> Iterator[Candidate]:
    if isinstance(task.op, Resize):
        yield Candidate(
            "resize", _launches, task, streaming_us(task, 6 if task.op.mode == "nearest" else 20)
        )


def _launches(task: Task) -> list[Launch]:
    assert isinstance(task.op, Resize)
    (x,) = task.inputs
    arguments, knobs = {}, {}
    for axis, (name, knob) in enumerate((("row", "TAPS_Y"), ("column", "TAPS_X"))):
        taps, shares = task.op.taps(axis, x.shape[2 + axis])
        for key, table in ((f"{name}_taps", taps), (f"{name}_shares", shares)):
            arguments[key] = Constant.table(key, table)
        knobs[knob] = taps.shape[1]
    return [
        grid_launch(
            task, "resize", arguments, knobs, channels_last.sizes(task), channels_last.grid(task)
        )
    ]
