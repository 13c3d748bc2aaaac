"""Convolutions and matrix products."""

from dataclasses import replace

import numpy as np

from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    binary,
    floats,
    reshape,
    scaled,
    transpose,
)
from engine.formats.onnx.importers.windows import Sweep, auto_pad, sweeps, window, written_sweeps
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_LONGEST_SUM = 2048


def _convolve(n: Layer, kind: type[ops.Conv | ops.ConvTranspose], axes: list[Sweep]) -> Value:
    require(len(axes) <= 2, "only 1-D and 2-D convolutions are supported")
    weight, groups = n.weights(1), n.integer("group", 1)
    bias = None if n.optional(2) is None else n.weights(2)
    steps = n.filter_steps(len(weight) if kind is ops.Conv else weight.shape[1] * groups)
    if len(axes) == 2:
        return apply(kind(weight, bias, window(*axes), groups, scales=steps), n.x)
    row = reshape(n.x, (*n.x.shape[:2], 1, n.x.shape[2]))
    y = apply(kind(weight[:, :, None], bias, window(Sweep(), *axes), groups, scales=steps), row)
    return reshape(y, (*y.shape[:2], y.shape[3]))


def _conv_transpose(n: Layer) -> Value:
    axes, mode, lengths = written_sweeps(n, n[1].shape[2:]), auto_pad(n), n.x.shape[2:]
    extras = n.integers("output_padding") or [0] * len(axes)
    wanted = n.integers("output_shape")[-len(axes) :]
    if not wanted and mode.startswith("SAME"):
        # ONNX Runtime only cuts here, even if that leaves less than the stride times the length.
        wanted = [
            (length - 1) * sweep.stride + min(sweep.stride, sweep.reach + extra)
            for length, sweep, extra in zip(lengths, axes, extras, strict=True)
        ]
    for index, (sweep, length, extra) in enumerate(zip(axes, lengths, extras, strict=True)):
        if wanted:
            cut = (length - 1) * sweep.stride + sweep.reach + extra - wanted[index]
            sweep = sweep.padded(max(cut, 0), mode == "SAME_UPPER")
            extra -= min(cut, 0)
        axes[index] = replace(sweep, after=sweep.after - extra)
    return _convolve(n, ops.ConvTranspose, axes)


def product(a: Value, b: Value, steps: Array | None = None) -> Value:
    """As `numpy.matmul`."""
    require(a.ndim and b.ndim, "it cannot multiply scalars")
    if b.ndim == 1:
        y = product(a, reshape(b, (*b.shape, 1)))
        return reshape(y, y.shape[:-1])
    if isinstance(b, np.ndarray) and b.size == b.shape[-2] * b.shape[-1]:
        y = apply(ops.Dense(floats(b.reshape(b.shape[-2:]).T), None, scales=steps), a)
        return reshape(y, (1,) * (b.ndim - max(a.ndim, 2)) + y.shape)
    if a.ndim == 1:
        y = apply(ops.MatMul(), reshape(a, (1, *a.shape)), b)
        return reshape(y, (*y.shape[:-2], y.shape[-1]))
    return apply(ops.MatMul(), a, b)


def _gemm(n: Layer) -> Value:
    a, b = (
        _flipped(value) if n.integer(flag, 0) and value.ndim > 1 else value
        for value, flag in ((n[0], "transA"), (n[1], "transB"))
    )
    alpha, beta, c = n.number("alpha", 1), n.number("beta", 1), n.optional(2)
    c = None if c is None or beta == 0 else scaled(c, beta)
    if isinstance(b, Symbol):
        y = scaled(product(a, b), alpha)
    else:
        weight = floats(b.T) if alpha == 1 else floats(b.T) * np.float32(alpha)
        bias, steps = _bias(c, len(weight)), n.filter_steps(len(weight))
        steps = None if steps is None else steps * np.float32(alpha)
        y, c = apply(ops.Dense(weight, bias, scales=steps), a), c if bias is None else None
    return y if c is None else binary("add", y, c)


def _flipped(x: Value) -> Value:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _bias(c: Value | None, units: int) -> Array | None:
    """The term as one number for each unit, if it is that."""
    if isinstance(c, np.ndarray) and (c.size == 1 or c.shape[-1] == c.size):
        return floats(np.broadcast_to(c.ravel(), units).copy())
    return None


def _cumulative_sum(n: Layer) -> Value:
    """A product with a triangle of ones."""
    axis = range(n.x.ndim)[int(n.constant(1, "axis").item())]
    require((length := n.x.shape[axis]) <= _LONGEST_SUM, f"its axis is over {_LONGEST_SUM:,} long")
    ones = np.triu(np.ones((length, length), np.float32), n.integer("exclusive", 0))
    order = [*(other for other in range(n.x.ndim) if other != axis), axis]
    sums = product(transpose(n.x, tuple(order)), ones.T.copy() if n.integer("reverse", 0) else ones)
    return transpose(sums, tuple(np.argsort(order).tolist()))


IMPORTERS: dict[str, Importer] = {
    "CumSum": _cumulative_sum,
    "Conv": lambda n: _convolve(n, ops.Conv, sweeps(n, n[1].shape[2:])),
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "MatMul": lambda n: product(
        n[0], n[1], n.filter_steps(n[1].shape[-1]) if n[1].ndim > 1 else None
    ),
}
