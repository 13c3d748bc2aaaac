"""A head or a normalisation needs evidence, and each setting records where it came from."""

import json

import numpy as np
import onnx
import pytest

import engine
from engine.formats import adjust
from engine.graph.reference import evaluate
from engine.model import Selection
from engine.vision.inputs.samples import load_sample
from engine.vision.inputs.sources import Source
from engine.vision.preprocessing.presets import PRESETS
from engine.vision.results import interpret
from tests.engine.formats.onnx.models import save
from tests.engine.vision.test_guessing import constant, on_reference, predicted, with_ending

FEATURES = "c = Conv(x, filters, bias) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p)"


def network(folder, count, ending="y = Gemm<transB = 1>(f, rows)", outputs="y", **weights):
    """A small network whose pooled features `f` go into `ending`."""
    random = np.random.default_rng(0)
    defaults = {
        "filters": 0.3 * random.standard_normal((32, 3, 3, 3), np.float32),
        "bias": np.zeros(32, np.float32),
        "rows": random.standard_normal((count, 32), np.float32),
        "ones": np.ones(count, np.float32),
    }
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f"(float[1,3,16,16] x) => ({declared}) {{ {FEATURES} {ending} }}"
    return save(folder, text, **defaults | weights)


def warnings_of(model):
    return " ".join(note.text for note in model.explanations if note.is_warning)


def is_preset(model, name):
    return all(getattr(model.preprocessing, key) == value for key, value in PRESETS[name].items())


LINEAR = "g = Gemm<transB = 1>(f, rows)"


@pytest.mark.parametrize(
    ("count", "ending", "outputs", "head"),
    [
        (5, f"{LINEAR} y = Identity(g)", "y", "classify"),
        (196, f"{LINEAR} y = Identity(g)", "y", "classify"),
        (1000, f"{LINEAR} y = Identity(g) z = Identity(f)", "y z", "classify"),
        (256, f"{LINEAR} y = Softmax(g)", "y", "classify"),
        (256, f"{LINEAR} logits = Identity(g)", "logits", "classify"),
        (1, f"{LINEAR} y = Sigmoid(g)", "y", "classify"),
        (1, f"{LINEAR} y = Identity(g)", "y", "raw"),
        (256, f"{LINEAR} y = Identity(g)", "y", "embedding"),
        (100, f"{LINEAR} image_embeds = Identity(g)", "image_embeds", "embedding"),
        (100, f"{LINEAR} n = ReduceL2(g) y = Div(g, n)", "y", "embedding"),
        (256, f"{LINEAR} y = Sigmoid(g)", "y", "raw"),
        (256, f"{LINEAR} y = Identity(g) z = Identity(f)", "y z", "raw"),
        (3, f"{LINEAR} angles = Identity(g)", "angles", "values"),
        (1, f"{LINEAR} y = Identity(g) z = Neg(g)", "y z", "values"),
        (2, f"{LINEAR} prob = Softmax(g) age = ReduceMax(g)", "prob age", "values"),
        (3, f"{LINEAR} angle = Softmax(g)", "angle", "classify"),
        (196, f"{LINEAR} landmarks = Identity(g)", "landmarks", "landmarks"),
        (100, f"{LINEAR} y = BatchNormalization(g, ones, ones, ones, ones)", "y", "raw"),
        (10, f"{LINEAR} y = Identity(g) z = Sigmoid(g)", "y z", "raw"),
        (10, "y = Identity(f)", "y", "raw"),
    ],
)
def test_a_vector_is_read_as_classes_only_on_evidence(tmp_path, count, ending, outputs, head):
    model = engine.load(network(tmp_path, count, ending, outputs))
    assert model.head.kind == head and not model.undecided
    assert ("--head classify" in " ".join(model.notes)) == (head == "raw")


def test_the_last_weights_tell_classes_from_coordinates(tmp_path):
    random = np.random.default_rng(0)
    rows = random.standard_normal((128, 32), np.float32)
    assert engine.load(network(tmp_path, 128, rows=rows - rows.mean(0))).head.kind == "classify"
    moving_together = np.tile(rows[:2], (68, 1)) + random.standard_normal((136, 32), np.float32)
    assert engine.load(network(tmp_path, 136, rows=moving_together)).head.kind == "landmarks"


def test_labels_beside_the_file_are_evidence(tmp_path):
    path = network(tmp_path, 64)
    assert engine.load(path).head.kind == "embedding"
    (tmp_path / "labels.txt").write_text("\n".join(f"kind{n}x" for n in range(64)))
    assert engine.load(path).head.labels[1] == "kind1x"


def test_the_scores_need_not_be_the_first_output(tmp_path, picture):
    ending = "features = Identity(f) logits = Gemm<transB = 1>(f, rows)"
    result = on_reference(engine.load(network(tmp_path, 5, ending, "features logits")), picture)
    assert result.findings(Selection())[0].index == result.outputs["logits"].argmax()


@pytest.mark.parametrize(
    ("name", "stride", "head"),
    [("y", 4, "raw"), ("heatmaps", 4, "pose"), ("logits", 4, "semantic"), ("y", 1, "semantic")],
)
def test_a_small_map_may_hold_keypoints_or_classes(tmp_path, name, stride, head):
    layers = f"a = Conv<strides = [{stride}, {stride}]>(x, v) b = Conv(a, v) {name} = Conv(b, w)"
    weights = {"v": np.ones((3, 3, 1, 1), np.float32), "w": np.ones((21, 3, 1, 1), np.float32)}
    path = save(tmp_path, f"(float[1,3,32,32] x) => (float[] {name}) {{ {layers} }}", **weights)
    assert engine.load(path).head.kind == head


