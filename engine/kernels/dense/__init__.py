"""Dense layers with few rows. With many, the convolution families take them."""

import math
from collections.abc import Iterator
from functools import partial

from engine.graph.ops import Array, Dense
from engine.kernels import channels_last
from engine.kernels.launch import Candidate, Constant, Launch, launch, padded
from engine.kernels.task import Task
from engine.kernels.tensor import round_up

FEW_ROWS = 3


def candidates(task: Task) -> Iterator[Candidate]:
    if not isinstance(task.op, Dense):
        return
    few = math.prod(task.output.shape[:-1]) <= FEW_ROWS
    inputs = task.op.weight.shape[1]
    for team in (1,) if task.target.cpu else (1, 32, 64, 128, 256):
        # With many rows it ranks last, and serves only matrices that exceed the largest buffer.
        cost = inputs / 4 / team + 2 * math.log2(team) + (0 if few else 1e15)
        yield Candidate("dense", _launches, task, {"team": team}, cost * 1e-3)


def _launches(task: Task, team: int) -> list[Launch]:
    op, target = task.op, task.target
    assert isinstance(op, Dense)
    lanes = target.lanes if target.cpu else 4
    rows, (units, inputs) = math.prod(task.output.shape[:-1]), op.weight.shape
    depth, all_units = round_up(inputs, lanes), round_up(units, lanes)
    unit_bytes = Constant("", target.storage, (depth,), task.weight).buffer_bytes
    at_once = max(1, target.device.max_buffer // (unit_bytes * lanes)) * lanes

    def pack(first: int, count: int) -> Array:
        part = padded(task.weight(slice(first, first + count)), (count, depth))
        part = part.reshape(-1, lanes, depth // lanes, lanes)
        return part if team > 1 else part.swapaxes(1, 2)

    launches = []
    for first in range(0, all_units, at_once):
        count = min(at_once, all_units - first)
        middle = (lanes, depth // lanes) if team > 1 else (depth // lanes, lanes)
        layout, shape = f"from {first} for {min(team, 2)}", (count // lanes, *middle, lanes)
        weights = Constant(layout, target.storage, shape, partial(pack, first, count))
        arguments = {"weights": weights, "bias": channels_last.bias(op, all_units)}
        sizes = channels_last.pitches(task) | {"rows": rows, "inputs": inputs, "depth": depth}
        sizes["first_unit"] = first
        knobs, items = {"TEAM": team, "LANES": lanes}, count // lanes * rows * team
        plain = launch(task, "dense", arguments, knobs, sizes, items)
        launches.append(plain.together(team, team * 16))
    return launches
