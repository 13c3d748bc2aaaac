"""Importers of normalisations."""

import numpy as np

from engine.formats.importing.operators.elementwise import square
from engine.formats.importing.operators.reductions import (
    affine,
    batch_norm,
    normalised_groups,
    per_channel,
    reduce_axes,
)
from engine.formats.importing.values import Value, apply, binary, reshape, unary
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph import ops
from engine.graph.ops.base import require

_TINY = float(np.finfo(np.float32).tiny)


def _epsilon(layer: OnnxLayer) -> float:
    return layer.number("epsilon", 1e-5)


def _scaled_and_shifted(layer: OnnxLayer, x: Value) -> Value:
    return affine(x, per_channel(layer[1], x), per_channel(layer[2], x))


def _standardised(layer: OnnxLayer, axes: tuple[int, ...]) -> Value:
    return _scaled_and_shifted(layer, apply(ops.Normalize(axes, _epsilon(layer)), layer.x))


def _batch_norm(layer: OnnxLayer) -> Value:
    x, *parameters = layer.all()
    if layer.flag("training_mode") or any(layer.node.output[1:]):
        return _standardised(layer, (0, *range(2, x.ndim)))  # It uses the batch's own statistics.
    return batch_norm(x, parameters, _epsilon(layer))


def _group_norm(layer: OnnxLayer) -> Value:
    y = normalised_groups(layer.x, layer.integer("num_groups", 1), _epsilon(layer))
    if layer.opset >= 21:  # Earlier opsets have a scale and a shift for each group, not channel.
        y = reshape(y, layer.x.shape)
    return reshape(_scaled_and_shifted(layer, y), layer.x.shape)


def _layer_norm(layer: OnnxLayer) -> list[Value]:
    """Return the result, the mean, and the reciprocal of the standard deviation."""
    x = layer.x
    axes = tuple(range(layer.axis(-1), x.ndim))
    y = affine(apply(ops.Normalize(axes, _epsilon(layer)), x), layer[1], layer.optional(2))
    mean = reduce_axes("mean", x, axes)
    deviation = _root_mean_square(binary("sub", x, mean), axes, _epsilon(layer))
    return [y, mean, unary("reciprocal", deviation)]


def _root_mean_square(x: Value, axes: tuple[int, ...], epsilon: float) -> Value:
    return unary("sqrt", binary("add", reduce_axes("mean", square(x), axes), epsilon))


def _rms_norm(layer: OnnxLayer) -> Value:
    axes = tuple(range(layer.axis(-1), layer.x.ndim))
    normalised = binary("div", layer.x, _root_mean_square(layer.x, axes, _epsilon(layer)))
    return binary("mul", normalised, layer[1])


def _lp_norm(layer: OnnxLayer) -> Value:
    p = layer.integer("p", 2)
    require(p in (1, 2), "p must be 1 or 2")
    norm = reduce_axes(f"l{p}", layer.x, (layer.axis(-1),))
    return binary("div", layer.x, binary("max", norm, _TINY))


def _lrn(layer: OnnxLayer) -> Value:
    settings = layer.number("alpha", 1e-4), layer.number("beta", 0.75), layer.number("bias", 1.0)
    return apply(ops.LRN(layer.integer("size", 0), *settings), layer.x)


IMPORTERS: dict[str, Importer] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": lambda layer: _standardised(layer, tuple(range(2, layer.x.ndim))),
    "LRN": _lrn,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "RMSNormalization": _rms_norm,
}
