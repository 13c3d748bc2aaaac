"""Choose the 8-bit range of a tensor that gives the least squared error."""

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.passes.quantising.statistics import Statistics

ROUNDING_VARIANCE = 1 / 12
"""The variance of the error of rounding to an integer, which is uniform in [-1/2, 1/2]."""
_CANDIDATES = 32
"""Each end of the range is tried at this many positions."""
_FEW_PIXELS = 256
_HEADROOM = 1.5
"""A tensor of which few pixels were seen, such as a pooled vector, gets this much more range.

New images often exceed its extremes, and in a classifier those values decide the class.
"""
_HISTOGRAM_BINS = 1024
_SMALLEST_SCALE = 1e-12


def best_quantiser(statistics: Statistics, symmetric: bool) -> ops.Quantize:
    """Return the quantisation that minimises the sum of the rounding and the clipping errors.

    It is uint8 with a zero point, or if `symmetric`, int8 with a zero point of 0. The range
    always holds the extremes of an average image. A detector sees an object in a handful of strong
    values, which matter far more than their part of the squared error.
    """
    lowest = min(float(statistics.lows.min()), 0.0)
    highest = max(float(statistics.highs.max()), 0.0)
    if highest - lowest < _SMALLEST_SCALE:
        return _quantiser(lowest, highest, symmetric)
    if statistics.pixel_count < _FEW_PIXELS:
        return _quantiser(_HEADROOM * lowest, _HEADROOM * highest, symmetric)
    values, counts = _histogram(statistics, lowest, highest)
    typical_low = min(float(statistics.lows.min(axis=0).mean()), 0.0)
    typical_high = max(float(statistics.highs.max(axis=0).mean()), 0.0)
    lows = np.linspace(typical_low, lowest, _CANDIDATES)[:, None]
    highs = np.linspace(typical_high, highest, _CANDIDATES)[:, None]
    below = np.square(np.minimum(values - lows, 0)) @ counts
    above = np.square(np.maximum(values - highs, 0)) @ counts
    # The errors form a table, with a row for each lower end and a column for each upper end.
    rounding = ROUNDING_VARIANCE * counts.sum() * np.square(_scale(lows, highs.T, symmetric))
    errors = rounding + below[:, None] + above
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    return _quantiser(lows[row, 0], highs[column, 0], symmetric)


def relative_noise(noise: Array, signal: Array) -> float:
    """Return the root mean square, over channels, of the ratio of noise to signal.

    Both arguments are variances. Every channel counts alike, since the next layer may amplify a
    weak one. A channel that is nearly constant counts as having a tenth of the usual deviation.
    """
    floor = max(0.01 * float(np.median(signal)), _SMALLEST_SCALE**2)
    return float(np.sqrt(np.minimum(noise / np.maximum(signal, floor), 1).mean()))


def _histogram(statistics: Statistics, lowest: float, highest: float) -> tuple[Array, Array]:
    """Estimate how often the tensor takes each value. Zeros are left out, as they are exact."""
    counts = np.zeros(_HISTOGRAM_BINS)
    edges = np.linspace(lowest, highest, _HISTOGRAM_BINS + 1)
    sample_weight = statistics.pixel_count / statistics.sample.shape[1]
    parts = (statistics.sample, sample_weight), (statistics.lows, 1), (statistics.highs, 1)
    for values, weight in parts:
        nonzero = values[values != 0].astype(np.float64)
        counts += weight * np.histogram(nonzero, _HISTOGRAM_BINS, (lowest, highest))[0]
    return (edges[:-1] + edges[1:]) / 2, counts


def _scale(low: Array | float, high: Array | float, symmetric: bool) -> Array:
    scale = np.maximum(-low / 128, high / 127) if symmetric else (high - low) / 255
    return np.maximum(scale, _SMALLEST_SCALE)


def _quantiser(low: float, high: float, symmetric: bool) -> ops.Quantize:
    scale = np.array([_scale(low, high, symmetric)], np.float32)
    if symmetric:
        return ops.Quantize(scale, np.array([0]), -128, 127)
    return ops.Quantize(scale, np.array([round(-low / float(scale[0]))]), 0, 255)
