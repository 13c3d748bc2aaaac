"""Lay a grid of overlapping tiles over an image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Model

Window = tuple[int, int, int, int]
"""A tile's left, top, right and bottom, in the image's pixels."""

_UNTRUSTED_FRACTION = 0.25
"""At each end of an overlap, this fraction of it comes from one tile alone. A network's padding
spoils the pixels next to a tile's edge, so those get no weight."""
_LEAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class Axis:
    """The tiles along the width or the height of an image."""

    starts: tuple[int, ...]
    tile_length: int
    image_length: int

    @classmethod
    def covering(cls, image_length: int, tile_length: int, overlap: float) -> "Axis":
        """Return the fewest evenly spaced tiles that overlap by at least a fraction of a tile."""
        tile_length = min(tile_length, image_length)
        longest_step = tile_length - round(overlap * tile_length)
        steps = math.ceil((image_length - tile_length) / max(longest_step, 1))
        starts = np.linspace(0, image_length - tile_length, steps + 1).round().astype(int)
        return cls(tuple(starts.tolist()), tile_length, image_length)

    def overlaps(self) -> list[tuple[int, int]]:
        """Return the start and the end of the stretch that each two neighbouring tiles share."""
        return [(later, earlier + self.tile_length) for earlier, later in pairwise(self.starts)]

    def spans(self, scale: float = 1.0) -> list[slice]:
        """Return each tile's cells in a map that has `scale` cells for each pixel."""
        spans = []
        for start in self.starts:
            first = round(start * scale)
            spans.append(slice(first, max(round((start + self.tile_length) * scale), first + 1)))
        return spans

    def weights(self, scale: float) -> list[Array]:
        """Return a weight for each of each tile's cells. The weights of a cell add up to 1."""
        spans = self.spans(scale)
        total = np.zeros(spans[-1].stop)
        weights = []
        for index, span in enumerate(spans):
            centres = np.arange(span.stop - span.start) + 0.5
            weight = np.ones(len(centres))
            if index > 0:
                weight *= _fade_in(centres, spans[index - 1].stop - span.start)
            if index + 1 < len(spans):
                weight *= _fade_in(centres[::-1], span.stop - spans[index + 1].start)
            weights.append(weight.clip(_LEAST_WEIGHT))
            total[span] += weights[-1]
        pairs = zip(weights, spans, strict=True)
        return [(weight / total[span]).astype(np.float32) for weight, span in pairs]


def _fade_in(distances: Array, overlap: int) -> Array:
    """Return the weights at these distances from a tile's edge, given its overlap there."""
    if overlap <= 0:
        return np.ones(len(distances))
    fractions = (distances / overlap - _UNTRUSTED_FRACTION) / (1 - 2 * _UNTRUSTED_FRACTION)
    return fractions.clip(0, 1)


@dataclass(frozen=True)
class Grid:
    """The tiles of one image. They all have one size, and are numbered row by row."""

    columns: Axis
    rows: Axis

    @classmethod
    def of(cls, model: Model, image_size: Size) -> "Grid | None":
        """Return the model's tiles for an image, or None if the image only runs as a whole."""
        if not model.tile:
            return None
        lengths = zip(image_size, model.tile, strict=True)
        grid = cls(*(Axis.covering(image, tile, model.tile_overlap) for image, tile in lengths))
        return grid if len(grid) > 1 else None

    @property
    def image_size(self) -> Size:
        return self.columns.image_length, self.rows.image_length

    @property
    def tile_size(self) -> Size:
        return self.columns.tile_length, self.rows.tile_length

    def position(self, index: int) -> tuple[int, int]:
        """Return a tile's row and column."""
        return divmod(index, len(self.columns.starts))

    def window(self, index: int) -> Window:
        row, column = self.position(index)
        left = self.columns.starts[column]
        top = self.rows.starts[row]
        return left, top, left + self.columns.tile_length, top + self.rows.tile_length

    def __len__(self) -> int:
        return len(self.columns.starts) * len(self.rows.starts)

    def __iter__(self) -> Iterator[Window]:
        return map(self.window, range(len(self)))


def runs_whole_image(model: Model) -> bool:
    """Return whether an image that has tiles also runs as a whole.

    A model that takes each image at its own size does not, as tiles are meant to save that memory.
    """
    return not model.own_size


def run_count(model: Model, image_size: Size | None) -> int:
    """Return how often the network runs for one input."""
    grid = Grid.of(model, image_size) if image_size else None
    return len(grid) + int(runs_whole_image(model)) if grid else 1
