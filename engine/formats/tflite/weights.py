"""Importers of TFLite's convolutions and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.formats.importing.operators.einsum import einsum
from engine.formats.importing.operators.linear import (
    convolve,
    gemm,
    last_axes_swapped,
    matmul,
    transposed_matrices,
    with_dynamic_quantisation,
)
from engine.formats.importing.operators.movement import merged_transpose
from engine.formats.importing.operators.windows import Padding, axis_windows
from engine.formats.importing.values import QuantisedWeights, Symbol, Value, constant, reshape
from engine.formats.tflite.layer import Importer, TfliteLayer
from engine.formats.tflite.layout import to_nchw, to_nhwc
from engine.formats.tflite.options import MEDIAPIPE_TRANSPOSED
from engine.formats.tflite.windows import has_same_padding, strides_of, windows_of
from engine.graph import ops
from engine.graph.ops.base import require

_MEDIAPIPE_SAME = 1
"""MediaPipe's options hold the C enumeration of paddings, which differs from the schema's."""


def _weights(layer: TfliteLayer, filter_axis: int, data: int = 0) -> Value:
    """Return input 1 as LiteRT's kernels read it. `data` is the index of the other factor."""
    x = layer.tensor(data)
    weights = layer.tensor(1)
    if weights.scale.size > 1:
        is_per_filter = weights.axis == filter_axis % len(weights.shape)
        require(is_per_filter, f"its weights have scales along axis {weights.axis}, not by filter")
    require(not weights.holds_integers or x.holds_integers, "its integer weights have no scale")
    is_hybrid = x.dtype == "float32" and weights.is_quantised and weights.is_constant
    if is_hybrid and (weights.dtype == "uint8" or weights.zero.any()):
        # Old converters typed such weights uint8. They are always signed, with no zero point.
        layer.inputs.ignore(1)
        dtype = "int8" if weights.dtype == "uint8" else weights.dtype
        signed = replace(weights, dtype=dtype, zero=np.zeros_like(weights.zero)).value()
        return signed.values if isinstance(signed, QuantisedWeights) else signed
    return layer[1]


def _bias(layer: TfliteLayer, index: int, data: int = 0) -> Value | None:
    """Return a bias's real values. Integers have the scale of the sum, whatever the file states."""
    bias = layer.optional(index)
    x = layer.tensor(data)
    if bias is None or not layer.tensor(index).holds_integers or not x.is_quantised:
        return bias
    scale = x.scale * layer.tensor(1).scale
    stated = layer.tensor(index).scale
    if stated.size == scale.size and np.allclose(stated, scale, rtol=1e-4, atol=0):
        scale = stated
    return constant(bias, "bias").astype(np.float32) * scale


def _as_hybrid(layer: TfliteLayer, y: Value) -> Value:
    """Return a layer's result as LiteRT's hybrid kernels compute it.

    If 8-bit weights meet a float input, LiteRT quantises each image or row at run time.
    """
    has_small_weights = layer.tensor(1).dtype in ("int8", "uint8", "int4")
    is_hybrid = layer.tensor(0).dtype == "float32" and has_small_weights
    if is_hybrid and isinstance(y, Symbol) and layer.weight_scales is not None:
        return with_dynamic_quantisation(y, per_item=True)
    return y


def _convolve(layer: TfliteLayer, order: tuple[int, ...]) -> Value:
    """Return an NCHW result. `order` transposes the weights to the graph's layout."""
    x = to_nchw(layer.x)
    weight = constant(_weights(layer, order[0]), "weights").transpose(order)
    dilations = [layer.option("dilation_h_factor", 1), layer.option("dilation_w_factor", 1)]
    windows = windows_of(layer, x, weight.shape[2:], dilations)
    groups = x.shape[1] // weight.shape[1]
    return convolve(x, weight, _bias(layer, 2), windows, groups, layer.weight_scales)


def _conv(layer: TfliteLayer) -> Value:
    return to_nhwc(_as_hybrid(layer, _convolve(layer, (0, 3, 1, 2))))


def _conv_3d(layer: TfliteLayer) -> Value:
    x = merged_transpose(layer.x, (0, 4, 1, 2, 3))
    weight = layer.constant(1, "weights").transpose(4, 3, 0, 1, 2)
    strides = [layer.option(f"stride_{axis}") for axis in "dhw"]
    dilations = [layer.option(f"dilation_{axis}_factor", 1) for axis in "dhw"]
    padding: Padding = "same_upper" if has_same_padding(layer) else "valid"
    windows = axis_windows(x.shape, weight.shape[2:], strides, dilations, padding=padding)
    return merged_transpose(convolve(x, weight, layer.optional(2), windows), (0, 2, 3, 4, 1))


