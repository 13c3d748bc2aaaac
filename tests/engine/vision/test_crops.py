"""Where a detection's crop lies, what it shows, and how places in it map back to the image."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from pycocotools.mask import decode, encode

import engine
from engine.errors import InputError
from engine.model import Cropping, Selection, Stage
from engine.output_settings import Head
from engine.vision.parts import Boxes, Keypoints, OrientedBoxes
from engine.vision.predictions import Prediction
from engine.vision.stages.conventions import with_cropping
from engine.vision.stages.crops import cut_out, region_of
from engine.vision.stages.mapping import record_in_image
from tests.engine.vision.making import model_of

SIZE = 200, 120
NOISE = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
PLACES = np.dstack(np.mgrid[: SIZE[1], : SIZE[0]][::-1]).astype(np.float32) + 0.5
"""An image whose two channels hold each pixel's own x and y."""


def crop_of(image, box, cropping, corners=None, keypoints=None):
    one = (), np.zeros(1, np.int32), np.ones(1), np.array([box], float), SIZE
    parts = [Boxes(*one) if corners is None else OrientedBoxes(*one, corners=np.array([corners]))]
    if keypoints is not None:
        parts.append(Keypoints(np.array([[(x, y, 1) for x, y in keypoints]], float)))
    prediction = Prediction(tuple(parts))
    (finding,) = prediction.select(Selection())
    return cut_out(image, region_of(prediction, finding, cropping))


def in_crop(frame, points):
    return cv2.transform(np.float64([points]), cv2.invertAffineTransform(frame.matrix))[0]


@pytest.mark.parametrize(
    ("box", "cropping", "expected"),
    [
        ((20.2, 29.8, 60.4, 50.1), Cropping(), (20, 30, 60, 50)),
        ((20, 30, 60, 50), Cropping(margin=0.25), (10, 25, 70, 55)),
        ((20, 30, 60, 50), Cropping(square=True), (20, 20, 60, 60)),
        ((20, 30, 60, 50), Cropping(shift=(0.5, -0.5)), (40, 20, 80, 40)),
        ((-9, 100, 40, 140), Cropping(margin=0.5), (0, 90, 60, 120)),
        ((5.1, 5.1, 5.2, 5.2), Cropping(), (5, 5, 6, 6)),
    ],
)
def test_an_upright_crop_is_a_slice_of_the_image(box, cropping, expected):
    left, top, right, bottom = expected
    pixels, frame = crop_of(NOISE, box, cropping)
    np.testing.assert_array_equal(pixels, NOISE[top:bottom, left:right])
    assert frame.box((0, 0, *frame.size)) == expected


def test_a_square_crop_repeats_the_edge_of_the_image():
    pixels, _ = crop_of(NOISE, (0, 10, 10, 50), Cropping(square=True))
    expected = np.pad(NOISE[10:50, :25], ((0, 0), (15, 0), (0, 0)), "edge")
    np.testing.assert_array_equal(pixels, expected)


@pytest.mark.parametrize("degrees", [-40, 0, 25])
@pytest.mark.parametrize("first_corner", range(4))
def test_corners_become_those_of_the_crop_whichever_comes_first(degrees, first_corner):
    corners = cv2.boxPoints(((100, 60), (80, 20), degrees))[[1, 2, 3, 0]]
    box = *corners.min(axis=0), *corners.max(axis=0)
    listed = np.roll(corners, first_corner, axis=0)
    pixels, frame = crop_of(PLACES, box, Cropping(align="corners"), listed)
    assert frame.size == (80, 20)
    np.testing.assert_allclose(frame.corners((0, 0, 80, 20)), corners, atol=1e-3)
    centres = PLACES[:20, :80]
    np.testing.assert_allclose(pixels, frame.points(centres), atol=0.05)


def test_a_tall_line_of_text_is_turned_to_the_left():
    corners = [(50, 10), (70, 10), (70, 90), (50, 90)]
    cropping = Cropping(align="corners", turn_tall=True)
    pixels, _ = crop_of(NOISE, (50, 10, 70, 90), cropping, corners)
    np.testing.assert_array_equal(pixels, np.rot90(NOISE[10:90, 50:70]))


@pytest.mark.parametrize(("angle", "direction"), [(0, (1, 0)), (90, (0, -1))])
def test_the_line_between_two_keypoints_gets_its_angle(angle, direction):
    points = [(90, 50), (0, 0), (114, 68)]
    cropping = Cropping(align="keypoints", keypoints=(0, 2), angle=angle)
    _, frame = crop_of(NOISE, (70, 30, 130, 90), cropping, keypoints=points)
    start, _, end = in_crop(frame, points)
    np.testing.assert_allclose(end - start, np.multiply(direction, 30), atol=1e-6)


def test_a_template_is_fitted_as_by_least_squares():
    template = np.array([(0.3, 0.4), (0.7, 0.4), (0.5, 0.6), (0.4, 0.8)])
    turn = cv2.getRotationMatrix2D((0, 0), 30, 50)[:, :2]
    points = template @ turn.T + (60, 50) + np.random.default_rng(0).normal(0, 0.5, (4, 2))
    cropping = Cropping(align="keypoints", template=tuple(map(tuple, template)))
    _, frame = crop_of(NOISE, (60, 30, 120, 90), cropping, keypoints=points)
    rows = [row for x, y in template for row in ((x, -y, 1, 0), (y, x, 0, 1))]
    fitted = np.dot(rows, np.linalg.lstsq(rows, points.ravel())[0]).reshape(-1, 2)
    np.testing.assert_allclose(frame.points(template * frame.size), fitted, atol=1e-6)


@pytest.mark.parametrize(
    ("points", "message"), [([(9, 9), (9, 9)], "coincide"), ([(9, 9), (np.nan, 9)], "finite")]
)
def test_keypoints_that_give_no_direction_are_named(points, message):
    with pytest.raises(InputError, match=message):
        crop_of(NOISE, (0, 0, 20, 20), Cropping(align="keypoints"), keypoints=points)


def test_a_mask_and_its_box_come_back_to_the_image():
    _, frame = crop_of(NOISE, (20, 30, 60, 50), Cropping())
    own = np.zeros((20, 40), np.uint8, order="F")
    own[5:20, 10:15] = 1
    mapped = record_in_image({"box": [10, 5, 15, 20], "mask": encode(own)}, frame)
    assert mapped["box"] == [30, 35, 35, 50]
    np.testing.assert_array_equal(decode(mapped["mask"]), np.pad(own, ((30, 70), (20, 140))))


def test_the_pairs_for_hands_and_for_face_embeddings_are_known(shared):
    def cropping(folder, second, **stated):
        first = replace(engine.load(shared(folder)), then=Stage(second), stated_cropping=stated)
        return with_cropping(first).cropping

    hand = model_of((1, 3, 224, 224), (1, 63), (1, 1), head=Head("landmarks"))
    found = cropping("tflite/palm-lite", hand, margin=0.5)
    assert (found.align, found.keypoints, found.angle) == ("keypoints", (0, 2), 90)
    assert found.margin == 0.5
    embedding = model_of((1, 3, 112, 112), (1, 128), head=Head("embedding"))
    assert len(cropping("onnx/yunet", embedding).template) == 5
    assert cropping("tflite/palm-lite", embedding) == Cropping()
