"""Convert masks to contours for drawing, and to and from COCO's run-length encoding (RLE).

A "ring" is a closed contour, as an array of x and y. A ring inside another one is a hole.
"""

from typing import Any

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.preprocessing.placement import Box

Rle = dict[str, Any]
"""COCO's RLE. `size` is the height and width, and `counts` holds the compressed run lengths.

Runs go down the columns, and alternate between background and mask, starting with background.
"""

# In the compressed form, each character holds five bits of a number, least significant first.
_FIRST_CHARACTER = ord("0")
_BITS_PER_CHARACTER = 5
_VALUE_BITS = 0b011111
_SIGN_BIT = 0b010000
_CONTINUATION_BIT = 0b100000
_MAX_RUN_BITS = 40
_MAX_PIXELS = 2**31


def rings_above(values: Array, xs: Array, ys: Array) -> list[Array]:
    """Return the rings around the values above 0. `xs` and `ys` locate the columns and rows."""
    import contourpy

    tracer = contourpy.contour_generator(xs, ys, values, fill_type="ChunkCombinedOffset")
    (points,), (starts,) = tracer.filled(0, np.inf)  # type: ignore[misc]
    return [] if points is None else np.split(points.astype(np.float32), starts[1:-1])  # type: ignore[index]


def rings_of(cells: Array, box: Box) -> list[Array]:
    """Return the rings around the true cells of a boolean map that covers `box`."""
    if not cells.any():
        return []
    left, top, right, bottom = box
    columns, xs = _occupied_range(np.any(cells, axis=0), left, right)
    rows, ys = _occupied_range(np.any(cells, axis=1), top, bottom)
    return rings_above(cells[rows][:, columns] - 0.5, xs, ys)


def _occupied_range(is_occupied: Array, low: float, high: float) -> tuple[Array, Array]:
    """Return the indices and coordinates of the cells to trace, on an axis from `low` to `high`.

    They span the occupied cells and one more at each end. At the border, the last cell is repeated.
    """
    count = len(is_occupied)
    occupied = np.flatnonzero(is_occupied)
    indices = np.arange(occupied[0] - 1, occupied[-1] + 2)
    coordinates = low + (indices + 0.5).clip(0, count) * (high - low) / count
    return indices.clip(0, count - 1), coordinates


def rle_from_changes(changes: Array, size: Size) -> Rle:
    """Return the RLE of a mask, given the pixels at which it switches on or off.

    Pixels are numbered down the columns. Two changes at one pixel cancel each other.
    """
    from pycocotools import mask

    width, height = size
    pixels, repeats = np.unique(changes, return_counts=True)
    pixels = pixels[(repeats % 2 == 1) & (pixels < width * height)]
    counts = np.diff(pixels, prepend=0, append=width * height).tolist()
    rle = mask.frPyObjects({"counts": counts, "size": [height, width]}, height, width)
    return {"size": [height, width], "counts": rle["counts"].decode()}


def rings_of_rle(rle: Rle) -> list[Array]:
    """Return the rings around a mask that is given as RLE."""
    from pycocotools import mask

    height, width = rle["size"]
    return rings_of(mask.decode(rle).astype(bool), (0, 0, width, height))


def checked_rle(given: dict[str, Any]) -> Rle:
    """Return an RLE from a file in compressed form.

    Raises `ValueError` unless its runs fill its size exactly, which pycocotools does not check.
    """
    height, width = map(int, given["size"])
    counts = given["counts"]
    runs = np.array(_decompress(counts) if isinstance(counts, str) else counts, np.float64)
    if runs.ndim != 1 or (runs < 0).any() or not 0 < runs.sum() == height * width < _MAX_PIXELS:
        raise ValueError("its runs do not fill its size")
    return rle_from_changes(runs.cumsum().astype(int), (width, height))


def _decompress(text: str) -> list[int]:
    """Return the run lengths in COCO's compressed `counts`."""
    runs: list[int] = []
    value = 0
    bit_count = 0
    for character in text:
        code = ord(character) - _FIRST_CHARACTER
        value |= (code & _VALUE_BITS) << bit_count
        bit_count += _BITS_PER_CHARACTER
        if bit_count > _MAX_RUN_BITS:
            raise ValueError("a run is too long")
        if code & _CONTINUATION_BIT:
            continue
        if code & _SIGN_BIT:
            value -= 1 << bit_count
        if len(runs) > 2:  # From the fourth on, a run is stored relative to the second last.
            value += runs[-2]
        runs.append(value)
        value = 0
        bit_count = 0
    return runs
