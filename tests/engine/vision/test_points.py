"""Landmarks, SimCC poses, centroids, values and embeddings."""

import numpy as np
import pytest

import engine
from engine.model import Selection
from engine.output_settings import BoxTable, Head
from engine.tolerances import SAME_ARITHMETIC
from engine.vision.agreement import compare_answers
from engine.vision.heads.guessing import guess_head
from engine.vision.inputs.images import read_image
from engine.vision.parts import Embedding
from tests.engine.formats.onnx.models import save
from tests.engine.vision.making import model_of
from tests.engine.vision.test_heads import read


def crop(shared, photo, left, top, right, bottom):
    return read_image(shared(f"datasets/coco-val/images/{photo:012}.jpg"))[top:bottom, left:right]


def results(model, device, *images):
    with engine.compile(model, device) as network:
        return [next(engine.predict(network, image)) for image in images]


def test_face_mesh(shared, device):
    face = crop(shared, 229358, 262, 90, 322, 150)
    model = engine.load(shared("tflite/face-mesh"))
    found, absent = results(model, device, face, np.zeros_like(face))
    points = np.array(found.as_dict()["landmarks"])
    assert points.shape == (468, 3) and found.as_dict()["score"] > 0.9
    expected = [(37, 28), (22, 25), (43, 26), (37, 52)]
    np.testing.assert_allclose(points[[1, 33, 263, 152], :2], expected, atol=0.7)
    findings = found.findings(model.selection)
    (mesh,) = found.prediction.figures(findings)
    assert [each.label for each in findings] == ["face"] and len(mesh.joints) == 468
    # A contour that named a wrong point would cross the face.
    assert max(np.hypot(*np.subtract(start, end)) for start, end, _ in mesh.bones) < 6
    assert absent.as_dict()["score"] < 0.5 and not absent.findings(model.selection)


def test_head_pose(shared, device):
    face = crop(shared, 229358, 262, 90, 322, 150)
    (result,) = results(engine.load(shared("openvino/head-pose")), device, face)
    expected = {"angle_p_fc": -30.7, "angle_r_fc": 0.3, "angle_y_fc": 11.2}
    assert result.as_dict()["values"] == pytest.approx(expected, abs=0.1)


def test_a_person_is_nearer_to_themselves_than_to_another(shared, device):
    model = engine.load(shared("onnx/person-reid"))
    assert (model.preprocessing.channels, model.origins["channels"].source) == ("bgr", "evidence")
    person = read_image(shared("photos/person.jpg"))[95:380, 185:280]
    other = crop(shared, 229358, 220, 80, 380, 400)
    found = results(model, device, person, person[10:, :4:-1], other)
    first, mirrored, second = (result.prediction.part(Embedding) for result in found)
    assert first.similarity(mirrored) > first.similarity(second) + 0.3
    assert np.array_equal(np.float32(found[0].as_dict()["embedding"]), first.vector)


def record(head, *outputs, **keywords):
    result = read(head, *outputs, **keywords)
    assert result.error is None
    return result.as_dict()


@pytest.mark.parametrize("coded", [lambda p: p, lambda p: p / (64, 32), lambda p: p / (32, 16) - 1])
def test_landmarks_in_pixels_in_fractions_or_around_the_centre(coded):
    points = np.array([[20, 10], [44, 10], [32, 16], [24, 24], [40, 24]])
    found = record(Head("landmarks"), coded(points).reshape(1, 10, 1, 1))
    assert found["landmarks"] == points.tolist() and "score" not in found


def test_stated_landmarks_and_units():
    head = Head("landmarks", keypoints=(2, 3), table=BoxTable(box_units="pixels"))
    assert record(head, [[1, 2, 3, 0, 1, 0]])["landmarks"] == [[1, 2, 3], [0, 1, 0]]
    assert "No output holds 2 points" in read(head, np.zeros((1, 8))).error


