"""Dense layers with few rows of input. With many rows, the convolution families are faster."""

import math
from collections.abc import Iterator

from engine.graph.ops import Array, Dense
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import (
    LOAD_CYCLES_PER_ITEM,
    load_cycles,
    min_bytes,
    predicted_us,
    simple_cycles,
)
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.target import Target
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_GPU_TEAMS = (1, 32, 64, 128, 256)
"""The choices for the number of work-items among which one sum is divided."""

# The cost model, for one work-item. These are estimates. A level is one halving of the team as it
# adds up its partial sums.
_INSTRUCTIONS_PER_WEIGHT_VECTOR = 1.4
_INSTRUCTIONS_PER_LEVEL = 3
_INSTRUCTIONS_PER_UNIT = 2
_WAITS_PER_ITERATION = 0.5
_WAITS_PER_LEVEL = 0.125
_REREAD_COST = 0.125
"""Each further row reads the weights again, from a cache, at this fraction of the cost."""


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, Dense):
        return
    target = task.target
    rows = math.prod(task.output.shape[:-1])
    units, inputs = task.op.weight.shape
    lanes = _lanes(target)
    moved_bytes = min_bytes(task) * (1 + (rows - 1) * _REREAD_COST)
    for team in (1,) if target.cpu else _GPU_TEAMS:
        iterations = ceil_div(inputs, lanes * team)
        levels = math.log2(team)
        instructions = (
            iterations * _INSTRUCTIONS_PER_WEIGHT_VECTOR * lanes
            + _INSTRUCTIONS_PER_LEVEL * levels
            + _INSTRUCTIONS_PER_UNIT * lanes
        )
        waits = _WAITS_PER_ITERATION * iterations + _WAITS_PER_LEVEL * levels
        items = rows * ceil_div(units, lanes) * team
        cycles = simple_cycles(target, items, instructions, waits)
        if not target.cpu and target.architecture.has_few_registers:  # Their caches are the limit.
            loads = items * iterations * (lanes + 1) / target.units
            cycles = math.hypot(cycles, load_cycles(target, loads * LOAD_CYCLES_PER_ITEM))
        us = predicted_us(task, cycles, moved_bytes=moved_bytes)
        yield Candidate("dense", _launches, task, us, {"team": team})


def _lanes(target: Target) -> int:
    return target.lanes if target.cpu else 4


def _pack(task: Task, depth: int, first_unit: int, units: int, team: int) -> Array:
    lanes = _lanes(task.target)
    part = padded(task.weight(slice(first_unit, first_unit + units)), (units, depth))
    part = part.reshape(-1, lanes, depth // lanes, lanes)
    return part if team > 1 else part.swapaxes(1, 2)


def _launches(task: Task, team: int) -> list[Launch]:
    """Return one launch, or several if the weights exceed the device's largest buffer."""
    op = task.op
    assert isinstance(op, Dense)
    target = task.target
    lanes = _lanes(target)
    rows = math.prod(task.output.shape[:-1])
    inputs = op.weight.shape[1]
    depth = round_up(inputs, lanes)
    all_units = round_up(len(op.weight), lanes)
    units_per_buffer = max(1, target.device.max_buffer // (depth * target.itemsize * lanes)) * lanes
    inner_shape = (lanes, depth // lanes) if team > 1 else (depth // lanes, lanes)
    local_bytes = team * 16 if team > 1 else 0  # Each work-item of a team has one float4.

    launches = []
    for first_unit in range(0, all_units, units_per_buffer):
        units = min(units_per_buffer, all_units - first_unit)
        layout = f"units from {first_unit} for {'teams' if team > 1 else 'single work-items'}"
        shape = (units // lanes, *inner_shape, lanes)
        pack_arguments = task, depth, first_unit, units, team
        arguments = {
            "weights": Constant(layout, target.storage, shape, _pack, pack_arguments),
            "bias": channels_last.bias(op, all_units),
        }
        sizes = channels_last.pitches(task)
        sizes |= {"rows": rows, "inputs": inputs, "depth": depth, "first_unit": first_unit}
        items = units // lanes * rows * team
        part = launch(task, "dense", arguments, {"TEAM": team, "LANES": lanes}, sizes, items)
        launches.append(part.in_work_groups(team, local_bytes))
    return launches
