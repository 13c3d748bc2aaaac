"""Normalisations."""

import math

import numpy as np

from engine.formats.importing.values import Symbol, Value, apply, binary, reshape, unary
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops.base import require

_TINY = float(np.finfo(np.float32).tiny)


def _epsilon(n: Layer) -> float:
    return n.number("epsilon", 1e-5)


def _affine(x: Value, scale: Value, shift: Value | None) -> Value:
    y = binary("mul", x, scale)
    return y if shift is None else binary("add", y, shift)


def _by_channel(value: Value, x: Value) -> Value:
    """`value` lined up with the axes of `x` from the second on."""
    return reshape(value, value.shape + (1,) * (x.ndim - 1 - value.ndim))


def _batch_norm(n: Layer) -> Value:
    x, *learned = n.all()
    if n.integer("training_mode", 0) or any(n.node.output[1:]):  # Uses the batch's statistics.
        return _standardised(n, (0, *range(2, x.ndim)))
    if x.ndim > 1 and not any(isinstance(v, Symbol) or v.ndim > 1 for v in learned):
        gamma, beta, mean, variance = (n.weights(index) for index in range(1, 5))
        return apply(ops.BatchNorm(gamma, beta, mean, variance, _epsilon(n)), x)
    scale, shift, centre, spread = (_by_channel(value, x) for value in learned)
    factor = binary("div", scale, unary("sqrt", binary("add", spread, _epsilon(n))))
    return _affine(binary("sub", x, centre), factor, shift)


def _standardised(n: Layer, axes: tuple[int, ...]) -> Value:
    y = apply(ops.Normalize(axes, _epsilon(n)), n.x)
    return _affine(y, _by_channel(n[1], y), _by_channel(n[2], y))


def _group_norm(n: Layer) -> Value:
    shape, groups = n.x.shape, n.integer("num_groups", 1)
    y = reshape(n.x, (shape[0], groups, math.prod(shape[1:]) // groups))
    y = apply(ops.Normalize((2,), _epsilon(n)), y)
    if n.opset >= 21:  # Before, there was one scale and shift for each group.
        y = reshape(y, shape)
    return reshape(_affine(y, _by_channel(n[1], y), _by_channel(n[2], y)), shape)


def _layer_norm(n: Layer) -> list[Value]:
    x, axes = n.x, tuple(range(n.axis(-1), n.x.ndim))
    y = _affine(apply(ops.Normalize(axes, _epsilon(n)), x), n[1], n.optional(2))
    mean = apply(ops.Reduce("mean", axes), x)
    return [y, mean, unary("reciprocal", _rms(binary("sub", x, mean), axes, _epsilon(n)))]


def _rms(x: Value, axes: tuple[int, ...], epsilon: float) -> Value:
    energy = apply(ops.Reduce("mean", axes), binary("mul", x, x))
    return unary("sqrt", binary("add", energy, epsilon))


def _rms_norm(n: Layer) -> Value:
    axes = tuple(range(n.axis(-1), n.x.ndim))
    return binary("mul", binary("div", n.x, _rms(n.x, axes, _epsilon(n))), n[1])


def _lp_norm(n: Layer) -> Value:
    x, p, total = n.x, n.integer("p", 2), ops.Reduce("sum", (n.axis(-1),))
    require(p in (1, 2), "p must be 1 or 2")
    norm = apply(total, unary("abs", x) if p == 1 else binary("mul", x, x))
    return binary("div", x, binary("max", norm if p == 1 else unary("sqrt", norm), _TINY))


def _lrn(n: Layer) -> Value:
    settings = n.number("alpha", 1e-4), n.number("beta", 0.75), n.number("bias", 1.0)
    return apply(ops.LRN(n.integer("size", 0), *settings), n.x)


IMPORTERS: dict[str, Importer] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": lambda n: _standardised(n, tuple(range(2, n.x.ndim))),
    "LRN": _lrn,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "RMSNormalization": _rms_norm,
}
