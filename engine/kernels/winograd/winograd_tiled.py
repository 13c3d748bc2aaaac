"""Winograd's method for GPUs: two transforms around 36 products by a portable family.

Everything between the transforms is fp32 at either precision, since halves would lose too much.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Conv, Window
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import conv_direct, conv_tiled
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Arguments, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, round_up
from engine.kernels.winograd.patches import POINTS, Patches

WEIGHT_ROWS = np.array(
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.float32
)


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    if not patches or task.target.cpu:
        return
    products = _products(patches)
    points, sums = products.task.inputs[0].nbytes, products.task.output.nbytes
    transforms = (task.inputs[0].nbytes + points, sums + task.output.nbytes)
    overhead = sum(predicted_us(task, 0, moved=moved) for moved in transforms)
    offers: list[tuple[conv_tiled.Tile | conv_direct.Tile, float]] = [
        *((tile, conv_tiled.cycles(products, tile)) for tile in conv_tiled.TILES),
        *((tile, conv_direct.cycles(products, tile)) for tile in conv_direct.tiles(task.target)),
    ]
    for tile, cycles in offers:
        us = overhead + predicted_us(products.task, cycles)
        yield Candidate("winograd", _launches, task, us, tile._asdict(), patches.flops_fraction)


def _products(patches: Patches) -> Convolution:
    """The 36 products as one grouped pointwise convolution, whose weights are yet to be made."""
    conv = patches.conv
    channels, filters = round_up(conv.channels, 4), round_up(conv.filters, 4)
    x, y = (
        Tensor.vectors(name, "float", (1, POINTS * count, 1, patches.count), 1, 4).as_scratch()
        for name, count in (("points", channels), ("products", filters))
    )
    weight = np.broadcast_to(np.float32(0), (POINTS * filters, channels, 1, 1))
    op = Conv(weight, None, Window((1, 1)), POINTS)
    task = Task(replace(conv.task.target, storage="float", tensor_cores=False), op, (x,), y)
    return Convolution(task, op, op.window, patches.count, POINTS, channels, filters, False)


def _pack(conv: Convolution, channels: int, filters: int) -> Array:
    taps = padded(conv.weight()[0], (filters, channels, 3, 3)).reshape(filters, channels, 9)
    points = np.kron(WEIGHT_ROWS, WEIGHT_ROWS) @ taps.T.reshape(9, -1)
    return points.reshape(POINTS, channels, filters)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    patches = Patches.of(task)
    assert patches
    conv, products = patches.conv, _products(patches)
    channels, filters = products.channels, products.filters

    (multiply,) = (conv_tiled if "rows" in knobs else conv_direct).launches(products.task, **knobs)
    weights = Constant(
        "winograd", "float", (POINTS, channels, filters), _pack, (conv, channels, filters)
    )
    no_bias = replace(products.bias(4), layout="no bias")
    arguments: Arguments = {"x": products.task.output, "bias": conv.bias(4)}
    grid, macros = (patches.count, filters // 4), {"LANES": 4, "POOLED": int(bool(patches.pooled))}
    finish = grid_launch(task, "winograd_output", arguments, macros, patches.sizes(), grid)
    return [
        patches.transform(products.task.inputs[0], 1, channels, POINTS * channels, channels),
        replace(multiply, reads={**multiply.reads, "weights": weights, "bias": no_bias}),
        finish,
    ]
