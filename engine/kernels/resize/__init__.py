"""Resizing with any filter. Tables give the taps and their weights for each row and column."""

from collections.abc import Iterator
from functools import partial

from engine.graph.ops import Resize
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import streaming_us
from engine.kernels.launch import Candidate, Launch, pixel_launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

PLANAR_FAMILIES = ("resize planar", "bilinear planar")
"""The families of the kernels that write any strides, such as those of a network's output."""
_BILINEAR_RUN = 16
"""A CPU interpolates so many neighbours in turn, which share the input pixels around them."""

# The cost model, for one vector of the output. These are estimates.
_NEAREST_INSTRUCTIONS = 6
_INTERPOLATING_INSTRUCTIONS = 20
_INSTRUCTIONS_IN_RUNS = 10


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    if not isinstance(op, Resize):
        return
    suffix = " planar" if channels_last.writes_planes(task) else ""
    instructions = _NEAREST_INSTRUCTIONS if op.mode == "nearest" else _INTERPOLATING_INSTRUCTIONS
    us = streaming_us(task, instructions)
    yield Candidate(f"resize{suffix}", partial(_launches, False), task, us)
    in_size = task.inputs[0].shape[2:]
    if task.target.cpu and all(op.taps(axis, in_size[axis])[0].shape[1] == 2 for axis in (0, 1)):
        us = streaming_us(task, _INSTRUCTIONS_IN_RUNS)
        yield Candidate(f"bilinear{suffix}", partial(_launches, True), task, us)


def _launches(in_runs: bool, task: Task) -> list[Launch]:
    assert isinstance(task.op, Resize)
    (x,) = task.inputs
    y = task.output
    lanes = task.target.lanes
    planar = channels_last.writes_planes(task)
    arguments = {}
    knobs: dict[str, int | str] = {}
    sizes = channels_last.sizes(task)
    for axis, (name, knob) in enumerate((("row", "TAPS_Y"), ("column", "TAPS_X"))):
        taps, weights = task.op.taps(axis, x.shape[2 + axis])
        knobs[knob] = taps.shape[1]
        for key, table in ((f"{name}_taps", taps), (f"{name}_weights", weights)):
            if planar and name == "column":  # The kernel loads these as vectors of columns.
                table = padded(table.T, (table.shape[1], round_up(len(table), lanes)))
            arguments[key] = Constant.table(key, table)
    batch, channels, height, width = y.shape
    if in_runs:
        knobs["RUN"] = _BILINEAR_RUN
        sizes["runs"] = ceil_div(height if planar else width, _BILINEAR_RUN)
    if planar:
        sizes |= channels_last.plane_sizes(y, lanes)
        kernel = "bilinear_planar" if in_runs else "resize_planar"
        grid = batch * channels * sizes.get("runs", height), ceil_div(width, lanes)
    else:
        kernel = "bilinear" if in_runs else "resize"
        grid = batch * height * sizes.get("runs", width), ceil_div(channels, lanes)
    return [pixel_launch(task, kernel, arguments, knobs, sizes, grid)]
