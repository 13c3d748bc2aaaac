"""Blend the tiles' maps into one map of the whole image, without seams.

Each tile is blended into the finished map as it arrives, so no tile is kept.
"""

from dataclasses import replace
from typing import Generic, TypeVar, cast

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, show
from engine.model import Model
from engine.vision.heads.base import Context
from engine.vision.heads.dense import class_margins
from engine.vision.inputs.images import MAX_PIXELS
from engine.vision.parts import Depth, OutputImage, Regions
from engine.vision.parts.maps import Map
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.tiling.grid import Grid

M = TypeVar("M", bound=Map)

_MAX_BORDER_DISTANCE = 32
"""In a map without scores, a cell this far from another class is as certain as any."""
_ALIGNMENT_CELLS = 16
"""A tile's depths are compared with the whole image's on a grid of at most this many columns."""
_MIN_CELLS_FOR_SCALE = 16
"""With fewer cells to compare, only the offset of a tile's depths is fitted."""
_FLAT_FRACTION = 0.01
"""Depths that vary by less than this fraction of the image's range do not show their scale."""
_SCALE_RANGE = 0.1, 10.0


class MapBlender(Generic[M]):
    """Makes the weighted mean of the tiles' values. The tiles must be added in their order."""

    def __init__(self, model: Model, grid: Grid, whole: Prediction | None) -> None:
        self._model = model
        self._grid = grid
        self._whole = whole
        self._first: M | None = None

    def add(self, index: int, result: Result) -> None:
        part = self._part_of(result)
        if not self._first:
            self._start(part)
        row, column = self._grid.position(index)
        self._blend(part, result, row, column)

    def prediction(self) -> Prediction:
        assert self._first
        size = self._grid.image_size
        return Prediction((replace(self._first, cells=self._cells, box=(0, 0, *size), size=size),))

    def _part_of(self, result: Result) -> M:
        """Return a tile's map, whose cells cover exactly the tile."""
        assert result.prediction
        return cast(M, result.prediction.parts[0])

    def _start(self, part: M) -> None:
        """Make the empty map, with as much detail as the tiles' maps have."""
        grid = self._grid
        height, width = part.cells.shape[:2]
        scale_x = min(width / grid.tile_size[0], self._largest_scale(part))
        scale_y = min(height / grid.tile_size[1], self._largest_scale(part))
        self._columns = grid.columns.spans(scale_x)
        self._rows = grid.rows.spans(scale_y)
        self._column_weights = grid.columns.weights(scale_x)
        self._row_weights = grid.rows.weights(scale_y)
        shape = self._rows[-1].stop, self._columns[-1].stop
        if shape[0] * shape[1] > MAX_PIXELS:
            raise InputError(
                f"The output would be {show(shape[::-1])}, which is more than the limit of "
                f"{MAX_PIXELS:,} pixels. Use a smaller image, or larger tiles."
            )
        self._first = part
        self._cells = np.zeros((*shape, *part.cells.shape[2:]), part.cells.dtype)
        self._weight_above = np.zeros(shape[0], np.float32)
        """For each row of cells, the weight of the rows of tiles that are complete."""
        self._weight_before = np.zeros(shape[1], np.float32)
        """For each column of cells, the weight of the tiles so far in the present row."""

    def _largest_scale(self, part: M) -> float:
        """Return the most cells for each pixel of the image that are worth keeping."""
        return 1.0

    def _blend(self, part: M, result: Result, row: int, column: int) -> None:
        self._mix(self._fitted(part.cells, row, column), row, column)

    def _mix(self, values: Array, row: int, column: int) -> None:
        """Move a tile's area of the map towards its values, as a running weighted mean does."""
        import cv2

        rows = self._rows[row]
        columns = self._columns[column]
        row_weights = self._row_weights[row][:, None]
        self._weight_before[columns] += self._column_weights[column]
        total = self._weight_above[rows, None] + row_weights * self._weight_before[columns]
        fraction = row_weights * self._column_weights[column] / total
        area = self._cells[rows, columns]
        area[...] = cv2.blendLinear(values, area, fraction, 1 - fraction)
        if column == len(self._columns) - 1:
            self._weight_above[rows] += self._row_weights[row]
            self._weight_before[:] = 0

    def _fitted(self, cells: Array, row: int, column: int, nearest: bool = False) -> Array:
        """Resize a tile's cells to the tile's area of the map."""
        import cv2

        size = len(self._column_weights[column]), len(self._row_weights[row])
        if cells.shape[1::-1] == size:
            return cells
        method = cv2.INTER_NEAREST_EXACT if nearest else cv2.INTER_AREA
        return cv2.resize(cells, size, interpolation=method)


