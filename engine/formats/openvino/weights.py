"""Importers of OpenVINO's convolutions, matrix products and attention."""

from dataclasses import replace

import numpy as np

from engine.formats.importing.operators.einsum import einsum
from engine.formats.importing.operators.linear import convolve, last_axes_swapped, matmul
from engine.formats.importing.operators.movement import merged_transpose
from engine.formats.importing.values import Symbol, Value, apply, binary
from engine.formats.openvino.layer import Importer, IrLayer
from engine.formats.openvino.windows import padding_of, windows_of
from engine.graph import ops
from engine.graph.graph import check_shape
from engine.graph.ops import Array

_MASKED = 1e30
"""What attention subtracts from a score that a computed mask hides."""


def _grouped_weights(layer: IrLayer) -> tuple[Array, int]:
    """Return a convolution's weights and groups. A grouped one's weights have an axis for those."""
    weight = layer.constant(1, "weights")
    if weight.ndim > layer.x.ndim:
        return weight.reshape(-1, *weight.shape[2:]), len(weight)
    return weight, 1


def _convolution(layer: IrLayer) -> Value:
    weight, groups = _grouped_weights(layer)
    windows = windows_of(layer, weight.shape[2:], padding_of(layer))
    return convolve(layer.x, weight, None, windows, groups, layer.weight_scales)


def _transposed_convolution(layer: IrLayer) -> Value:
    weight, groups = _grouped_weights(layer)
    padding = padding_of(layer)
    # Without an output shape to meet, "same" cuts nothing.
    written = windows_of(layer, weight.shape[2:], "explicit" if padding == "explicit" else "valid")
    extras = layer.integers("output_padding") or [0] * len(written)
    sizes = [] if layer.optional(2) is None else layer.integer_input(2, "output's shape")
    windows = []
    for axis, (window, extra) in enumerate(zip(written, extras, strict=True)):
        length = layer.x.shape[2 + axis]
        if not sizes:
            windows.append(replace(window, after=window.after - extra))
            continue
        if padding.startswith("same"):  # An odd cell is cut from the other end than in ONNX.
            surplus = max(window.transposed_length(length) + extra - sizes[axis], 0)
            window = window.padded(surplus, upper=padding == "same_lower")
        windows.append(window.cut_to(length, sizes[axis], window.before))
    return convolve(layer.x, weight, None, windows, groups, layer.weight_scales, transposed=True)


def swap_last_axes(x: Value) -> Value:
    return merged_transpose(x, last_axes_swapped(x.ndim))


def _matmul(layer: IrLayer) -> Value:
    a = swap_last_axes(layer[0]) if layer.flag("transpose_a") else layer[0]
    b = swap_last_axes(layer[1]) if layer.flag("transpose_b") else layer[1]
    return matmul(a, b, layer.weight_scales)


def _attention(layer: IrLayer) -> Value:
    queries, keys, values = (layer[index] for index in range(3))
    scale = queries.shape[-1] ** -0.5 if layer.optional(4) is None else layer[4]
    scores = binary("mul", matmul(queries, swap_last_axes(keys)), scale)
    bias = _attention_bias(layer, scores)
    if bias is not None:
        scores = binary("add", scores, bias)
    return matmul(apply(ops.Softmax((scores.ndim - 1,)), scores), values)


def _attention_bias(layer: IrLayer, scores: Value) -> Value | None:
    """Return what the mask adds to the scores. A boolean mask is true where a score counts."""
    mask = layer.optional(3)
    if layer.flag("causal"):
        check_shape(scores.shape, "its scores")
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    elif mask is None or not mask.ndim:
        return None
    elif layer.input_types[3].kind != "b":
        return mask
    if isinstance(mask, Symbol):
        return binary("mul", binary("sub", mask, 1), _MASKED)
    return np.where(mask, np.float32(0), np.float32(-np.inf))


IMPORTERS: dict[str, Importer] = {
    "Convolution": _convolution,
    "ConvolutionBackpropData": _transposed_convolution,
    "Einsum": lambda layer: einsum(layer.attributes["equation"], *layer.all()),
    "GroupConvolution": _convolution,
    "GroupConvolutionBackpropData": _transposed_convolution,
    "MatMul": _matmul,
    "ScaledDotProductAttention": _attention,
}
