"""Detectors with anchors: recognised without flags, and decoded as their own code does."""

import numpy as np
import onnx
import pytest

import engine
from engine.anchors import AnchorScheme
from engine.formats import adjust, write_onnx
from engine.model import Selection
from engine.output_settings import Head
from engine.vision.heads import decode, predicted_parts
from engine.vision.inputs.images import read_image
from engine.vision.parts import Boxes, Keypoints, Masks
from tests.engine.formats.onnx.models import on_host, onnx_runtime, random_inputs, save
from tests.engine.vision.anchored import DESIGNS, HEIGHT, WIDTH, Design, build, tables
from tests.engine.vision.making import model_of
from tests.engine.vision.test_evidence import warnings_of

FACE = "datasets/coco-val/images/000000519208.jpg"
HAND = "datasets/coco-val/images/000000160012.jpg"
TRAINED = {
    "tflite/blazeface-short": (FACE, None, [("face", 0.771, (298, 122, 397, 221))], 6),
    "tflite/palm-lite": (HAND, None, [("palm", 0.694, (410, 65, 459, 114))], 7),
    "onnx/ultraface": (FACE, None, [("face", 0.996, (304, 91, 395, 228))], 0),
    "onnx/yunet": (FACE, (320, 320), [("face", 0.849, (293, 97, 419, 211))], 5),
    "onnx/nanodet-m": (
        "photos/dog.jpg", None,
        [("bicycle", 0.585, (116, 130, 568, 455)), ("car", 0.539, (471, 75, 709, 168))], 0,
    ),
}  # fmt: skip


def predict(model, device, image):
    with engine.compile(model, device) as network:
        (result,) = engine.predict(network, image)
    return result.as_dict()


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.rotating(1)
def test_trained_detectors_need_no_flags(name, shared, device):
    photo, size, expected, point_count = TRAINED[name]
    model = engine.load(shared(name), input_size=size)
    assert "preprocessing" in " ".join(model.notes) and "Nothing shows" not in warnings_of(model)
    image = read_image(shared(photo))
    top = 0
    if model.preprocessing.resize == "letterbox":  # The reference pads before it resizes.
        height, width, _ = image.shape
        top = (width - height) // 2
        image = np.pad(image, ((top, width - height - top), (0, 0), (0, 0)))
    detections = predict(model, device, image)["detections"]
    if "ultraface" in name:  # It has a second box of 0.41, which its usual threshold removes.
        assert len(detections) == 1
    for label, score, box in expected:
        box = np.add(box, (0, top, 0, top))
        found = next(each for each in detections if each["label"] == label)
        assert found["score"] == pytest.approx(score, abs=0.005)
        assert found["box"] == pytest.approx(box, abs=2)
        points = np.reshape(found.get("keypoints", []), (point_count, 3))[:, :2]
        margin = (box[2] - box[0]) / 2
        assert (points > np.subtract(box[:2], margin)).all()
        assert (points < np.add(box[2:], margin)).all()


@pytest.mark.parametrize("family", DESIGNS)
def test_a_family_is_recognised_and_decoded(family, tmp_path):
    design = DESIGNS[family]
    path = build(tmp_path, design, activation="LeakyRelu")
    model = engine.load(path)
    assert (model.head.kind, model.head.family) == ("anchors", family)
    (x,) = random_inputs(model.graph)
    outputs = onnx_runtime(path, x)
    expected = sorted(design.decode(*tables(design, outputs)), key=lambda each: -each[1])
    floor = float(expected[9][1] + expected[10][1]) / 2
    classes, scores, boxes, points = zip(*expected[:10], strict=True)

    prediction = decode(model, on_host(model, x), None, floor)
    assert tuple(map(type, prediction.parts)) == predicted_parts(model)
    found = prediction.part(Boxes)
    assert found.indices.tolist() == list(classes)
    np.testing.assert_allclose(found.scores, scores, atol=1e-5)
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-2)
    if len(points[0]):
        np.testing.assert_allclose(prediction.part(Keypoints).points[..., :2], points, atol=1e-2)


