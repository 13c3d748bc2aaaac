"""Winograd's method for GPUs: two transforms around 36 products by the tiled family.

Everything between the transforms is fp32 at either precision, since halves would lose too much.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Conv, Window
from engine.kernels.conv import conv_tiled
from engine.kernels.conv.convolution import Convolution
from engine.kernels.launch import Arguments, Candidate, Constant, Launch, grid_launch, padded
from engine.kernels.task import Target, Task
from engine.kernels.tensor import Tensor, round_up
from engine.kernels.winograd.patches import POINTS, Patches

WEIGHT_ROWS = np.array(
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.float32
)
TILES_OFFERED = 6


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    if not patches or task.target.cpu:
        return
    products = _products(patches)
    moved = 2 * (products.task.inputs[0].nbytes + products.task.output.nbytes)
    moved += products.op.weight.nbytes + task.inputs[0].nbytes + task.output.nbytes
    overhead = 2 * conv_tiled.LAUNCH_CYCLES + moved / (conv_tiled.BYTES_A_CYCLE * task.target.units)
    costs = {tile: conv_tiled.cycles(products, tile) for tile in conv_tiled.TILES}
    for tile in sorted(costs, key=costs.__getitem__)[:TILES_OFFERED]:
        cost = costs[tile] + overhead
        yield Candidate("winograd", _launches, task, tile._asdict(), cost, patches.arithmetic)


def _products(patches: Patches) -> Convolution:
    """The 36 products as one grouped pointwise convolution, whose weights are yet to be made."""
    conv = patches.conv
    channels, filters = round_up(conv.channels, 4), round_up(conv.filters, 4)
    x, y = (
        Tensor.vectors(f"scratch {name}", "float", (1, POINTS * count, 1, patches.count), 1, 4)
        for name, count in (("points", channels), ("products", filters))
    )
    weight = np.broadcast_to(np.float32(0), (POINTS * filters, channels, 1, 1))
    op = Conv(weight, None, Window((1, 1)), POINTS)
    task = Task(Target(conv.task.target.device), op, (x,), y)
    return Convolution(task, op, op.window, patches.count, POINTS, channels, filters, False)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    patches = Patches.of(task)
    assert patches
    conv, products = patches.conv, _products(patches)
    channels, filters = products.channels, products.filters

    def pack() -> Array:
        taps = padded(conv.weight()[0], (filters, channels, 3, 3)).reshape(filters, channels, 9)
        points = np.kron(WEIGHT_ROWS, WEIGHT_ROWS) @ taps.T.reshape(9, -1)
        return points.reshape(POINTS, channels, filters)

    (multiply,) = conv_tiled.launches(products.task, **knobs)
    weights = Constant("winograd", "float", (POINTS, channels, filters), pack)
    no_bias = replace(products.bias(4), layout="no bias")
    arguments: Arguments = {"x": products.task.output, "bias": conv.bias(4)}
    grid, macros = (patches.count, filters // 4), {"LANES": 4, "POOLED": int(bool(patches.pooled))}
    finish = grid_launch(task, "winograd_output", arguments, macros, patches.sizes(), grid)
    return [
        patches.transform(products.task.inputs[0], 1, channels, POINTS * channels, channels),
        replace(multiply, arguments={**multiply.arguments, "weights": weights, "bias": no_bias}),
        finish,
    ]