def test_a_hand_is_read_in_pixels_and_not_in_metres():
    pixels = np.arange(63).reshape(1, 63)
    outputs = pixels / 1000, [[2.0]], [[-5.0]], pixels
    assert guess_head(model_of((1, 3, 64, 64), *map(np.shape, outputs))).kind == "landmarks"
    found = record(Head("landmarks"), *outputs)
    assert found["landmarks"][20] == [60, 61, 62]
    assert found["score"] == pytest.approx(0.8808, abs=1e-4)


def test_blazepose_has_33_points_of_which_the_hidden_are_not_drawn():
    points = np.tile([10.0, 20, 1, 5, 5], (39, 1))
    points[30:, 3] = -5
    result = read(Head("landmarks"), points.reshape(1, 195), [[9.0]], np.zeros((1, 117)))
    assert np.shape(result.as_dict()["landmarks"]) == (33, 5)
    (body,) = result.prediction.figures(result.findings(Selection()))
    assert len(body.joints) == 30


def test_simcc():
    xs, ys = np.zeros((1, 17, 128)), np.zeros((1, 17, 64))
    xs[0, :, 41], ys[0, :, 20] = 0.9, 0.7
    assert guess_head(model_of((1, 3, 32, 64), ys.shape, xs.shape)).kind == "pose"
    (person,) = record(Head("pose"), ys, xs)["detections"]
    assert person["keypoints"] == [[20.5, 10, 0.7]] * 17


def test_fomo_merges_neighbouring_cells():
    cells = np.zeros((1, 3, 4, 8))
    cells[0, 0] = 1
    cells[0, :, 1, 1], cells[0, :, 2, 2] = (0.1, 0.9, 0), (0.4, 0.6, 0)
    cells[0, :, 1, 2], cells[0, :, 3, 7] = (0.2, 0, 0.8), (0.3, 0.7, 0)
    found = record(Head("centroids"), cells)["detections"]
    assert [(each["index"], each["box"]) for each in found] == [
        (1, [8, 8, 24, 24]), (2, [16, 8, 24, 16]), (1, [56, 24, 64, 32]),
    ]  # fmt: skip
    assert found[0]["keypoints"] == [[15.2, 15.2, 0.9]]
    assert record(Head("centroids"), np.ones((1, 3, 4, 8)) / 3)["detections"] == []


@pytest.mark.parametrize(("dilation", "head"), [(1, "centroids"), (2, "semantic")])
def test_fomo_is_told_from_a_coarse_segmentation(dilation, head, tmp_path):
    text = f"""(float[1,3,96,96] x) => (float[] y) {{ a = Conv<strides = [8, 8]>(x, w)
        b = Conv<dilations = [{dilation}, {dilation}], auto_pad = "SAME_UPPER">(a, w)
        c = Conv<pads = [1, 1, 1, 1]>(b, w) y = Softmax<axis = 1>(c) }}"""
    assert engine.load(save(tmp_path, text, w=(3, 3, 3, 3))).head.kind == head


def test_values_are_named_by_their_outputs_or_by_labels():
    assert record(Head("values"), [[1.5]], [[2, 3]])["values"] == {"y0": 1.5, "y1": [2, 3]}
    assert record(Head("values", ("yaw", "pitch")), [[2, 3]])["values"] == {"yaw": 2, "pitch": 3}


@pytest.mark.parametrize(
    ("head", "phrase"),
    [("landmarks", "1 of its landmarks"), ("embedding", "a cosine of"), ("values", "differ by")],
)
def test_two_runs_are_compared(head, phrase):
    values = np.arange(10, 20.0)[None]
    changed = values + np.eye(10)[:1] * 8
    reference, near, far = (read(Head(head), each) for each in (values, values + 1e-3, changed))
    assert not compare_answers(reference, near, SAME_ARITHMETIC, Selection()).differences
    (difference,) = compare_answers(reference, far, SAME_ARITHMETIC, Selection()).differences
    assert phrase in difference
