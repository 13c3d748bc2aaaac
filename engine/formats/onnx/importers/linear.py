"""Importers of convolutions and matrix products."""

from dataclasses import replace

import numpy as np

from engine.formats.importing.operators.einsum import einsum
from engine.formats.importing.operators.linear import convolve, gemm, matmul, transposed_matrices
from engine.formats.importing.values import Value, positive_axis, scaled, transpose
from engine.formats.onnx.importers.windows import padding_of, windows_of
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph.ops.base import require

_LONGEST_CUMULATIVE_SUM = 2048


def _conv(layer: OnnxLayer) -> Value:
    windows = windows_of(layer, layer[1].shape[2:], padding_of(layer))
    groups = layer.integer("group", 1)
    return convolve(layer.x, layer[1], layer.optional(2), windows, groups, layer.weight_scales)


def _conv_transpose(layer: OnnxLayer) -> Value:
    padding = padding_of(layer)
    written = windows_of(
        layer, layer[1].shape[2:], "explicit" if padding == "explicit" else "valid"
    )
    extras = layer.integers("output_padding") or [0] * len(written)
    sizes = layer.integers("output_shape")[-len(written) :]
    windows = []
    for axis, (window, extra) in enumerate(zip(written, extras, strict=True)):
        length = layer.x.shape[2 + axis]
        full = window.transposed_length(length) + extra
        if sizes or padding.startswith("same"):
            # For "same", ONNX Runtime only cuts, even if that leaves less than stride x length.
            size = sizes[axis] if sizes else min(length * window.stride, full)
            before = window.padded(max(full - size, 0), padding == "same_upper").before
            windows.append(window.cut_to(length, size, before))
        else:
            windows.append(replace(window, after=window.after - extra))
    groups = layer.integer("group", 1)
    bias = layer.optional(2)
    return convolve(layer.x, layer[1], bias, windows, groups, layer.weight_scales, transposed=True)


def _gemm(layer: OnnxLayer) -> Value:
    a = transposed_matrices(layer[0]) if layer.flag("transA") else layer[0]
    b = transposed_matrices(layer[1]) if layer.flag("transB") else layer[1]
    beta = layer.number("beta", 1)
    addend = layer.optional(2)
    addend = None if addend is None or beta == 0 else scaled(addend, beta)
    return gemm(a, b, addend, layer.number("alpha", 1), layer.weight_scales)


def _cumulative_sum(layer: OnnxLayer) -> Value:
    """Compute it as a product with a triangular matrix of ones."""
    x = layer.x
    axis = positive_axis(int(layer.scalar_input(1, "axis")), x.ndim)
    length = x.shape[axis]
    require(length <= _LONGEST_CUMULATIVE_SUM, f"its axis is over {_LONGEST_CUMULATIVE_SUM:,} long")
    ones = np.triu(np.ones((length, length), np.float32), layer.integer("exclusive", 0))
    order = [*(other for other in range(x.ndim) if other != axis), axis]
    sums = matmul(transpose(x, order), ones.T.copy() if layer.flag("reverse") else ones)
    return transpose(sums, np.argsort(order).tolist())


IMPORTERS: dict[str, Importer] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "CumSum": _cumulative_sum,
    "Einsum": lambda layer: einsum(layer.attributes["equation"].decode(), *layer.all()),
    "Gemm": _gemm,
    "MatMul": lambda layer: matmul(layer[0], layer[1], layer.weight_scales),
}
