"""Merging the tiles' predictions, where each tile's answer is known exactly."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask

from engine.model import Selection
from engine.vision import Grid, Result, Source
from engine.vision.parts import Boxes, Depth, Keypoints, Masks, OrientedBoxes, OutputImage
from engine.vision.predictions import Prediction
from engine.vision.tiling.grid import Axis
from engine.vision.tiling.merging import merger_for
from tests.engine.vision.making import model_of

SIZE = 500, 300
LABELS = "a", "b"


def merged(predict, *, overlap=0.2, whole=None, tile=(128, 96)):
    """Merge what `predict` returns for each tile's window."""
    model = replace(model_of(), tile=tile, tile_overlap=overlap)
    grid = Grid.of(model, SIZE)
    predictions = [Prediction(tuple(predict(window))) for window in grid]
    merger = merger_for(model, grid, predictions[0], whole and Prediction(tuple(whole)))
    for index, prediction in enumerate(predictions):
        merger.add(index, Result(Source(Path("a.png")), prediction=prediction))
    return merger.prediction()


def size_of(window):
    return window[2] - window[0], window[3] - window[1]


def seen(boxes, window, classes=None, score=0.9):
    """The part of a detector that finds whatever lies in the window, cut at its edges."""
    origin = np.tile(window[:2], 2)
    cut = np.reshape(boxes, (-1, 4)).clip(origin, np.tile(window[2:], 2)) - origin
    found = (cut[:, 2:] - cut[:, :2] >= 1).all(axis=1)
    classes = np.zeros(len(cut), int) if classes is None else np.array(classes)
    scores = np.full(found.sum(), score, np.float32)
    return Boxes(LABELS, classes[found], scores, cut[found].astype(np.float32), size_of(window))


def boxes_of(prediction):
    return sorted(finding.box for finding in prediction.select(Selection()))


@pytest.mark.parametrize("overlap", [0, 0.2, 0.75])
@pytest.mark.parametrize("length", [16, 99, 100, 101, 1234])
def test_tiles_cover_an_axis_with_weights_that_add_up(length, overlap):
    axis = Axis.covering(length, 100, overlap)
    assert axis.starts[0] == 0 and axis.starts[-1] + axis.tile_length == length
    assert all(0 < b - a <= 100 * (1 - overlap) for a, b in pairwise(axis.starts))
    total = np.zeros(length)
    for span, weights in zip(axis.spans(), axis.weights(1), strict=True):
        total[span] += weights
    np.testing.assert_allclose(total, 1, atol=1e-6)


def test_an_image_that_fits_into_a_tile_has_no_grid():
    model = replace(model_of(), tile=(640, 640))
    assert Grid.of(model, (640, 20)) is None
    assert list(Grid.of(model, (700, 20))) == [(0, 0, 640, 20), (60, 0, 700, 20)]


@pytest.mark.parametrize("with_whole", [False, True])
@pytest.mark.parametrize("overlap", [0, 0.2, 0.5])
def test_each_object_is_found_once_with_its_whole_box(overlap, with_whole):
    rng = np.random.default_rng(0)
    for _ in range(8):
        boxes = []
        for width, height in rng.choice([12, 30, 70, 200], (30, 2)):
            left, top = rng.integers(0, np.subtract(SIZE, (width, height)))
            box = np.array([left, top, left + width, top + height])
            if not any((box[:2] < x[2:] + 6).all() and (x[:2] < box[2:] + 6).all() for x in boxes):
                boxes.append(box)
        large = [box for box in boxes if min(box[2:] - box[:2]) > 30]
        whole = [seen(large, (0, 0, *SIZE), score=0.8)] if with_whole else None
        prediction = merged(lambda w, b=boxes: [seen(b, w)], overlap=overlap, whole=whole)
        np.testing.assert_allclose(boxes_of(prediction), sorted(map(tuple, boxes)), atol=2)


def test_objects_that_touch_or_hold_each_other_stay_apart():
    boxes = [(100, 20, 140, 60), (125, 30, 165, 70), (60, 100, 330, 280), (110, 150, 135, 170)]
    prediction = merged(lambda window: [seen(boxes, window, classes=[0, 0, 0, 1])])
    assert boxes_of(prediction) == sorted(boxes)


