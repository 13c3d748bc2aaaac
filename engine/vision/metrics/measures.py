"""How alike an answer and a truth are: by their boxes, masks, keypoints or turned boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask

from engine.errors import InputError
from engine.graph.ops import Array, Size
from engine.vision.datasets.dataset import CROWD, DIFFICULT, PLAIN, Shape
from engine.vision.figures import Area, Colour, Figure, Outline, rectangle
from engine.vision.outlines import Rle, rings_of_rle
from engine.vision.parts import Finding, Keypoints, Masks, OrientedBoxes
from engine.vision.parts.keypoints import skeleton
from engine.vision.parts.oriented import turned_overlaps
from engine.vision.predictions import Prediction

_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
"""COCO's, for a body's keypoints."""
_FILLED = 0.53
"""The share of its box that a person fills, as Ultralytics takes it where no area is given."""


class BoxMeasure:
    """The others each have a form of their own for a truth and for an answer."""

    prefix, most = "", 100
    """Of its metrics' names; and how many answers of a class count in a picture."""

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        """`rows` are in pixels, which `scale` makes of `shapes`. It may mark a row as ignored."""
        return [None] * len(rows)

    def answers(self, prediction: Prediction, kept: Array, boxes: Array) -> list[Any]:
        return [None] * len(kept)

    def alike(self, boxes: Array, answers: list[Any], rows: Array, truths: list[Any]) -> Array:
        """[answer][truth], from 0 to 1."""
        return mask.iou(_sized(boxes), _sized(rows[:, 1:5]), _crowds(rows))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, n: int
    ) -> list[Figure]:
        return [Outline(rectangle(box), colour, text, n)]


class MaskMeasure(BoxMeasure):
    prefix = "mask_"

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        forms = []
        for row, shape in zip(rows, shapes, strict=True):
            if not len(shape.outline) and row[5] == PLAIN:
                row[5] = DIFFICULT
            forms.append(
                _rle(
                    shape.outline
                    if len(shape.outline)
                    else [np.array(rectangle(row[1:5])) / scale],
                    scale,
                    size,
                )
            )
        return forms

    def answers(self, prediction: Prediction, kept: Array, boxes: Array) -> list[Any]:
        part = prediction.part(Masks)
        assert part
        pairs = zip(kept.tolist(), boxes.tolist(), strict=True)
        return [part.rle(Finding(0, "", 0, tuple(box), n)) for n, box in pairs]

    def alike(self, boxes: Array, answers: list[Any], rows: Array, truths: list[Any]) -> Array:
        return mask.iou(answers, truths, _crowds(rows))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, n: int
    ) -> list[Figure]:
        return [*super().figures(form, box, colour, text, n), Area(rings_of_rle(form), colour, n)]


class KeypointMeasure(BoxMeasure):
    """By COCO's object keypoint similarity. A form is the keypoints, and a truth's area."""

    prefix, most = "keypoint_", 20

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        forms = []
        for row, shape in zip(rows, shapes, strict=True):
            points = np.zeros((0, 3)) if shape.keypoints is None else shape.keypoints * (*scale, 1)
            if not points[:, 2].any() and row[5] == PLAIN:
                row[5] = DIFFICULT
            boxed = _FILLED * np.prod(row[3:5] - row[1:3])
            forms.append((points, shape.area * scale.prod() if shape.area else boxed))
        return forms

    def answers(self, prediction: Prediction, kept: Array, boxes: Array) -> list[Any]:
        part = prediction.part(Keypoints)
        assert part
        return [(points, 0) for points in part.points[kept] * (1, 1, 0.5 / part.seen_from)]

    def alike(self, boxes: Array, answers: list[Any], rows: Array, truths: list[Any]) -> Array:
        said, columns = np.array([points[:, :2] for points, _ in answers]), []
        count = said.shape[1]
        sigmas = _SIGMAS if count == len(_SIGMAS) else np.full(count, 1 / count)
        for row, (points, area) in zip(rows, truths, strict=True):
            if len(points) not in (0, count):
                raise InputError(f"The model has {count} keypoints, and the truth {len(points)}.")
            if (seen := points[:, 2] > 0).any():
                apart = said - points[:, :2]
            else:  # All that lies within a box's length of it counts as near.
                seen, reach = np.ones(count, bool), row[3:5] - row[1:3]
                apart = said - said.clip(row[1:3] - reach, row[3:5] + reach)
            errors = np.square(apart).sum(axis=-1) / (8 * sigmas**2 * (area + 1e-12))
            columns.append(np.exp(-errors[:, seen]).mean(axis=1))
        return np.stack(columns, axis=1)

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, n: int
    ) -> list[Figure]:
        return [*super().figures(form, box, colour, text, n), skeleton(form[0], 0.5, colour, n)]


class TurnedMeasure(BoxMeasure):
    """By ProbIoU with the least box around each outline, as Ultralytics scores them."""

    most = 300

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        import cv2

        outlines = (
            np.concatenate(shape.outline) * scale
            if isinstance(shape.outline, list) and shape.outline
            else np.array(rectangle(row[1:5]))
            for row, shape in zip(rows, shapes, strict=True)
        )
        return [cv2.boxPoints(cv2.minAreaRect(each.astype(np.float32))) for each in outlines]

    def answers(self, prediction: Prediction, kept: Array, boxes: Array) -> list[Any]:
        part = prediction.part(OrientedBoxes)
        assert part
        return list(part.corners[kept])

    def alike(self, boxes: Array, answers: list[Any], rows: Array, truths: list[Any]) -> Array:
        return turned_overlaps(np.array(answers)[:, None], np.array(truths))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, n: int
    ) -> list[Figure]:
        return [Outline(tuple((x, y) for x, y in form.tolist()), colour, text, n)]


def _rle(outline: Sequence[Array] | Rle, scale: Array, size: Size) -> Rle:
    if not isinstance(outline, dict):
        polygons = [(each * scale).ravel().tolist() for each in outline]
        return mask.merge(mask.frPyObjects(polygons, size[1], size[0]))
    if outline["size"] == [size[1], size[0]]:
        return outline
    import cv2

    cells = cv2.resize(mask.decode(outline), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return mask.encode(np.asfortranarray(cells))


def _crowds(rows: Array) -> Array:
    return (rows[:, 5] == CROWD).astype(np.uint8)


def _sized(corners: Array) -> Array:
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(np.float64)
