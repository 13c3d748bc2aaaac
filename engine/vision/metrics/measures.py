"""Measures of how well a detection fits a true object: by box, mask, keypoints or rotated box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask

from engine.errors import InputError
from engine.graph.ops import Array, Size
from engine.vision.datasets.dataset import CROWD, DIFFICULT, PLAIN, Shape
from engine.vision.display.figures import Area, Colour, Figure, Outline, rectangle
from engine.vision.outlines import Rle, rings_of_rle
from engine.vision.parts import Finding, Keypoints, Masks, OrientedBoxes
from engine.vision.parts.keypoints import skeleton
from engine.vision.parts.oriented import probiou
from engine.vision.predictions import Prediction

_BODY_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
)
"""COCO's tolerances for the 17 keypoints of a body."""
_FILLED = 0.53
"""The fraction of its box that a person fills. Ultralytics uses it where no area is given."""
_VISIBLE = 0.5
"""A keypoint is drawn from this score on."""


class BoxMeasure:
    """Compares upright boxes. A subclass compares another form of an object, such as its mask."""

    prefix = ""
    """The start of its metrics' names."""
    most_per_class = 100
    """The number of detections of one class that count in an image, as in pycocotools."""
    needs = "a box"
    """What a true object must have to be scored by this measure."""

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        """Return the form of each true object, and mark the rows that lack one as ignored.

        `rows` are in pixels already. Multiplying by `scale` turns `shapes` into pixels.
        """
        return [None] * len(rows)

    def detections(self, prediction: Prediction, candidates: Array, boxes: Array) -> list[Any]:
        """Return the form of each of these candidates of a prediction."""
        return [None] * len(candidates)

    def similarity(self, boxes: Array, forms: list[Any], rows: Array, truths: list[Any]) -> Array:
        """Return values from 0 to 1, with a row for each detection and a column for each object."""
        return mask.iou(_with_sizes(boxes), _with_sizes(rows[:, 1:5]), _crowds(rows))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, number: int
    ) -> list[Figure]:
        return [Outline(rectangle(box), colour, text, number)]


class MaskMeasure(BoxMeasure):
    """Compares masks by their IoU. A form is COCO's run-length encoding."""

    prefix = "mask_"
    needs = "an outline"

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        forms = []
        for row, shape in zip(rows, shapes, strict=True):
            outline = shape.outline
            if not len(outline):
                outline = [np.array(rectangle(row[1:5])) / scale]
                if row[5] == PLAIN:
                    row[5] = DIFFICULT
            forms.append(_encode(outline, scale, size))
        return forms

    def detections(self, prediction: Prediction, candidates: Array, boxes: Array) -> list[Any]:
        part = prediction.part(Masks)
        assert part
        pairs = zip(candidates.tolist(), boxes.tolist(), strict=True)
        return [part.rle(Finding(0, "", 0, tuple(box), candidate)) for candidate, box in pairs]

    def similarity(self, boxes: Array, forms: list[Any], rows: Array, truths: list[Any]) -> Array:
        return mask.iou(forms, truths, _crowds(rows))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, number: int
    ) -> list[Figure]:
        area = Area(rings_of_rle(form), colour, number)
        return [*super().figures(form, box, colour, text, number), area]


class KeypointMeasure(BoxMeasure):
    """Compares by COCO's object keypoint similarity. A form is the keypoints and the area."""

    prefix = "keypoint_"
    most_per_class = 20
    needs = "labelled keypoints"

    def __init__(self, sigmas: Sequence[float] = ()) -> None:
        """`sigmas` are the data set's own tolerances for each keypoint, if it states any."""
        self._sigmas = np.array(sigmas)

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        forms = []
        for row, shape in zip(rows, shapes, strict=True):
            points = np.zeros((0, 3)) if shape.keypoints is None else shape.keypoints * (*scale, 1)
            if not points[:, 2].any() and row[5] == PLAIN:
                row[5] = DIFFICULT
            if shape.area:
                forms.append((points, shape.area * scale.prod()))
            else:
                forms.append((points, _FILLED * np.prod(row[3:5] - row[1:3])))
        return forms

    def detections(self, prediction: Prediction, candidates: Array, boxes: Array) -> list[Any]:
        part = prediction.part(Keypoints)
        assert part
        rescaled = part.points[candidates] * (1, 1, _VISIBLE / part.min_score)
        return [(points, 0) for points in rescaled]

    def similarity(self, boxes: Array, forms: list[Any], rows: Array, truths: list[Any]) -> Array:
        predicted = np.array([points[:, :2] for points, _ in forms])
        count = predicted.shape[1]
        sigmas = self._sigmas
        if len(sigmas) != count:
            sigmas = _BODY_SIGMAS if count == len(_BODY_SIGMAS) else np.full(count, 1 / count)
        columns = []
        for row, (points, area) in zip(rows, truths, strict=True):
            if len(points) not in (0, count):
                raise InputError(f"The model has {count} keypoints, and the truth {len(points)}.")
            labelled = points[:, 2] > 0
            if labelled.any():
                offsets = predicted - points[:, :2]
            else:  # As in pycocotools, any point within one box's length of the box is near.
                labelled = np.ones(count, bool)
                reach = row[3:5] - row[1:3]
                offsets = predicted - predicted.clip(row[1:3] - reach, row[3:5] + reach)
            errors = np.square(offsets).sum(axis=-1) / (8 * sigmas**2 * (area + 1e-12))
            columns.append(np.exp(-errors[:, labelled]).mean(axis=1))
        return np.stack(columns, axis=1)

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, number: int
    ) -> list[Figure]:
        limbs = skeleton(form[0], _VISIBLE, colour, number)
        return [*super().figures(form, box, colour, text, number), limbs]


class OrientedMeasure(BoxMeasure):
    """Compares by ProbIoU with the smallest box around each outline, as Ultralytics does."""

    most_per_class = 300

    def truths(self, rows: Array, shapes: Sequence[Shape], scale: Array, size: Size) -> list[Any]:
        import cv2

        forms = []
        for row, shape in zip(rows, shapes, strict=True):
            if isinstance(shape.outline, list) and shape.outline:
                points = np.concatenate(shape.outline) * scale
            else:
                points = np.array(rectangle(row[1:5]))
            forms.append(cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32))))
        return forms

    def detections(self, prediction: Prediction, candidates: Array, boxes: Array) -> list[Any]:
        part = prediction.part(OrientedBoxes)
        assert part
        return list(part.corners[candidates])

    def similarity(self, boxes: Array, forms: list[Any], rows: Array, truths: list[Any]) -> Array:
        return probiou(np.array(forms)[:, None], np.array(truths))

    def figures(
        self, form: Any, box: Sequence[float], colour: Colour, text: str, number: int
    ) -> list[Figure]:
        return [Outline(tuple((x, y) for x, y in form.tolist()), colour, text, number)]


def _encode(outline: Sequence[Array] | Rle, scale: Array, size: Size) -> Rle:
    """Return an outline as run lengths at the image's size."""
    width, height = size
    if not isinstance(outline, dict):
        polygons = [(polygon * scale).ravel().tolist() for polygon in outline]
        return mask.merge(mask.frPyObjects(polygons, height, width))
    if outline["size"] == [height, width]:
        return outline
    import cv2

    pixels = cv2.resize(mask.decode(outline), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return mask.encode(np.asfortranarray(pixels))


def _crowds(rows: Array) -> Array:
    return (rows[:, 5] == CROWD).astype(np.uint8)


def _with_sizes(corners: Array) -> Array:
    """Turn boxes of two corners into COCO's left, top, width and height."""
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(np.float64)
