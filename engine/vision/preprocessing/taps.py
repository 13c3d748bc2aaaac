"""The weights of each resize filter as tables, with which a device resizes as the library does."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.input_settings import Filter

_PILLOW_BITS = 22
_OPENCV_BITS = 11
_AREA_BITS = 14


class Arithmetic(NamedTuple):
    """How the sums of the two passes are rounded. The first pass's result fits in 15 bits."""

    first_rounding: int
    first_shift: int
    first_limit: int
    term_shift: int
    """Each product of the second pass is shifted by this before it is added."""
    second_shift: int


_PILLOW = Arithmetic(1 << (_PILLOW_BITS - 1), _PILLOW_BITS, 255, 0, _PILLOW_BITS)
ARITHMETIC: dict[Filter, Arithmetic] = {
    "bicubic": _PILLOW,
    "bilinear-antialias": _PILLOW,
    "bilinear": Arithmetic(0, 4, 32767, 16, 2),
    "area": Arithmetic(1 << 6, 7, 32767, 0, 2 * _AREA_BITS - 7),
}


class Taps(NamedTuple):
    """The taps for a range of the resized pixels along one axis."""

    table: Array
    """A row of int32 a pixel: its first tap's index in `source`, the number of taps, weights."""
    source: range
    """The source pixels that the taps read."""


@lru_cache(maxsize=64)
def taps(filter: Filter, old: int, new: int, wanted: range, enlarges: bool) -> Taps:
    """Return the taps that resize an axis from `old` to `new` pixels, for the `wanted` new ones.

    `enlarges` says whether either axis of the image grows, which changes OpenCV's area filter.
    """
    at = np.arange(wanted.start, wanted.stop)
    # Each library's own rounding of the scale decides which pixel is first where two nearly tie.
    scale = 1 / (new / old) if filter in ("bilinear", "area") else old / new
    if filter == "bilinear":
        position = ((at + 0.5) * scale - 0.5).astype(np.float32)
        first, counts, weights = _two_taps(np.floor(position), position % 1, old, _OPENCV_BITS)
    elif filter == "area" and enlarges:
        first = np.floor(at * scale)
        fraction = np.maximum(at + 1 - (first + 1) * (new / old), 0).astype(np.float32) % 1
        first, counts, weights = _two_taps(first, fraction, old, _AREA_BITS)
    elif filter == "area":
        first, counts, weights = _area_taps(at, scale, old)
    else:
        first, counts, weights = _pillow_taps(filter, at, scale, old)
    source = range(int(first.min()), int((first + counts).max()))
    return Taps(np.column_stack([first - source.start, counts, weights]).astype(np.int32), source)


def _two_taps(first: Array, fraction: Array, old: int, bits: int) -> tuple[Array, Array, Array]:
    at_edge = (first < 0) | (first >= old - 1)
    fraction = np.where(at_edge, 0, fraction)
    weights = np.rint(np.column_stack([1 - fraction, fraction]) * (1 << bits))
    return first.clip(0, old - 1), np.where(at_edge, 1, 2), weights


def _area_taps(at: Array, scale: float, old: int) -> tuple[Array, Array, Array]:
    """Weigh each old pixel by how much of it the new one covers."""
    first = np.floor(at * scale)
    counts = np.minimum(np.ceil((at + 1) * scale), old) - first
    edges = first[:, None] + np.arange(math.ceil(scale) + 2)
    covered = (edges / scale - at[:, None]).clip(0, 1)
    # Rounding the running sum keeps the total at exactly 1.
    return first, counts, np.diff(np.rint(covered * (1 << _AREA_BITS)))


def _pillow_taps(filter: Filter, at: Array, scale: float, old: int) -> tuple[Array, Array, Array]:
    """Return the taps of Pillow's filters, which widen as the image shrinks."""
    width = max(scale, 1)
    support = width * (2 if filter == "bicubic" else 1)
    centres = (at + 0.5) * scale
    first = np.floor(np.maximum(centres - support + 0.5, 0))
    counts = np.minimum(np.floor(centres + support + 0.5), old) - first
    steps = np.arange(counts.max())
    x = np.abs((first[:, None] + steps - centres[:, None] + 0.5) * (1 / width))
    if filter == "bicubic":
        outer = np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, outer)
    else:
        weights = np.maximum(1 - x, 0)
    weights = weights * (steps < counts[:, None])
    weights = weights / weights.sum(axis=1, keepdims=True) * (1 << _PILLOW_BITS)
    return first, counts, np.trunc(weights + np.copysign(0.5, weights))