def test_a_fragment_that_is_taken_for_another_class_is_dropped():
    box = 80, 20, 180, 60

    def predict(window):
        return [seen([box], window, classes=[1], score=0.6) if window[0] == 0 else seen([], window)]

    assert boxes_of(merged(predict, whole=[seen([box], (0, 0, *SIZE))])) == [box]
    assert boxes_of(merged(predict)) == [(80, 20, 128, 60)]


def test_the_surest_view_decides_on_the_classes_of_an_object():
    box = 20, 20, 60, 60
    for classes in [0], [0, 1]:
        whole = [seen([box] * len(classes), (0, 0, *SIZE), classes)]
        prediction = merged(lambda window: [seen([box], window, [1], score=0.6)], whole=whole)
        assert [finding.index for finding in prediction.select(Selection())] == classes


def test_a_mask_and_keypoints_are_put_together_from_fragments():
    centre, radius = np.array([200, 150]), 90
    points = centre + np.array([(-80, 0), (80, 5), (0, 80)])

    def predict(window):
        boxes = seen([*centre - radius, *centre + radius], window)
        ys, xs = np.mgrid[window[1] : window[3] : 4, window[0] : window[2] : 4] + 2
        logits = radius - np.hypot(xs - centre[0], ys - centre[1])
        size = size_of(window)
        own = np.column_stack([(points - window[:2]).clip(0, size), np.ones(3)])
        return [
            boxes,
            Masks(np.ones((len(boxes.scores), 1)), logits[None], (0, 0, *size), size),
            Keypoints(np.tile(own, (len(boxes.scores), 1, 1))),
        ]

    prediction = merged(predict)
    (found,) = prediction.record(prediction.select(Selection()))["detections"]
    ys, xs = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    disc = mask.encode(np.asfortranarray(np.hypot(xs - 200, ys - 150) < radius, np.uint8))
    assert mask.iou([found["mask"]], [disc], [0]).item() > 0.99
    np.testing.assert_allclose(np.array(found["keypoints"])[:, :2], points)


def test_a_rotated_box_is_put_together_from_fragments():
    import cv2

    corners = cv2.boxPoints(((150, 45), (160, 20), 10))

    def predict(window):
        frame = np.float32(window)[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        area, polygon = cv2.intersectConvexConvex(corners, frame)
        parts = [cv2.boxPoints(cv2.minAreaRect(polygon)) - window[:2]] if area > 100 else []
        own = np.reshape(parts, (-1, 4, 2)).astype(np.float32)
        boxes = np.concatenate([own.min(axis=1), own.max(axis=1)], axis=1)
        classes, scores = np.zeros(len(own), int), np.full(len(own), 0.9)
        return [OrientedBoxes(LABELS, classes, scores, boxes, size_of(window), corners=own)]

    prediction = merged(predict)
    (finding,) = prediction.select(Selection())
    found = np.float32(prediction.parts[0].corners_of(finding))
    common, _ = cv2.intersectConvexConvex(found, corners)
    assert common / max(cv2.contourArea(found), cv2.contourArea(corners)) > 0.9


def cut_out(kind, cells, window, *fields, **keywords):
    left, top, right, bottom = window
    size = size_of(window)
    own = cells[top:bottom, left:right].copy()
    return kind(own, *fields, box=(0, 0, *size), size=size, **keywords)


def test_tiles_that_differ_in_brightness_leave_no_seam():
    rng = np.random.default_rng(0)

    def predict(window):
        flat = np.full((*SIZE[::-1], 3), rng.choice([100, 120]), np.uint8)
        return [cut_out(OutputImage, flat, window)]

    cells = merged(predict).parts[0].cells.astype(int)
    assert cells.shape == (300, 500, 3) and (cells.min(), cells.max()) == (100, 120)
    # The step of 20 is spread over 14 rows, and each blend rounds to whole numbers.
    assert max(abs(np.diff(cells, axis=axis)).max() for axis in (0, 1)) <= 3


def test_relative_depths_are_brought_to_the_scale_of_the_whole_image():
    rng = np.random.default_rng(0)
    ys, xs = np.mgrid[: SIZE[1], : SIZE[0]]
    depths = (np.sin(xs / 40) + ys / 100).astype(np.float32)

    def predict(window):
        return [cut_out(Depth, depths * rng.uniform(0.5, 2) + rng.uniform(-5, 5), window)]

    prediction = merged(predict, whole=[cut_out(Depth, depths, (0, 0, *SIZE))])
    np.testing.assert_allclose(prediction.parts[0].cells, depths, atol=0.02 * np.ptp(depths))
