"""A mask for each box, as a sum of the picture's prototypes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from engine.colours import class_colours
from engine.graph.ops import Array, Size
from engine.tolerances import AnswerTolerance
from engine.vision.display.figures import Area, Figure
from engine.vision.outlines import Rle, rings_above, rle_from_changes
from engine.vision.parts.base import Finding, Part, Record, Selection
from engine.vision.preprocessing.placement import Box, Placement

_FINER, _MOST_TRACED = 3, 160
"""An outline is traced on so many points for each of the prototypes' cells, and for a side."""


class _Patch(NamedTuple):
    """A mask's logits under its box, with the places of their cells' centres in the picture."""

    logits: Array
    xs: Array
    ys: Array

    def columns(self, xs: Array) -> Array:
        return _between(self.logits.T.astype(np.float32), self.xs, xs)


@dataclass(frozen=True, eq=False)
class Masks(Part):
    """Only the masks that are asked for are made, and none as pixels."""

    weights: Array
    """[candidate][prototype]."""
    prototypes: Array
    frame: Box
    """Where the prototypes lie."""
    size: Size
    _patches: dict[int, _Patch] = field(default_factory=dict)
    _rings: dict[int, list[Array]] = field(default_factory=dict)

    noun, heavy = "masks", True

    def placed(self, placement: Placement) -> Self:
        return type(self)(self.weights, self.prototypes, placement.input_box, placement.image_size)

    def rle(self, found: Finding) -> Rle | None:
        """Down a column the logits are straight lines, and a run starts where one crosses 0."""
        if not (found.box and (patch := self._patch(found))):
            return None
        left, top, right, bottom = map(math.ceil, found.box)
        values = patch.columns((xs := np.arange(left, right)) + 0.5)
        inside = np.zeros((len(xs), len(patch.ys) + 2), bool)
        inside[:, 1:-1] = values > 0
        column, row = np.nonzero(inside[:, 1:] != inside[:, :-1])
        before, after = (row - 1).clip(0), row.clip(max=len(patch.ys) - 1)
        a, b = values[column, before], values[column, after]
        ys = patch.ys[before] + (patch.ys[after] - patch.ys[before]) * a / np.where(
            a == b, 1, a - b
        )
        ys = np.where(row == 0, top, np.where(row == len(patch.ys), bottom, np.ceil(ys - 0.5)))
        return rle_from_changes(
            xs[column] * self.size[1] + ys.clip(top, bottom).astype(int), self.size
        )

    def rings(self, found: Finding) -> list[Array]:
        if found.candidate not in self._rings and found.box and (patch := self._patch(found)):
            xs, ys = (
                np.linspace(*ends, min(_FINER * len(cells), _MOST_TRACED))
                for ends, cells in ((found.box[::2], patch.xs), (found.box[1::2], patch.ys))
            )
            values = _between(patch.columns(xs).T, patch.ys, ys)
            self._rings[found.candidate] = rings_above(values, xs, ys)
        return self._rings.get(found.candidate, [])

    def write(self, record: Record, findings: Sequence[Finding]) -> None:
        for entry, found in zip(record["detections"], findings, strict=True):
            entry["mask"] = self.rle(found)

    def figures(self, findings: Sequence[Finding]) -> list[Figure]:
        colours = class_colours(found.index for found in findings)
        return [Area(self.rings(f), colours[f.index], n) for n, f in enumerate(findings)]

    def slim(self, selection: Selection, findings: Sequence[Finding]) -> Self:
        patches = {found.candidate: patch for found in findings if (patch := self._patch(found))}
        return replace(
            self, weights=np.empty(0), prototypes=np.empty(0), _patches=patches, _rings={}
        )

    def label_numbers(self, found: Finding, numbers: list[float], size: Size) -> list[float]:
        """One polygon, which reaches every further ring by a bridge without width."""
        import cv2

        assert found.box
        rings = [cv2.approxPolyDP(ring, 0.25, True)[:, 0] for ring in self.rings(found)]
        rings = [ring for ring in rings if len(ring) > 2] or [np.array([found.box[:2]] * 3)]
        path, *others = sorted(rings, key=len, reverse=True)
        for ring in others:
            apart = np.square(path[:, None] - ring).sum(axis=-1)
            here, there = np.unravel_index(apart.argmin(), apart.shape)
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

    def _patch(self, found: Finding) -> _Patch | None:
        """None if it was not kept."""
        if found.candidate not in self._patches and self.prototypes.size and found.box:
            spans, places = [], []
            for axis, count in enumerate(self.prototypes.shape[:0:-1]):
                start, step = self.frame[axis], (self.frame[axis + 2] - self.frame[axis]) / count
                low, high = ((edge - start) / step - 0.5 for edge in found.box[axis::2])
                first = min(max(math.floor(low), 0), count - 1)
                spans.append(span := slice(first, min(max(math.ceil(high) + 2, first + 1), count)))
                places.append(start + (np.arange(span.start, span.stop) + 0.5) * step)
            under = self.prototypes[:, spans[1], spans[0]]
            logits = np.einsum("p,pyx->yx", self.weights[found.candidate], under)
            self._patches[found.candidate] = _Patch(logits, *places)
        return self._patches.get(found.candidate)


def _between(rows: Array, places: Array, wanted: Array) -> Array:
    """Rows at other places, by straight lines. Beyond the ends they stay as they are there."""
    at = np.interp(wanted, places, np.arange(len(places))).astype(np.float32)
    low = at.astype(int)
    first, second = rows[low], rows[(low + 1).clip(max=len(places) - 1)]
    return first + (second - first) * (at - low.astype(np.float32))[:, None]
