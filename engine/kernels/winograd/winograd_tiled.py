"""Winograd's method for GPUs, in three launches.

The first transforms each patch of the input into 36 points. The second computes the 36 matrix
products with one of the portable convolution kernels, and the third transforms those into the
output. Everything between the transforms is fp32 at any precision, as halves would lose too much.

A whole patch of vectors needs 144 registers. So on a GPU with fewer, each work-item of the two
transforms computes one row of a patch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Conv, Shape, Window
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import conv_direct, conv_sub_group, conv_tiled
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import LOAD_CYCLES_PER_ITEM, family_factor, load_cycles, predicted_us
from engine.kernels.epilogue import Epilogue
from engine.kernels.launch import Arguments, Candidate, Launch, grid_launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd.patches import POINTS, Patches

_LANES = 4
_WEIGHT_TRANSFORM = np.array(
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.float32
)
"""The transform of three taps into six points. The input's transform has its usual fractions."""
_INPUT_TRANSFORM = np.array([
    [24, 0, -30, 0, 6, 0], [0, 16, 16, -4, -4, 0], [0, -16, 16, 4, -4, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 96, 0, -120, 0, 24],
]) / 24  # fmt: skip
"""The matrix of `transform_input` in winograd_transforms.cl."""
_OUTPUT_TRANSFORM = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], float
)
"""The matrix of `transform_output` in winograd_transforms.cl."""

_UNTIMED_MARGIN = 1.6
"""The form by rows has never been timed, and triples a layer's programs and launches. So it is
chosen only if its predicted gain is at least this. Tuning still tries it."""

# A transform by rows loads six vectors for each weight that is not zero, and stores its results.
_INPUT_ACCESSES = 6 * np.count_nonzero(_INPUT_TRANSFORM) + POINTS
_OUTPUT_ACCESSES = 6 * np.count_nonzero(_OUTPUT_TRANSFORM) + 16


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    target = task.target
    if not patches or target.cpu or (patches.pooled and _transforms_by_rows(task)):
        return
    products = _products(patches)
    transforms_us = _transforms_us(task, patches, products)
    for family, knobs, cycles in _product_kernels(products):
        us = (transforms_us + predicted_us(products.task, cycles)) * family_factor(target, family)
        if _transforms_by_rows(task):
            us *= _UNTIMED_MARGIN
        yield Candidate("winograd", _launches, task, us, knobs, patches.flops_fraction)


def _transforms_by_rows(task: Task) -> bool:
    return task.target.architecture.has_few_registers


def _transforms_us(task: Task, patches: Patches, products: Convolution) -> float:
    """The model takes both transforms to be limited by memory or, if by rows, by their loads."""
    total_us = 0.0
    for tensors, channels, accesses in (
        ((task.inputs[0], products.task.inputs[0]), products.channels, _INPUT_ACCESSES),
        ((products.task.output, task.output), products.filters, _OUTPUT_ACCESSES),
    ):
        cycles = 0.0
        if _transforms_by_rows(task):
            loads = patches.count * channels // _LANES * accesses
            cycles = load_cycles(task.target, loads * LOAD_CYCLES_PER_ITEM / task.target.units)
        total_us += predicted_us(task, cycles, moved_bytes=sum(t.nbytes for t in tensors))
    return total_us


def _product_kernels(products: Convolution) -> Iterator[tuple[str, dict[str, int], float]]:
    """Yield the family, the knobs and the cycles of each kernel that can compute the products."""
    target = products.task.target
    for tile in conv_tiled.TILES:
        yield "tiled", tile._asdict(), conv_tiled.cycles(products, tile)
    for strip in conv_direct.TILES:
        cycles = conv_direct.cycles(products, strip)
        yield "direct", strip._asdict(), cycles
        if target.offers("image"):
            yield "image", strip._asdict() | {"image": 1}, cycles
    if target.offers(conv_sub_group.FAMILY):
        for pixels in conv_sub_group.PIXEL_COUNTS:
            knobs = {"pixels": pixels, "sub_group": 1}
            yield conv_sub_group.FAMILY, knobs, conv_sub_group.cycles(products, pixels)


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
    target = replace(conv.task.target, storage="float", tensor_cores=False, half_products=False)
    task = Task(target, op, (scratch("points", channels),), scratch("products", filters))
    return Convolution(task, op, op.window, patches.count, POINTS, channels, filters, planar=False)


