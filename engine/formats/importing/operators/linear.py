"""Convolutions and matrix products.

`scales` are the scales of quantised weights: one in all, or one for each filter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.formats.importing.operators.indexing import gather
from engine.formats.importing.operators.movement import merged_transpose, pad
from engine.formats.importing.operators.windows import AxisWindow, image_window
from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    binary,
    constant,
    floats,
    require_room,
    reshape,
    scaled,
    transpose,
)
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require


def convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    windows: Sequence[AxisWindow],
    groups: int = 1,
    scales: Array | None = None,
    transposed: bool = False,
) -> Value:
    """Apply a convolution, with the weights in the layout of `ops.Conv` or `ops.ConvTranspose`."""
    require(len(windows) <= 3, "only 1-D, 2-D and 3-D convolutions are supported")
    kind = ops.ConvTranspose if transposed else ops.Conv
    weights = floats(constant(weight, "weights"))
    biases = None if bias is None else floats(constant(bias, "weights"))
    scales = _per_filter(scales, weights.shape[1] * groups if transposed else len(weights))
    if len(windows) == 3:
        return _convolve_volume(x, weights, biases, windows, groups, scales, transposed)
    if len(windows) == 2:
        return apply(kind(weights, biases, image_window(*windows), groups, scales=scales), x)
    window = image_window(AxisWindow(), windows[0])
    row = reshape(x, (*x.shape[:2], 1, x.shape[2]))
    y = apply(kind(weights[:, :, None], biases, window, groups, scales=scales), row)
    return reshape(y, (*y.shape[:2], y.shape[3]))


def _convolve_volume(
    x: Value,
    weight: Array,
    bias: Array | None,
    windows: Sequence[AxisWindow],
    groups: int,
    scales: Array | None,
    transposed: bool,
) -> Value:
    """Compute a 3-D convolution as a 2-D one, so that it has the same fast kernels.

    Each slice of the output is an image of the batch. Its channels are those of all the input
    slices that its window covers.
    """
    batch, channels, depth, *plane = x.shape
    require(channels % groups == 0, f"{groups} groups do not divide its {channels} channels")
    sources = _source_slices(windows[0], depth, transposed)
    count, taps = sources.shape
    slices = merged_transpose(x, (0, 2, 1, 3, 4))
    if (sources == depth).any():
        slices = pad(slices, ((0, 0), (0, 1), (0, 0), (0, 0), (0, 0)))
    covered = gather(slices, sources.ravel(), axis=1)
    if groups > 1 and taps > 1:  # A group's channels must stay together.
        grouped = reshape(covered, (batch * count, taps, groups, channels // groups, *plane))
        covered = transpose(grouped, (0, 2, 1, 3, 4, 5))
    images = reshape(covered, (batch * count, taps * channels, *plane))

    if transposed:
        by_group = weight.reshape(groups, -1, *weight.shape[1:]).transpose(0, 3, 1, 2, 4, 5)
        flat = by_group.reshape(-1, *by_group.shape[3:])
    else:
        flat = weight.transpose(0, 2, 1, 3, 4).reshape(len(weight), -1, *weight.shape[3:])
    y = convolve(images, flat, bias, windows[1:], groups, scales, transposed)
    return transpose(reshape(y, (batch, count, *y.shape[1:])), (0, 2, 1, 3, 4))


def _source_slices(window: AxisWindow, depth: int, transposed: bool) -> Array:
    """Return the input slice for each output slice and tap. `depth` stands for one of zeros."""
    require(min(window.stride, window.dilation) > 0, "its strides and dilations must be positive")
    if transposed:
        count = window.transposed_length(depth) - window.before - window.after
    else:
        count = (depth + window.before + window.after - window.reach) // window.stride + 1
    require(count > 0, "its output would be empty")
    require_room(count * window.size)
    outputs = np.arange(count)[:, None]
    offsets = np.arange(window.size) * window.dilation - window.before
    sources = outputs * window.stride + offsets
    is_real = np.ones(sources.shape, bool)
    if transposed:
        sources, remainder = np.divmod(outputs - offsets, window.stride)
        is_real = remainder == 0
    return np.where(is_real & (sources >= 0) & (sources < depth), sources, depth)


def matmul(a: Value, b: Value, scales: Array | None = None) -> Value:
    """Multiply as `numpy.matmul` does. A product with one constant matrix is a dense layer."""
    require(a.ndim and b.ndim, "it cannot multiply scalars")
    if b.ndim == 1:
        y = matmul(a, reshape(b, (*b.shape, 1)))
        return reshape(y, y.shape[:-1])
    if isinstance(b, np.ndarray) and b.size == b.shape[-2] * b.shape[-1]:
        weight = floats(b.reshape(b.shape[-2:]).T)
        y = apply(ops.Dense(weight, None, scales=_per_filter(scales, len(weight))), a)
        return reshape(y, (1,) * (b.ndim - max(a.ndim, 2)) + y.shape)
    if a.ndim == 1:
        y = apply(ops.MatMul(), reshape(a, (1, *a.shape)), b)
        return reshape(y, (*y.shape[:-2], y.shape[-1]))
    return apply(ops.MatMul(), a, b)


def gemm(
    a: Value, b: Value, addend: Value | None, alpha: float = 1.0, scales: Array | None = None
) -> Value:
    """Compute alpha x a x b + addend, as one dense layer where `b` and `addend` allow it."""
    if isinstance(b, Symbol):
        y = scaled(matmul(a, b), alpha)
    else:
        weight = floats(b.T) if alpha == 1 else floats(b.T) * np.float32(alpha)
        bias = _as_bias(addend, len(weight))
        scales = _per_filter(scales, len(weight))
        if scales is not None:
            scales = scales * np.float32(alpha)
        y = apply(ops.Dense(weight, bias, scales=scales), a)
        if bias is not None:
            return y
    return y if addend is None else binary("add", y, addend)


def last_axes_swapped(rank: int) -> list[int]:
    """Return the order of axes that transposes matrices. It leaves a vector as it is."""
    return [*range(rank - 2), rank - 1, rank - 2] if rank > 1 else list(range(rank))


def transposed_matrices(x: Value) -> Value:
    return transpose(x, last_axes_swapped(x.ndim))


def with_dynamic_quantisation(y: Value, per_item: bool = False) -> Value:
    """Make the product that computes `y` quantise its input at run time.

    The whole input has one range, or with `per_item`, each image or row has its own.
    """
    assert isinstance(y, Symbol) and y.op
    (x,) = y.inputs
    if not isinstance(y.op, ops.Weighted):  # The product's result was reshaped.
        return replace(y, inputs=(with_dynamic_quantisation(x, per_item),))
    items = 1 if per_item else math.prod(x.shape[: y.op.channel_axis(x.ndim)])
    return replace(y, op=replace(y.op, dynamic=items))


def _per_filter(scales: Array | None, filters: int) -> Array | None:
    if scales is None or scales.size not in (1, filters):
        return None
    return floats(np.broadcast_to(scales.ravel(), filters).copy())


def _as_bias(addend: Value | None, units: int) -> Array | None:
    """Return an addend as one number for each unit, if it is constant and has such a shape."""
    if isinstance(addend, np.ndarray) and (addend.size == 1 or addend.shape[-1] == addend.size):
        return floats(np.broadcast_to(addend.ravel(), units).copy())
    return None
