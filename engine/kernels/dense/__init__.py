"""Dense layers with few rows. With many, the convolution families take them."""

import math
from collections.abc import Iterator

from engine.graph.ops import Array, Dense
from engine.kernels import channels_last
from engine.kernels.constant import Constant, padded
from engine.kernels.cost_model import least_bytes, plain_cycles, predicted_us
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, Dense):
        return
    target, rows, (units, inputs) = (
        task.target,
        math.prod(task.output.shape[:-1]),
        task.op.weight.shape,
    )
    lanes = target.lanes if target.cpu else 4
    for team in (1,) if target.cpu else (1, 32, 64, 128, 256):
        turns, items = ceil_div(inputs, lanes * team), rows * ceil_div(units, lanes) * team
        instructions = turns * 1.4 * lanes + 3 * math.log2(team) + 2 * lanes
        cycles = plain_cycles(target, items, instructions, turns / 2 + math.log2(team) / 8)
        # Every row reads the weights again, though from a cache.
        us = predicted_us(task, cycles, moved=least_bytes(task) * (1 + (rows - 1) / 8))
        yield Candidate("dense", _launches, task, us, {"team": team})


def _pack(task: Task, lanes: int, depth: int, first: int, count: int, team: int) -> Array:
    part = padded(task.weight(slice(first, first + count)), (count, depth))
    part = part.reshape(-1, lanes, depth // lanes, lanes)
    return part if team > 1 else part.swapaxes(1, 2)


def _launches(task: Task, team: int) -> list[Launch]:
    op, target = task.op, task.target
    assert isinstance(op, Dense)
    lanes = target.lanes if target.cpu else 4
    rows, (units, inputs) = math.prod(task.output.shape[:-1]), op.weight.shape
    depth, all_units = round_up(inputs, lanes), round_up(units, lanes)
    unit_bytes = depth * (2 if target.storage == "half" else 4)
    at_once = max(1, target.device.max_buffer // (unit_bytes * lanes)) * lanes

    launches = []
    for first in range(0, all_units, at_once):
        count = min(at_once, all_units - first)
        middle = (lanes, depth // lanes) if team > 1 else (depth // lanes, lanes)
        layout, shape = f"from {first} for {min(team, 2)}", (count // lanes, *middle, lanes)
        weights = Constant(
            layout, target.storage, shape, _pack, (task, lanes, depth, first, count, team)
        )
        arguments = {"weights": weights, "bias": channels_last.bias(op, all_units)}
        sizes = channels_last.pitches(task) | {"rows": rows, "inputs": inputs, "depth": depth}
        sizes["first_unit"] = first
        knobs, items = {"TEAM": team, "LANES": lanes}, count // lanes * rows * team
        plain = launch(task, "dense", arguments, knobs, sizes, items)
        launches.append(plain.in_work_groups(team, team * 16 * (team > 1)))
    return launches
