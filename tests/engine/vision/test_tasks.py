"""Each task's head on outputs whose answer is known, for a letterboxed picture."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools import mask

from engine.input_settings import Preprocessing
from engine.model import Selection
from engine.output_settings import BoxTable, Head
from engine.tolerances import OTHER_VARIANT, SAME_ARITHMETIC
from engine.vision import compare_answers
from engine.vision.exports.drawing import annotated_image
from engine.vision.inputs.samples import image_sample
from engine.vision.inputs.sources import Source
from engine.vision.outlines import checked_rle
from engine.vision.parts.oriented import probiou
from engine.vision.results import interpret
from tests.engine.vision.making import model_of

PICTURE = np.full((64, 128, 3), (200, 40, 40), np.uint8)
"""In the input of 64x64 it has half its size, and starts 16 rows down."""
CELLS = 84
LETTERBOX = Preprocessing("letterbox")


def result_of(head, *outputs, preprocessing=LETTERBOX, channels=3):
    outputs = [np.asarray(output, np.float32) for output in outputs]
    model = model_of((1, channels, 64, 64), *(o.shape for o in outputs), head=head)
    model = replace(model, preprocessing=preprocessing)
    result = interpret(model, image_sample(model, Source(Path("a.png")), PICTURE), outputs)
    assert result.error is None and annotated_image(result, Selection()).size == (128, 64)
    return result


def detections(head, *outputs):
    return result_of(head, *outputs).as_dict()["detections"]


def table(*rows, count=CELLS):
    whole = np.zeros((1, count, len(rows[0])), np.float32)
    whole[0, : len(rows)] = rows
    return whole


def spellings(box, extra, shares=()):
    """A centred box of class 1 of 2, with `extra` after it. `shares` are its places among those."""
    x, y, w, h = box
    raw = table([*box, 0, 0.9, *extra])
    small = raw.copy()
    small[..., [0, 1, 2, 3, *(6 + n for n in shares)]] /= 64
    return {
        "columns": raw.transpose(0, 2, 1), "rows": raw, "shares": small.transpose(0, 2, 1),
        "anchors": table([*box, 1, 0, 0.9, *extra], count=3 * CELLS),
        "chosen": table([x - w / 2, y - h / 2, x + w / 2, y + h / 2, 0.9, 1, *extra], count=300),
    }  # fmt: skip


WAYS = list(spellings((0, 0, 0, 0), ()))


def blobs(seed):
    return np.random.default_rng(seed).standard_normal((1, 5, 16, 16), np.float32)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_a_mask_is_its_enlarged_logits_within_its_box(way, last):
    weights, planes = [1, -2, 0.5, 0, 1], blobs(0)
    outputs = [
        spellings((30, 30, 40, 20), weights)[way],
        planes.transpose(0, 2, 3, 1) if last else planes,
    ]
    (found,) = detections(Head("segment"), *outputs[:: -1 if last else 1])
    logits = cv2.resize(np.tensordot(weights, planes[0], 1), (128, 128))[32:96]
    expected = np.zeros((64, 128), bool)
    expected[8:48, 20:100] = logits[8:48, 20:100] > 0
    assert (found["index"], found["box"]) == (1, [20, 8, 100, 48])
    assert np.array_equal(mask.decode(found["mask"]), expected)
    assert checked_rle(found["mask"]) == found["mask"]


def differences(reference, other, tolerance=OTHER_VARIANT):
    return list(compare_answers(reference, other, tolerance, Selection()).differences)


def test_masks_outlast_slimming_and_are_compared():
    rows = spellings((30, 30, 40, 20), [1, 0, 0, 0, 0])["rows"]
    a, b = (result_of(Head("segment"), rows, blobs(seed)) for seed in (0, 1))
    slim = a.slim(Selection())
    assert slim.as_dict() == a.as_dict() and differences(a, slim) == []
    assert "another mask" in differences(slim, b)[0]
    assert "another mask" in differences(b, a, SAME_ARITHMETIC)[0]
    (found,) = a.findings(Selection())
    polygon = np.reshape(a.prediction.label_numbers(found, a.size), (-1, 2)) * a.size
    traced = mask.frPyObjects([polygon.ravel().tolist()], 64, 128)
    assert mask.iou(traced, [a.as_dict()["detections"][0]["mask"]], [0]) > 0.9


@pytest.mark.parametrize("way", WAYS)
def test_yolo_keypoints(way):
    output = spellings((30, 30, 40, 20), [20, 24, 0.75, 40, 36, 0.25], (0, 1, 3, 4))[way]
    for head in Head("pose", keypoints=(2, 3)), Head("pose", ("a", "b")):
        (found,) = detections(head, output)
        assert found["index"] == 1 and found["keypoints"] == [[40, 16, 0.75], [80, 40, 0.25]]


def test_movenet_and_heat_maps():
    places = np.column_stack([np.arange(17) % 4 + 6, np.arange(17) % 8 + 2])  # Rows, columns of 16.
    expected = [[8 * x, 8 * y - 32, 0.5] for y, x in places.tolist()]
    one, maps = np.column_stack([places / 16, [0.5] * 17]), np.zeros((1, 17, 16, 16))
    maps[0, np.arange(17), *places.T] = 0.5
    several = table([*one.ravel(), 0.25, 0.125, 0.75, 0.625, 0.8], count=6)
    for output in one[None, None], maps, maps.transpose(0, 2, 3, 1), several:
        (found,) = detections(Head("pose"), output)
        assert found["keypoints"] == expected
    assert (found["box"], found["score"]) == ([16, 0, 80, 64], 0.8)


def test_turned_boxes_suppress_only_those_that_lie_alike():
    rows = [
        [32, 32, 20, 4, score, angle] for score, angle in ((0.9, 0.8), (0.8, 0.85), (0.7, -0.8))
    ]
    found = detections(Head("obb"), table(*rows).transpose(0, 2, 1))
    assert [each["score"] for each in found] == [0.9, 0.7]
    expected = cv2.boxPoints(((64, 32), (40, 8), np.degrees(0.8)))
    assert np.allclose(sorted(found[0]["corners"]), sorted(expected.tolist()), atol=0.01)
    chosen = table(*([*row[:5], 0, row[5]] for row in rows), count=300)
    assert len(detections(Head("obb"), chosen)) == 3
    square = np.array([[0, 0], [6, 0], [6, 6], [0, 6]])
    assert probiou(square, np.add(square, [3, 0])) == pytest.approx(1 - (1 - np.exp(-3 / 8)) ** 0.5)


def test_every_spelling_of_a_detr():
    boxes, logits = np.tile([0.5, 0.5, 0.25, 0.25], (1, 9, 1)), np.full((1, 9, 3), -30.0)
    logits[0, :2, 1] = np.log(4)
    nothing = np.concatenate([logits, np.zeros((1, 9, 1))], axis=2)
    scores = 1 / (1 + np.exp(-logits))
    listed = np.ones((1, 9)), np.tile([24, 24, 40, 40], (1, 9, 1)), scores[..., 1]
    for head, outputs in (
        (Head("detr"), (logits, boxes)),
        (Head("detr", ("a", "b", "c")), (boxes, nothing)),
        (Head("detr", table=BoxTable(score="softmax")), (boxes, nothing)),
        (Head("detr"), [np.concatenate([boxes, scores], axis=2)]),
        (Head("detr"), [np.concatenate([boxes, scores[..., 1:2], listed[0][..., None]], axis=2)]),
        (Head("detr"), listed),
    ):
        found = [(d["index"], d["score"], d["box"]) for d in detections(head, *outputs)]
        assert found == [(1, 0.8, [48, 16, 80, 48])] * 2


def test_regions_are_in_line_with_the_picture():
    scores = np.zeros((1, 4, 16, 16))
    scores[0, 0], scores[0, 2, :, :4], scores[0, 3, :3] = 0.5, 1, 0.6  # The last is in the bar.
    for output in scores, scores.transpose(0, 2, 3, 1):
        result = result_of(Head("semantic", tuple("abcd")), output)
        assert result.slim(Selection()).as_dict()["regions"] == [
            {"index": 0, "label": "a", "share": 0.75}, {"index": 2, "label": "c", "share": 0.25},
        ]  # fmt: skip
        assert (result.prediction.images()["mask"] == [2] * 32 + [0] * 96).all()
    other = result_of(Head("semantic"), scores[:, 2:3] - 0.5)
    assert other.as_dict()["regions"][1] == {"index": 1, "label": "foreground", "share": 0.25}
    assert differences(result, other) == ["25.0% of the pixels have another class"]


def test_depth_leaves_out_the_bars():
    result = result_of(Head("depth"), np.tile(np.arange(64)[:, None], (1, 1, 64)))
    assert result.as_dict()["depth"] == {"min": 16, "max": 47}
    saved = result.prediction.images()["depth"]
    assert saved.shape == (64, 128) and (saved[0, 0], saved[-1, 0]) == (0, 65535)


def test_a_model_of_brightness_keeps_the_colours_and_its_growth():
    grey = cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY)[0, 0] / 255
    result = result_of(Head("picture"), np.full((1, 1, 256, 256), grey), channels=1)
    saved = result.prediction.images()["filtered"]
    assert saved.shape == (128, 256, 3) and abs(saved.astype(int) - PICTURE[0, 0]).max() <= 1