def packed(folder, scores, boxes, strides):
    """A table of 5 + 32 values for each cell, in which either part may have a sigmoid."""
    design = Design(dict.fromkeys(strides, 1), [("a", 5, scores), ("b", 32, boxes)], None)
    proto = onnx.load(path := build(folder, design))
    proto.graph.node.append(onnx.helper.make_node("Concat", ["a", "b"], ["y"], axis=2))
    del proto.graph.output[1]
    proto.graph.output[0].name = "y"
    onnx.save(proto, path)
    return engine.load(path).head


def test_one_table_of_scores_and_bins_is_told_from_other_tables(tmp_path):
    assert packed(tmp_path, "Sigmoid", "Identity", (8, 16, 32, 64)).family == "nanodet-plus"
    assert packed(tmp_path, "Sigmoid", "Identity", (8, 16, 32)).family == "nanodet"
    assert packed(tmp_path, "Identity", "Sigmoid", (8, 16, 32)).kind != "anchors"
    assert packed(tmp_path, "Identity", "Identity", (8, 16, 32)).kind != "anchors"


def test_fitting_shapes_alone_are_no_evidence(tmp_path):
    assert engine.load(build(tmp_path, DESIGNS["yolov2-tiny-voc"])).head.kind == "raw"
    design = DESIGNS["retinaface"]
    decoded = Design(design.anchors, [("a", 4, "Exp"), *design.outputs[1:]], None)
    assert engine.load(build(tmp_path, decoded)).head.kind == "raw"


def test_an_open_input_size_becomes_the_familys(tmp_path):
    path = build(tmp_path, DESIGNS["scrfd"], size="H,W")
    model = engine.load(path)
    assert model.image_shape == (640, 640, 3) and not warnings_of(model)
    assert engine.load(path, input_size=(320, 160)).image_shape == (320, 160, 3)


def test_a_familys_settings_are_saved_and_can_be_changed(tmp_path):
    model = engine.load(build(tmp_path, DESIGNS["retinaface"]))
    assert (model.selection.threshold, model.head.labels) == (0.6, ("background", "face"))
    engine.save_definition(model, tmp_path / "saved.toml")
    write_onnx(model, tmp_path / "exported.onnx")
    for name in "saved.toml", "exported.onnx":
        again = engine.load(tmp_path / name)
        assert (again.head, again.selection) == (model.head, model.selection)
        assert again.preprocessing == model.preprocessing
    (tmp_path / "low.toml").write_text('network = "net.onnx"\n[results]\nthreshold = 0.25')
    engine.save_definition(engine.load(tmp_path / "low.toml"), tmp_path / "low.toml")
    assert engine.load(tmp_path / "low.toml").selection.threshold == 0.25
    raw = adjust(model, head="raw")
    assert (raw.selection, raw.head.labels, raw.head.family) == (Selection(), (), "")


def test_anchors_that_vary_within_a_family_get_a_warning(tmp_path):
    path = build(tmp_path, DESIGNS["efficientdet-lite"])
    assert "does not hold its anchors" in warnings_of(engine.load(path))
    chosen = engine.load(path, family="efficientdet")
    assert "anchors" not in warnings_of(chosen) and chosen.preprocessing.resize != "stretch"
    with pytest.raises(engine.Error, match="The levels have 96, 24, 6 anchors"):
        engine.load(path, family="yunet")
    with pytest.raises(engine.Error, match="Choose from blazeface"):
        engine.load(path, family="nothing")


RAW_YOLOV8 = """
network = "cut.onnx"
[input]
resize = "letterbox"
[output]
labels = "coco"
[output.anchors]
strides = [8, 16, 32]
outputs = ["boxes", "scores"]
box = "distances"
bins = 16
"""


def test_a_definition_spells_out_an_unknown_family(tmp_path, shared, device):
    """YOLOv8, cut before its decoding as it is for NPUs, must find what the whole network finds."""
    whole = shared("onnx/yolov8n/yolov8n.onnx")
    maps = [
        f"/model.22/cv{branch}.{level}/cv{branch}.{level}.2/Conv_output_0"
        for branch in (3, 2)
        for level in range(3)
    ]
    onnx.utils.extract_model(whole, tmp_path / "cut.onnx", ["images"], maps)
    (tmp_path / "cut.toml").write_text(RAW_YOLOV8)
    model = engine.load(tmp_path / "cut.toml", input_size=(320, 256))
    found = predict(model, device, shared("photos/dog.jpg"))["detections"]
    expected = predict(engine.load(whole, input_size=(320, 256)), device, shared("photos/dog.jpg"))
    assert len(found) >= 3
    for ours, theirs in zip(found, expected["detections"], strict=True):
        assert [ours["score"], *ours["box"]] == pytest.approx(
            [theirs["score"], *theirs["box"]], 1e-3
        )
    engine.save_definition(model, tmp_path / "again.toml")
    write_onnx(model, tmp_path / "again.onnx")
    for name in "again.toml", "again.onnx":
        assert engine.load(tmp_path / name).head.scheme == model.head.scheme