def test_a_softmax_detectors_background_makes_no_boxes(shared):
    model = engine.load(shared("onnx/ultraface/version-RFB-320.onnx"))
    result = predicted(model, shared("datasets/coco-val/images/000000519208.jpg"))
    (face,) = result.findings(Selection(threshold=0.5))
    assert face.score == pytest.approx(0.996, abs=0.01)
    assert face.box == pytest.approx((304, 91, 395, 228), abs=2)


@pytest.mark.parametrize(
    ("producer", "preset", "assumed"),
    [("tf2onnx", "signed", False), ("pytorch", "imagenet", True), ("onnx-caffe2", "caffe", True)],
)
def test_a_classifier_follows_its_framework(tmp_path, producer, preset, assumed):
    proto = onnx.load(path := network(tmp_path, 5))
    proto.producer_name = producer
    onnx.save(proto, path)
    model = engine.load(path)
    assert is_preset(model, preset)
    assert model.assumes("normalisation") == bool(warnings_of(model)) == assumed


@pytest.mark.parametrize(
    ("low", "high", "preset"),
    [(-1, 1, "signed"), (0, 1, "0-1"), (0, 255, "0-255"), (-2.1, 2.62, "imagenet"), (-5, 9, None)],
)
def test_the_input_quantisers_range_gives_the_normalisation(tmp_path, low, high, preset):
    scale = np.float32((high - low) / 255)
    text = """(float[1,3,4,4] x) => (float[] y) { q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z) p = GlobalAveragePool(d) f = Flatten(p) y = Softmax(f) }"""
    model = engine.load(save(tmp_path, text, s=scale, z=np.uint8(round(-low / scale))))
    assert is_preset(model, preset or "imagenet")
    assert model.origins["normalisation"].source == ("evidence" if preset else "default")
    assert is_preset(adjust(model, head="raw"), preset or "imagenet")


def test_the_first_weights_show_an_input_of_bytes(tmp_path, shared):
    filters = np.random.default_rng(0).standard_normal((32, 3, 3, 3), np.float32) / 800
    bias = -115 * filters.sum(axis=(1, 2, 3))
    model = engine.load(network(tmp_path, 5, filters=filters, bias=bias))
    assert is_preset(model, "0-255") and model.preprocessing.channels == "bgr"
    assert "channel order" in warnings_of(model) and not model.assumes("normalisation")
    yunet = engine.load(shared("onnx/yunet/face_detection_yunet_2026may.onnx"))
    assert is_preset(yunet, "0-255") and yunet.preprocessing.channels == "bgr"


def test_an_assumption_outlasts_saving_and_ends_with_a_setting(tmp_path):
    from engine.formats import write_onnx

    model = engine.load(network(tmp_path, 1000))
    engine.save_definition(model, tmp_path / "saved.toml")
    write_onnx(model, tmp_path / "saved.onnx")
    for path in tmp_path / "saved.toml", tmp_path / "saved.onnx":
        saved = engine.load(path)
        assert saved.assumes("normalisation") and saved.assumes("labels")
        assert not warnings_of(adjust(saved, preset="signed", labels="none"))


def test_the_guesses_in_an_earlier_releases_export_become_origins(tmp_path):
    notes = [
        "Trained on drawings.",
        "The head is a guess from the output's shape: classify. So is the preprocessing: crop.",
    ]
    stored = {"format": 1, "preprocessing": {}, "head": {"kind": "classify"}, "timing_only": False}
    metadata = {"layerscope": json.dumps(stored | {"notes": notes})}
    model = engine.load(constant(tmp_path, [[2, 0.5]], metadata))
    assert model.assumes("normalisation") and model.remarks == ("Trained on drawings.",)


def test_scores_that_share_a_scale_with_boxes_are_an_error(tmp_path, shared):
    ending = "q = QuantizeLinear(x, step, zero) y = DequantizeLinear(q, step, zero)"
    weights = {"step": np.float32(2.5), "zero": np.uint8(0)}
    model = engine.load(with_ending(shared, tmp_path, "yolov8n", ending, weights), head="yolov8")
    sample = load_sample(model, Source(shared("photos/dog.jpg")))
    result = interpret(model, sample, [np.zeros((1, 84, 8400), np.float32)])
    assert "cannot hold a score" in result.error


def test_metadata_wins_over_what_the_values_suggest(tmp_path, picture):
    table = np.zeros((1, 6, 84 * 4))
    table[0, :4] = 8
    table[0, :, 7] = [100, 100, 120, 110, 0.9, 0]
    path = constant(tmp_path, table, {"task": "detect", "names": "['a', 'b']"}, side=128)
    model = engine.load(path)
    sample = load_sample(model, Source(picture))
    (found,) = interpret(model, sample, evaluate(model.graph, *sample.arrays(model))).findings(
        Selection()
    )
    assert found.box == pytest.approx((20, 22.5, 64, 64))


def test_an_rt_detr_is_known_under_any_file_name(tmp_path):
    metadata = {"task": "detect", "names": "['a', 'b']", "description": "Ultralytics best model"}
    path = constant(tmp_path, np.full((1, 300, 6), 0.5), metadata | {"head": "RTDETRDecoder"})
    model = engine.load(path)
    assert (model.head.kind, model.preprocessing.resize) == ("detr", "stretch")