class ImageBlender(MapBlender[OutputImage]):
    def _part_of(self, result: Result) -> OutputImage:
        part = super()._part_of(result)
        placement = result.sample.placement if result.sample else None
        if part.upscaling or not placement:
            return part
        # The output of a custom kernel still has its letterbox.
        return replace(part, cells=placement.crop_to_image(part.cells)[0])

    def _largest_scale(self, part: OutputImage) -> float:
        return part.upscaling or np.inf


class DepthBlender(MapBlender[Depth]):
    """Blends depths in the units of the whole image's run.

    Most networks predict relative depth, with a scale and an offset that differ from one run to
    the next. So both are fitted to the whole image's map first, by least squares.
    """

    def _blend(self, part: Depth, result: Result, row: int, column: int) -> None:
        values = self._fitted(part.cells.astype(np.float32), row, column)
        whole = self._whole.part(Depth) if self._whole else None
        if whole:
            scale, offset = self._alignment(values, whole, row, column)
            values = values * scale + offset
        self._mix(values, row, column)

    def _alignment(self, values: Array, whole: Depth, row: int, column: int) -> tuple[float, float]:
        import cv2

        height, width = whole.cells.shape
        rows = self._grid.rows.spans(height / self._grid.image_size[1])[row]
        columns = self._grid.columns.spans(width / self._grid.image_size[0])[column]
        coarse = whole.cells[
            min(rows.start, height - 1) : rows.stop, min(columns.start, width - 1) : columns.stop
        ]
        size = min(coarse.shape[1], _ALIGNMENT_CELLS), min(coarse.shape[0], _ALIGNMENT_CELLS)
        wanted = cv2.resize(coarse, size, interpolation=cv2.INTER_AREA).astype(float)
        own = cv2.resize(values, size, interpolation=cv2.INTER_AREA).astype(float)
        low, high = whole.value_range
        scale = 1.0
        if own.size >= _MIN_CELLS_FOR_SCALE and high > low:
            # This term draws the scale of a flat tile towards 1.
            ridge = (_FLAT_FRACTION * (high - low)) ** 2
            covariance = np.mean((own - own.mean()) * (wanted - wanted.mean()))
            scale = float(np.clip((covariance + ridge) / (own.var() + ridge), *_SCALE_RANGE))
        return scale, float(wanted.mean() - scale * own.mean())


class RegionBlender(MapBlender[Regions]):
    """Lets the tiles vote on each cell's class, each with its weight times its certainty.

    A cell keeps only its leading class and that class's lead. With two classes, this gives the
    same map as blending their scores, and it needs no memory for each further class.
    """

    def _start(self, part: Regions) -> None:
        super()._start(part)
        height = max(map(len, self._row_weights))
        self._leads = np.zeros((height, self._cells.shape[1]), np.float32)
        """The leads for the present row of tiles."""

    def _blend(self, part: Regions, result: Result, row: int, column: int) -> None:
        rows = self._rows[row]
        columns = self._columns[column]
        if row > 0 and column == 0:
            shared = self._leads[rows.start - self._rows[row - 1].start :].copy()
            self._leads[:] = 0
            self._leads[: len(shared)] = shared
        if part.cells.itemsize > self._cells.itemsize:
            self._cells = self._cells.astype(part.cells.dtype)

        classes = self._fitted(part.cells, row, column, nearest=True)
        votes = self._fitted(self._certainty(part, result), row, column)
        votes = votes * self._row_weights[row][:, None] * self._column_weights[column]
        leaders = self._cells[rows, columns]
        leads = self._leads[: len(classes), columns]
        leads += np.where(leaders == classes, votes, -votes)
        np.copyto(leaders, classes, where=leads <= 0)
        np.abs(leads, out=leads)

    def _certainty(self, part: Regions, result: Result) -> Array:
        """Return how certain each cell's class is: by the scores, or else by its surroundings."""
        import cv2

        margins = class_margins(Context.of(self._model), list(result.outputs.values()))
        if margins is not None:
            assert result.sample and result.sample.placement
            return result.sample.placement.crop_to_image(margins)[0]
        is_interior = cv2.morphologyEx(part.cells, cv2.MORPH_GRADIENT, np.ones((3, 3))) == 0
        distances = cv2.distanceTransform(is_interior.astype(np.uint8), cv2.DIST_L2, 3)
        return distances.clip(max=_MAX_BORDER_DISTANCE) + 1
