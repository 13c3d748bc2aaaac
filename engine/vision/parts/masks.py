"""The part of a prediction that holds an instance mask for each box.

As in YOLACT and YOLO, the network gives a few prototype masks for the whole image, and coefficients
for each box. A box's mask is where the weighted sum of the prototypes is above 0, within the box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Area, Figure
from engine.vision.outlines import Rle, rings_above, rle_from_changes
from engine.vision.parts.base import Finding, Part, Record, Selection, colours_of
from engine.vision.preprocessing.placement import Box, Placement

_TRACED_POINTS_PER_CELL = 3
"""An outline is traced on a grid that is this much finer than the prototypes, to be smooth."""
_MAX_TRACED_POINTS = 160
"""That grid has at most this many points along each axis, so that large masks are quick too."""
_POLYGON_ERROR_PIXELS = 0.25
"""A polygon in a label file is simplified until it strays this far from the outline."""


class Patch(NamedTuple):
    """The logits of one mask, for the cells of the prototypes that lie under its box."""

    logits: Array
    xs: Array
    """The x of each column's centre, in the image's pixels."""
    ys: Array

    def columns_at(self, xs: Array) -> Array:
        """Return the logits at other x coordinates, as [column][row]."""
        return _interpolate_rows(self.logits.T.astype(np.float32), self.xs, xs)

    def at(self, xs: Array, ys: Array) -> Array:
        """Return the logits on another grid, as [row][column]."""
        return _interpolate_rows(self.columns_at(xs).T, self.ys, ys)


@dataclass(frozen=True, eq=False)
class Masks(Part):
    """A mask for each candidate of the `Boxes` part that comes before this one.

    For speed, a mask is computed only when it is asked for, and never as an array of the image's
    size. Its run lengths and its outline are both found directly from the logits.
    """

    coefficients: Array
    """The weights as [candidate][prototype]."""
    prototypes: Array
    """The values as [prototype][row][column]."""
    extent: Box
    """The area that the prototypes cover, in the image's pixels."""
    size: Size
    """The width and height of the image."""
    _patches: dict[int, Patch] = field(default_factory=dict)
    _rings: dict[int, list[Array]] = field(default_factory=dict)

    noun = "masks"
    heavy = True

    @classmethod
    def of_patches(cls, patches: Sequence[Patch], size: Size) -> Self:
        """Return the part for masks that are computed already, one for each candidate."""
        return cls(np.empty(0), np.empty(0), (0, 0, *size), size, dict(enumerate(patches)))

    def placed(self, placement: Placement) -> Self:
        return type(self)(
            self.coefficients, self.prototypes, placement.input_box, placement.image_size
        )

    def rle(self, finding: Finding) -> Rle | None:
        """Return a mask in COCO's run-length encoding, or None if `slim` has dropped it.

        Down each column of pixels, the logits are linear between the cells' centres. A run starts
        wherever they cross 0, so only those crossings are computed.
        """
        patch = self.patch(finding)
        if not (finding.box and patch):
            return None
        left, top, right, bottom = map(math.ceil, finding.box)
        xs = np.arange(left, right)
        logits = patch.columns_at(xs + 0.5)
        row_count = len(patch.ys)

        # With a false value before and after each column, every run has a start and an end.
        is_inside = np.zeros((len(xs), row_count + 2), bool)
        is_inside[:, 1:-1] = logits > 0
        column, row = np.nonzero(is_inside[:, 1:] != is_inside[:, :-1])

        row_above = (row - 1).clip(0)
        row_below = row.clip(max=row_count - 1)
        above = logits[column, row_above]
        below = logits[column, row_below]
        drop = np.where(above == below, 1, above - below)
        spacing = patch.ys[row_below] - patch.ys[row_above]
        crossings = patch.ys[row_above] + spacing * above / drop

        ys = np.ceil(crossings - 0.5)
        ys[row == 0] = top
        ys[row == row_count] = bottom
        changes = xs[column] * self.size[1] + ys.clip(top, bottom).astype(int)
        return rle_from_changes(changes, self.size)

    def rings(self, finding: Finding) -> list[Array]:
        """Return the closed contours of a mask, including those of its holes."""
        if finding.candidate not in self._rings:
            patch = self.patch(finding)
            if not (finding.box and patch):
                return []
            left, top, right, bottom = finding.box
            xs = _tracing_grid(left, right, len(patch.xs))
            ys = _tracing_grid(top, bottom, len(patch.ys))
            self._rings[finding.candidate] = rings_above(patch.at(xs, ys), xs, ys)
        return self._rings[finding.candidate]

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, finding in zip(record["detections"], findings, strict=True):
            entry["mask"] = self.rle(finding)

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        colours = colours_of(findings)
        return [
            Area(self.rings(finding), colours[position], position)
            for position, finding in enumerate(findings)
        ]

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        patches = {}
        for finding in findings:
            patch = self.patch(finding)
            if patch:
                patches[finding.candidate] = patch
        return replace(
            self, coefficients=np.empty(0), prototypes=np.empty(0), _patches=patches, _rings={}
        )

    def label_numbers(self, finding: Finding, numbers: list[float], size: Size) -> list[float]:
        """Return the mask as one polygon, which takes the place of the box.

        The format allows no second polygon, so each further contour is joined on at its nearest
        point, by a bridge of zero width.
        """
        import cv2

        assert finding.box
        simplified = [
            cv2.approxPolyDP(ring, _POLYGON_ERROR_PIXELS, True)[:, 0]
            for ring in self.rings(finding)
        ]
        rings = [ring for ring in simplified if len(ring) > 2]
        if not rings:  # An empty mask becomes a polygon without area.
            rings = [np.array([finding.box[:2]] * 3)]
        path, *others = sorted(rings, key=len, reverse=True)
        for ring in others:
            distances = np.square(path[:, None] - ring).sum(axis=-1)
            here, there = np.unravel_index(distances.argmin(), distances.shape)
            path = np.vstack([path[: here + 1], ring[there:], ring[: there + 1], path[here:]])
        return (path / size).clip(0, 1).ravel().tolist()

    def object_difference(
        self, finding: Finding, reference: Self, match: Finding, tolerance: AnswerTolerance
    ) -> str:
        from pycocotools import mask

        actual = self.rle(finding)
        expected = reference.rle(match)
        if not (actual and expected) or self.size != reference.size or actual == expected:
            return ""
        iou = mask.iou([actual], [expected], [0]).item()
        return f"has another mask (IoU {iou:.2f})" if iou < tolerance.mask_iou else ""

    def patch(self, finding: Finding) -> Patch | None:
        """Return the logits under a finding's box, or None if `slim` has dropped them."""
        if finding.candidate not in self._patches and self.prototypes.size and finding.box:
            _, height, width = self.prototypes.shape
            columns, xs = _cells_under(finding.box[0::2], self.extent[0::2], width)
            rows, ys = _cells_under(finding.box[1::2], self.extent[1::2], height)
            prototypes = self.prototypes[:, rows, columns]
            logits = np.einsum("p,pyx->yx", self.coefficients[finding.candidate], prototypes)
            self._patches[finding.candidate] = Patch(logits, xs, ys)
        return self._patches.get(finding.candidate)


