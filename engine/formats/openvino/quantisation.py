"""The importer of FakeQuantize, which maps an input range to levels in an output range."""

import numpy as np

from engine.formats.importing.operators.quantisation import (
    MOST_LEVELS,
    TINY_SCALE,
    fake_quantise,
    is_zero_point,
)
from engine.formats.importing.source import Result
from engine.formats.importing.values import QuantisedWeights, Symbol, Value, binary, floats, unary
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph.ops import Array
from engine.graph.ops.base import require

Range = tuple[Array, Array]


def _fake_quantize(layer: IrLayer) -> Result:
    x = layer.x
    levels = layer.integer("levels")
    require(1 < levels <= MOST_LEVELS, f"it has {levels:,} levels")
    low, high, out_low, out_high = (floats(layer.constant(n, "ranges")) for n in range(1, 5))
    if not isinstance(x, Symbol):
        return _quantised_weights(x, (low, high), (out_low, out_high), levels)
    if (high <= low).any():
        return _with_unusual_range(x, (low, high), (out_low, out_high), levels)
    y = fake_quantise(x, low, high, levels)
    if np.array_equal(low, out_low) and np.array_equal(high, out_high):
        return y
    factor = (out_high - out_low) / (high - low)
    return binary("add", binary("mul", y, factor), out_low - low * factor)


def _quantised_weights(x: Array, source: Range, target: Range, levels: int) -> QuantisedWeights:
    """Compute the layer on constants, by the formula in OpenVINO's specification."""
    low, high = source
    level = np.rint((x - low) / (high - low) * (levels - 1))
    level = np.where(x > np.maximum(low, high), levels - 1, level)
    level = np.where(x <= np.minimum(low, high), 0, level)
    require(level.shape == x.shape, "its ranges are larger than its input")
    scales = (target[1].astype(np.float64) - target[0]) / (levels - 1)
    scales = np.where(scales == 0, TINY_SCALE, scales)
    zero = -target[0] / scales
    zero = np.where(is_zero_point(zero, levels), np.rint(zero), zero)
    values = floats(level - np.broadcast_to(zero, level.shape)) * floats(scales)
    return QuantisedWeights(values, floats(scales).ravel())


def _with_unusual_range(x: Value, source: Range, target: Range, levels: int) -> Value:
    """Compute the layer where an input range is inverted, or is a single threshold."""
    low, high = source
    width = np.where(high == low, np.float32(TINY_SCALE), high - low)
    fraction = unary("clip", binary("div", binary("sub", x, low), width), 0.0, 1.0)
    level = unary("round", binary("mul", fraction, levels - 1))
    return binary("add", binary("mul", level, (target[1] - target[0]) / (levels - 1)), target[0])


IMPORTERS: dict[str, Importer] = {"FakeQuantize": _fake_quantize}
