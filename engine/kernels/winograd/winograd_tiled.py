"""Winograd's method for GPUs, in three launches.

The first transforms each patch of the input into 36 points. The second computes the 36 matrix
products with a portable convolution kernel, and the third transforms those into the output.
Everything between the transforms is fp32 at any precision, since halves would lose too much.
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

_LANES = 4
_WEIGHT_TRANSFORM = np.array(
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.float32
)
"""The transform of three taps into six points. The input's transform has its usual fractions."""


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    if not patches or task.target.cpu:
        return
    products = _products(patches)
    input_bytes = task.inputs[0].nbytes + products.task.inputs[0].nbytes
    output_bytes = products.task.output.nbytes + task.output.nbytes
    # The model takes both transforms to be limited by memory alone.
    transforms_us = sum(predicted_us(task, 0, moved_bytes=n) for n in (input_bytes, output_bytes))
    tiles_with_cycles: list[tuple[conv_tiled.Tile | conv_direct.Tile, float]] = [
        *((tile, conv_tiled.cycles(products, tile)) for tile in conv_tiled.TILES),
        *((tile, conv_direct.cycles(products, tile)) for tile in conv_direct.tiles(task.target)),
    ]
    for tile, cycles in tiles_with_cycles:
        us = transforms_us + predicted_us(products.task, cycles)
        yield Candidate("winograd", _launches, task, us, tile._asdict(), patches.flops_fraction)


def _products(patches: Patches) -> Convolution:
    """Return the 36 products as one grouped pointwise convolution, with placeholder weights."""
    conv = patches.conv
    channels = round_up(conv.channels, _LANES)
    filters = round_up(conv.filters, _LANES)

    def scratch(name: str, channels_per_point: int) -> Tensor:
        shape = 1, POINTS * channels_per_point, 1, patches.count
        return Tensor.vectors(name, "float", shape, 1, _LANES).as_scratch()

    weight = np.broadcast_to(np.float32(0), (POINTS * filters, channels, 1, 1))
    op = Conv(weight, None, Window((1, 1)), POINTS)
    target = replace(conv.task.target, storage="float", tensor_cores=False)
    task = Task(target, op, (scratch("points", channels),), scratch("products", filters))
    return Convolution(task, op, op.window, patches.count, POINTS, channels, filters, planar=False)


def _transformed_weights(conv: Convolution, channels: int, filters: int) -> Array:
    taps = padded(conv.weight()[0], (filters, channels, 3, 3)).reshape(filters, channels, 9)
    points = np.kron(_WEIGHT_TRANSFORM, _WEIGHT_TRANSFORM) @ taps.T.reshape(9, -1)
    return points.reshape(POINTS, channels, filters)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    patches = Patches.of(task)
    assert patches
    conv = patches.conv
    products = _products(patches)
    channels = products.channels
    filters = products.filters

    transform_input = patches.input_transform(
        products.task.inputs[0],
        tile_patches=1,
        block_channels=channels,
        tile_size=POINTS * channels,
        point_size=channels,
    )

    family = conv_tiled if "rows" in knobs else conv_direct
    (multiply,) = family.launches(products.task, **knobs)
    shape = POINTS, channels, filters
    weights = Constant("winograd", "float", shape, _transformed_weights, (conv, channels, filters))
    no_bias = replace(products.bias(_LANES), layout="no bias")
    multiply = replace(multiply, reads={**multiply.reads, "weights": weights, "bias": no_bias})

    arguments: Arguments = {"x": products.task.output, "bias": conv.bias(_LANES)}
    macros = {"LANES": _LANES, "POOLED": int(bool(patches.pooled))}
    grid = patches.count, filters // _LANES
    transform_output = grid_launch(
        task, "winograd_output", arguments, macros, patches.sizes(), grid
    )
    return [transform_input, multiply, transform_output]
