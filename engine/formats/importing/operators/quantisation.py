"""Fake quantisation, which rounds a float tensor to evenly spaced levels."""

import numpy as np

from engine.formats.importing.values import Value, apply, binary, unary
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

MOST_LEVELS = 2**24
TINY_SCALE = 1e-30
"""The scale that stands in for that of an empty range."""

_FLOAT16_ERROR = 2.0**-11


def is_zero_point(zero: Array, levels: int) -> Array:
    """Return where `zero` is an integer, but for the error of a range that is stored in float16."""
    return np.abs(zero - np.rint(zero)) < min(levels, 256) * _FLOAT16_ERROR


def fake_quantise(x: Value, low: Array, high: Array, levels: int) -> Value:
    """Round to `levels` values from `low` to `high`, which broadcast against `x`.

    If zero is one of those values, this is a `Quantize` layer, after which integers can be used.
    """
    low, high = np.broadcast_arrays(low.astype(np.float64), high.astype(np.float64))
    require(1 < levels <= MOST_LEVELS and (high >= low).all(), "its range is empty")
    scale = np.where(high > low, (high - low) / (levels - 1), TINY_SCALE)
    zero = -low / scale
    has_zero_point = is_zero_point(zero, levels) & (zero > -0.5) & (zero < levels)
    varying = [axis - low.ndim for axis, length in enumerate(low.shape) if length > 1]
    if not has_zero_point.all() or len(varying) > 1:
        level = unary("clip", binary("div", binary("sub", x, low), scale), 0.0, levels - 1.0)
        return binary("add", binary("mul", unary("round", level), scale), low)
    scales = scale.astype(np.float32).ravel()
    zeros = np.rint(zero).astype(np.int64).ravel()
    if np.ptp(scales) == np.ptp(zeros) == 0:
        scales = scales[:1]
        zeros = zeros[:1]
    axis = x.ndim + varying[0] if varying else 1
    return apply(ops.Quantize(scales, zeros, 0, levels - 1, axis), x)