def _depthwise_conv(layer: TfliteLayer) -> Value:
    """Import a DEPTHWISE_CONV_2D.

    It is never hybrid, since XNNPACK, LiteRT's default, multiplies such weights in floats.
    """
    return to_nhwc(_convolve(layer, (3, 0, 1, 2)))


def _transposed(
    layer: TfliteLayer, data: int, bias: Value | None, size: Sequence[int], is_same: bool
) -> Value:
    """Apply a transposed convolution to input `data`, and cut its result to `size`."""
    x = to_nchw(layer[data])
    weight = constant(_weights(layer, 0, data), "weights").transpose(3, 0, 1, 2)
    uncut = axis_windows(x.shape, weight.shape[2:], strides_of(layer))
    windows = []
    for window, length, wanted in zip(uncut, x.shape[2:], size, strict=True):
        surplus = max(window.transposed_length(length) - wanted, 0)
        windows.append(window.cut_to(length, wanted, surplus // 2 if is_same else 0))
    return to_nhwc(convolve(x, weight, bias, windows, 1, layer.weight_scales, transposed=True))


def _transpose_conv(layer: TfliteLayer) -> Value:
    size = layer.integer_input(0, "output's shape")[1:3]
    return _transposed(layer, 2, _bias(layer, 3, data=2), size, has_same_padding(layer))


def _mediapipe_transposed(layer: TfliteLayer) -> Value:
    is_same = layer.attributes["padding"] == _MEDIAPIPE_SAME
    size = []
    axes = zip(layer.x.shape[1:3], strides_of(layer), layer[1].shape[1:3], strict=True)
    for length, stride, kernel in axes:
        cut = max(0, kernel - (length - 1) % stride - 1) if is_same else 0
        size.append((length - 1) * stride + kernel - cut)
    return _transposed(layer, 0, layer[2], size, is_same)


def _fully_connected(layer: TfliteLayer) -> Value:
    require(not layer.option("weights_format"), "its weights are shuffled for Arm's kernels")
    weight = _weights(layer, 0)
    units, depth = weight.shape
    rows = reshape(layer.x, (math.prod(layer.x.shape) // depth, depth))
    y = gemm(rows, transposed_matrices(weight), _bias(layer, 2), scales=layer.weight_scales)
    y = _as_hybrid(layer, y)
    return reshape(y, (*layer.x.shape[:-1], units)) if layer.option("keep_num_dims") else y


def _batch_matmul(layer: TfliteLayer) -> Value:
    a = layer[0]
    b = _weights(layer, -2 if layer.option("adj_y") else -1)
    if layer.option("adj_x"):
        a = merged_transpose(a, last_axes_swapped(a.ndim))
    if layer.option("adj_y"):
        b = merged_transpose(b, last_axes_swapped(b.ndim))
    if isinstance(b, Symbol) and a.ndim == b.ndim and a.shape[:-2] != b.shape[:-2]:
        return _as_one_product(a, b)
    y = matmul(a, b, layer.weight_scales)
    is_one_matrix = isinstance(b, np.ndarray) and b.size == math.prod(b.shape[-2:])
    return _as_hybrid(layer, y) if is_one_matrix else y


def _as_one_product(a: Value, b: Value) -> Value:
    """Multiply two tensors with as few batch axes as possible.

    A converter may write a product of two matrices as many broadcast products of vectors.
    """
    leading = "abcdef"[: a.ndim - 2]
    left, a_squeezed = _without_single_axes(a, leading + "mk")
    right, b_squeezed = _without_single_axes(b, leading + "kn")
    result = "".join(letter for letter in leading + "mn" if letter in left + right)
    y = einsum(f"{left},{right}->{result}", a_squeezed, b_squeezed)
    return reshape(y, ops.MatMul().shape(a.shape, b.shape))


def _without_single_axes(x: Value, letters: str) -> tuple[str, Value]:
    """Remove the axes of length 1 and their letters, but keep the axis "k" that is summed."""
    kept = {
        letter: size
        for letter, size in zip(letters, x.shape, strict=True)
        if size > 1 or letter == "k"
    }
    return "".join(kept), reshape(x, list(kept.values()))


IMPORTERS: dict[str, Importer] = {
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _conv,
    "CONV_3D": _conv_3d,
    "DEPTHWISE_CONV_2D": _depthwise_conv,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
    MEDIAPIPE_TRANSPOSED: _mediapipe_transposed,
}