def _transformed_weights(conv: Convolution, channels: int, filters: int) -> Array:
    """Return the weights as [point][channel][filter]."""
    taps = padded(conv.weight()[0], (filters, channels, 3, 3)).reshape(filters, channels, 9)
    points = np.kron(_WEIGHT_TRANSFORM, _WEIGHT_TRANSFORM) @ taps.T.reshape(9, -1)
    return points.reshape(POINTS, channels, filters)


def _weights_for_sub_groups(conv: Convolution, channels: int, filters: int, shape: Shape) -> Array:
    weights = _transformed_weights(conv, channels, filters)
    return conv_sub_group.in_pieces(weights.swapaxes(1, 2), shape)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    patches = Patches.of(task)
    assert patches
    products = _products(patches)
    return [
        _input_launch(task, patches, products),
        _product_launch(patches.conv, products, knobs),
        _output_launch(task, patches, products),
    ]


def _input_launch(task: Task, patches: Patches, products: Convolution) -> Launch:
    (points,) = products.task.inputs
    channels = products.channels
    if not _transforms_by_rows(task):
        return patches.input_transform(
            points,
            tile_patches=1,
            block_channels=channels,
            tile_size=POINTS * channels,
            point_size=channels,
        )
    transforming = Task(task.target, None, task.inputs, points, Epilogue())
    mixes = {"mixes": Constant.table("input transform", _INPUT_TRANSFORM)}
    knobs = {"LANES": _LANES, "RAGGED": int(patches.conv.channels % _LANES > 0)}
    grid = patches.count * len(_INPUT_TRANSFORM), ceil_div(channels, _LANES)
    return grid_launch(transforming, "winograd_input_rows", mixes, knobs, patches.sizes(), grid)


def _product_launch(conv: Convolution, products: Convolution, knobs: dict[str, int]) -> Launch:
    sizes = products.channels, products.filters
    arguments = {"bias": replace(products.bias(_LANES), layout="no bias")}
    if "sub_group" in knobs:
        shape = conv_sub_group.weights_shape(products)
        pack_arguments = conv, *sizes, shape
        packed = Constant("winograd", "float", shape, _weights_for_sub_groups, pack_arguments)
        return conv_sub_group.launch_of(products, knobs["pixels"], {"weights": packed, **arguments})
    packed = Constant("winograd", "float", (POINTS, *sizes), _transformed_weights, (conv, *sizes))
    arguments = {"weights": packed, **arguments}
    if "rows" in knobs:
        return conv_tiled.launch_of(products, conv_tiled.Tile(**knobs), arguments)
    strip = conv_direct.Tile(knobs["pixels"], knobs["vectors"])
    return conv_direct.launch_of(products, strip, arguments, images="image" in knobs)


def _output_launch(task: Task, patches: Patches, products: Convolution) -> Launch:
    arguments: Arguments = {"x": products.task.output, "bias": patches.conv.bias(_LANES)}
    knobs = {"LANES": _LANES, "POOLED": int(bool(patches.pooled))}
    vectors = products.filters // _LANES
    if not _transforms_by_rows(task):
        grid = patches.count, vectors
        return grid_launch(task, "winograd_output", arguments, knobs, patches.sizes(), grid)
    arguments = {**arguments, "mixes": Constant.table("output transform", _OUTPUT_TRANSFORM)}
    grid = patches.count * len(_OUTPUT_TRANSFORM), vectors
    return grid_launch(task, "winograd_output_rows", arguments, knobs, patches.sizes(), grid)
