"""Group norm and instance norm on channels-last tensors, in three launches.

The first finds the moments of each channel in each run of pixels, so that every work-item has a
part of the image however few the groups are. The second combines those for each group, and the
third normalises.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from engine.graph.ops import GroupNorm
from engine.kernels import channels_last
from engine.kernels.constant import Constant
from engine.kernels.cost_model import min_bytes, predicted_us, simple_cycles
from engine.kernels.epilogue import Epilogue, literal
from engine.kernels.launch import Arguments, Candidate, Launch, cells_per_item, grid_launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up

_MIN_RUN_PIXELS = 32
"""Shorter runs would leave the second launch too many moments to combine."""
_CPU_RUN_BYTES = 24 * 1024
"""A run stays in a core's first cache while the kernel goes through its vectors of channels."""
_GPU_TEAM = 256
"""The most work-items that combine the moments of one group."""

# The cost model, for one vector of the image. These are estimates.
_INSTRUCTIONS_PER_VECTOR = 12
_INSTRUCTIONS_PER_MOMENT = 4
_SUMS_PER_ITERATION = 32
"""Adding up so many of a team's partial sums takes as long as loading one moment."""
_LAUNCHES = 3


def candidates(task: Task) -> Iterator[Candidate]:
    op = task.op
    if not isinstance(op, GroupNorm):
        return
    target = task.target
    (x,) = task.inputs
    vectors = math.prod(x.shape) / target.lanes
    moments = ceil_div(_area(task), _run_pixels(task)) * len(op.gamma) // op.groups
    largest_team = min(_GPU_TEAM, 1 << (moments - 1).bit_length())
    for team in target.team_sizes(largest_team):
        iterations = ceil_div(moments, team) + team / _SUMS_PER_ITERATION
        cycles = simple_cycles(target, vectors, _INSTRUCTIONS_PER_VECTOR + task.epilogue.cost)
        cycles += simple_cycles(
            target, x.shape[0] * op.groups * team, _INSTRUCTIONS_PER_MOMENT * iterations, iterations
        )
        us = predicted_us(task, cycles, _LAUNCHES, min_bytes(task) + x.nbytes)
        yield Candidate("group norm", _launches, task, us, {"team": team})


def _area(task: Task) -> int:
    """Return the number of pixels in one image."""
    assert isinstance(task.op, GroupNorm)
    return math.prod(task.output.shape[1:]) // len(task.op.gamma)


def _run_pixels(task: Task) -> int:
    assert isinstance(task.op, GroupNorm)
    if not task.target.cpu:
        return _MIN_RUN_PIXELS
    return max(_MIN_RUN_PIXELS, _CPU_RUN_BYTES // (len(task.op.gamma) * task.inputs[0].itemsize))


def _launches(task: Task, team: int) -> list[Launch]:
    op = task.op
    assert isinstance(op, GroupNorm)
    target = task.target
    images = task.output.shape[0]
    channels = len(op.gamma)
    width = round_up(channels, target.lanes)
    vectors = width // target.lanes
    area = _area(task)
    run_pixels = _run_pixels(task)
    runs = ceil_div(area, run_pixels)
    moments = Tensor.packed("moments", "float", (images, runs, 2, width)).as_scratch()
    factors = Tensor.packed("norm factors", "float", (images, 2, width)).as_scratch()
    pitches = channels_last.pitches(task)
    sizes = {"area": area, "width": width}
    run_sizes = sizes | {"runs": runs, "run_pixels": run_pixels}

    measuring = replace(task, op=None, output=moments, epilogue=Epilogue())
    first_sizes = run_sizes | {"x_pitch": pitches["x_pitch"]}
    first = grid_launch(measuring, "group_moments", {}, {}, first_sizes, (images * runs, vectors))

    cells = images * op.groups
    span = cells_per_item(target, cells)
    second = launch(
        replace(measuring, inputs=(moments,), output=factors),
        "group_factors",
        {"gamma": Constant.table("gamma", op.gamma)},
        {"TEAM": team, "EPS": literal(op.eps)},
        run_sizes | {"cells": cells, "span": span, "groups": op.groups, "channels": channels},
        ceil_div(cells, span) * team,
    )
    second = second.in_work_groups(team, 8 * team) if team > 1 else second.independent(target)

    arguments: Arguments = {"factors": factors, "beta": Constant.table("beta", op.beta, (width,))}
    grid = images * area, vectors
    return [first, second, grid_launch(task, "group_norm", arguments, {}, sizes | pitches, grid)]