@pytest.mark.parametrize(
    ("shape", "index"),
    [
        ((1, 12, 2, 3), (0, slice(6, 12), 1, 2)),
        ((1, 2, 3, 12), (0, 1, 2, slice(6, 12))),
        ((1, 2, 2, 3, 6), (0, 1, 1, 2)),
        ((1, 12, 6), (0, 11)),
        ((1, 6, 12), (0, slice(None), 11)),
    ],
)
def test_every_arrangement_of_an_output(shape, index):
    """The last anchor of a YOLOv5 grid, in maps and tables."""
    scheme = AnchorScheme(
        strides=(32,), sizes=(((5, 5), (10, 20)),), offset=-0.5, shift="cell", box_sigmoid="all",
        size="square", variances=(2, 2), outputs=("boxes+objectness+scores",),
    )  # fmt: skip
    output = np.full(shape, -20, np.float32)
    output[index] = 0, 0, 0, 0, 20, 0
    model = model_of((1, 3, HEIGHT, WIDTH), shape, head=Head("anchors", scheme=scheme))
    (found,) = decode(model, [output], None, 0.1).select(Selection())
    assert (found.score, found.box) == (0.5, (75, 38, 85, 58))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "'strides' is missing"),
        ("strides = [0]", "'strides' cannot be 0"),
        ("strides = [8]\nbin = 8", "Did you mean 'bins'"),
        ("strides = [8, 16]\nsizes = [[16, 32]]", "for each of the 2 strides"),
        ("strides = [8]\noutputs = ['boxes']", "It needs boxes and scores"),
        ("strides = [8]\npoints = 5", "must say where they are"),
        ("strides = [8]", "The levels have 96 anchors, which 'a' does not"),
        ("strides = [8, 16, 32]\nsizes = [[1, 2], [1, 2], [1, 2]]", "Each level needs 2 outputs"),
    ],
)
def test_mistakes_in_the_anchors_are_named(keys, message, tmp_path):
    build(tmp_path, DESIGNS["retinaface"])
    (tmp_path / "net.toml").write_text(f'network = "net.onnx"\n[output.anchors]\n{keys}')
    with pytest.raises(engine.Error, match=message):
        engine.load(tmp_path / "net.toml")


def test_torchvisions_lists_with_masks(tmp_path):
    text = """(float[1,3,8,8] x) => (float[2,4] boxes, int64[2] labels, float[2] scores,
        float[2,1,8,8] masks) {
        m = ReduceMean<keepdims = 0>(x) boxes = Add(m, b) scores = Add(m, s) masks = Add(m, k)
        n = Add(m, l) labels = Cast<to = 7>(n) }"""
    masks = np.zeros((2, 1, 8, 8), np.float32)
    masks[1, 0, 2:4, 1:7] = 1
    boxes = np.float32([[0, 0, 2, 2], [0, 1, 8, 6]])
    path = save(tmp_path, text, b=boxes, s=np.float32([0.3, 0.9]), l=np.float32([1, 2]), k=masks)
    model = engine.load(path)
    assert (model.head.kind, predicted_parts(model)) == ("detections", (Boxes, Masks))
    prediction = decode(model, on_host(model, np.zeros((1, 3, 8, 8), np.float32)), None, 0.01)
    (found,) = prediction.select(model.selection)
    assert (found.index, found.box) == (2, (0, 1, 8, 6))
    (ring,) = prediction.part(Masks).rings(found)
    assert [*ring.min(axis=0), *ring.max(axis=0)] == pytest.approx([1, 2, 7, 4], abs=0.1)