def _cells_under(
    edges: tuple[float, float], extent: tuple[float, float], count: int
) -> tuple[slice, Array]:
    """Return the cells on one axis that interpolation between two edges needs, and their centres.

    The axis has `count` cells, which cover the coordinates of `extent`.
    """
    start, end = extent
    cell_size = (end - start) / count
    low, high = ((edge - start) / cell_size - 0.5 for edge in edges)
    first = min(max(math.floor(low), 0), count - 1)
    stop = min(max(math.ceil(high) + 2, first + 1), count)
    return slice(first, stop), start + (np.arange(first, stop) + 0.5) * cell_size


def _tracing_grid(low: float, high: float, cell_count: int) -> Array:
    return np.linspace(low, high, min(_TRACED_POINTS_PER_CELL * cell_count, _MAX_TRACED_POINTS))


def _interpolate_rows(rows: Array, coordinates: Array, wanted: Array) -> Array:
    """Interpolate linearly between rows that lie at `coordinates`, repeating the outer ones."""
    positions = np.interp(wanted, coordinates, np.arange(len(coordinates))).astype(np.float32)
    before = positions.astype(int)
    after = (before + 1).clip(max=len(coordinates) - 1)
    weights = (positions - before.astype(np.float32))[:, None]
    first = rows[before]
    return first + (rows[after] - first) * weights
