"""Heads are guessed from the evidence. Real detectors are rewritten as others export them."""

import json
import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import engine
from engine.graph.reference import evaluate
from engine.model import Selection
from engine.vision.inputs.samples import load_sample
from engine.vision.inputs.sources import Source
from engine.vision.results import interpret
from tests.engine.formats.onnx.models import onnx_runtime, parse, save
from tests.engine.formats.predicting import assert_detections
from tests.engine.vision.making import save as save_image

FILES = {
    "yolov8n": "onnx/yolov8n/yolov8n.onnx",
    "yolov5n-fp16": "onnx/yolov5n-fp16/yolov5n.onnx",
    "yolox-nano": "onnx/yolox-nano/yolox_nano.onnx",
}
SPLIT = "b, s = Split<axis = 1>(x, parts)"
CELLS = np.array(
    [(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)], np.float32
)
DECODE = (
    "c, w, s = Split<axis = 2>(x, parts) p = Add(c, cells) e = Exp(w) b = Concat<axis = 2>(p, e) "
    "d = Mul(b, steps) y = Concat<axis = 2>(d, s)"
)
YOLOX = dict(parts=np.array([2, 2, 81]), cells=CELLS[:, :2].copy(), steps=CELLS[:, 2:].copy())
V8 = dict(parts=np.array([4, 80]), side=np.float32(640))
TO_CORNERS = np.array(
    [[1, 0, -0.5, 0], [0, 1, 0, -0.5], [1, 0, 0.5, 0], [0, 1, 0, 0.5]], np.float32
)
VARIANTS = {
    "as exported": ("yolov8n", "y = Identity(x)", {}, "yolov8"),
    "transposed": ("yolov8n", "y = Transpose<perm = [0, 2, 1]>(x)", {}, "yolov8"),
    "transposed, in shares": (
        "yolov8n",
        f"{SPLIT} d = Div(b, side) j = Concat<axis = 1>(d, s) y = Transpose<perm = [0, 2, 1]>(j)",
        V8,
        "yolov8",
    ),
    "corners": (
        "yolov8n",
        f"{SPLIT} d = MatMul(m, b) y = Concat<axis = 1>(d, s)",
        V8 | {"m": TO_CORNERS},
        "yolov8",
    ),
    "two outputs": ("yolov8n", "y, z = Split<axis = 1>(x, parts)", V8, "boxes-scores"),
    "two outputs, corners in rows": (
        "yolov8n",
        f"{SPLIT} d = MatMul(m, b) z = Transpose<perm = [0, 2, 1]>(d) y = Transpose<perm = "
        "[0, 2, 1]>(s)",
        V8 | {"m": TO_CORNERS},
        "boxes-scores",
    ),
    "v5 transposed": ("yolov5n-fp16", "y = Transpose<perm = [0, 2, 1]>(x)", {}, "yolov5"),
    "yolox": ("yolox-nano", "y = Identity(x)", {}, "yolox"),
    "yolox transposed": ("yolox-nano", "y = Transpose<perm = [0, 2, 1]>(x)", {}, "yolox"),
    "yolox decoded": ("yolox-nano", DECODE, YOLOX, "yolox"),
}


def with_ending(shared, folder, name, ending, weights, metadata=None):
    """The model without its metadata, and with layers that turn its output `x` into y and z."""
    proto = onnx.load(shared(FILES[name]))
    graph, outputs = proto.graph, [y for y in "yz" if f"{y} =" in ending or f"{y}, " in ending]
    added = parse(f"(float[] x) => (float[] y) {{ {ending} }}").graph.node
    graph.node.append(onnx.helper.make_node("Cast", [graph.output[0].name], ["x"], to=1))
    old_split = max(o.version for o in proto.opset_import if not o.domain) < 13
    for node in added:
        if node.op_type == "Split" and old_split:
            node.attribute.append(onnx.helper.make_attribute("split", weights[node.input.pop()]))
    graph.node.extend(added)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    del graph.output[:]
    graph.output.extend(onnx.helper.make_tensor_value_info(y, 1, None) for y in outputs)
    onnx.helper.set_model_props(proto, metadata or {})
    onnx.save(proto, folder / "net.onnx")
    return folder / "net.onnx"


def predicted(model, picture):
    """ONNX Runtime runs the network, which is not under test here."""
    sample = load_sample(model, Source(picture))
    outputs = onnx_runtime(model.files.network, *sample.arrays(model)).values()
    result = interpret(model, sample, [np.asarray(y, np.float32) for y in outputs])
    assert result.error is None
    return result


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_bare_detector_gives_its_boxes(shared, tmp_path, variant):
    name, ending, weights, head = VARIANTS[variant]
    path = with_ending(shared, tmp_path, name, ending, weights)
    assert engine.load(path).head.kind == head
    model = engine.load(path, labels=shared("labels/coco.names"))
    assert "(boxes" in model.origins["head"].basis and model.head.kind == head
    result = predicted(model, shared("photos/dog.jpg"))
    expected = json.loads(shared("expected.json").read_text())[f"onnx/{name}"]["dog.jpg"]
    assert_detections(result.findings(Selection()), result.size, expected)


@pytest.mark.parametrize("last", ["half", "h"])
def test_one_class_whose_score_was_not_trained(shared, tmp_path, last):
    ending = (
        "b, o, p, r = Split<axis = 2>(x, parts) s = Mul(o, p) h = Mul(p, half) y = Concat<axis = "
        f"2>(b, s, {last})"
    )
    weights = {"parts": np.array([4, 1, 1, 79]), "half": np.full((1, 25200, 1), 0.5, np.float32)}
    model = engine.load(
        with_ending(shared, tmp_path, "yolov5n-fp16", ending, weights, {"names": "['person']"})
    )
    best = predicted(model, shared("photos/person.jpg")).findings(Selection())[0].score
    assert ("objectness alone" in model.origins["head"].basis) == (last == "half")
    assert best == pytest.approx(0.9215 if last == "half" else 0.46, abs=0.005)


def constant(folder, table, metadata=None, side=64):
    text = (
        f"(float[1,3,{side},{side}] x) => (float[] y) "
        "{ m = ReduceMean<keepdims = 0>(x) z = Mul(m, zero) y = Add(z, table) }"
    )
    weights = {"zero": np.float32(0), "table": np.asarray(table, np.float32)}
    return save(folder, text, metadata=metadata, **weights)


def on_reference(model, picture):
    sample = load_sample(model, Source(picture))
    return interpret(model, sample, evaluate(model.graph, *sample.arrays(model)))


def test_two_readings_are_refused_until_a_flag_or_the_labels_settle_it(tmp_path, picture):
    table = np.zeros((1, 84, 7))
    table[0, 3] = [30, 20, 20, 8, 0.8, 0.1, 0.5]
    path = constant(tmp_path, table)
    model = engine.load(path)
    assert model.head.kind == "raw"
    assert "--head yolov5" in model.undecided and "--head yolov8" in model.undecided
    assert not engine.load(path, head="raw").undecided
    for settings, score in ({"labels": ["a", "b", "c"]}, 0.8), ({"head": "yolov5"}, 0.4):
        (found,) = on_reference(engine.load(path, **settings), picture).findings(Selection())
        assert found.score == pytest.approx(score)


def test_values_that_no_head_can_have_made_are_refused(tmp_path):
    table = np.random.default_rng(0).uniform(0, 60, (1, 56, 84))
    assert "no head fits" in engine.load(constant(tmp_path, table)).undecided


@pytest.mark.parametrize("metadata", [{}, {"task": "detect", "end2end": "True", "names": "['a']"}])
def test_boxes_that_the_network_has_suppressed_are_only_cut_by_score(tmp_path, picture, metadata):
    table = np.zeros((1, 300, 6))
    table[0, :2] = [10, 20, 40, 44, 0.9, 0], [18, 20, 48, 44, 0.85, 0]
    path = constant(tmp_path, table, metadata)
    result = on_reference(engine.load(path), picture)
    assert [len(result.findings(Selection(iou=iou))) for iou in (None, 0.45)] == [2, 1]
    assert len(on_reference(engine.load(path, nms="iou"), picture).findings(Selection())) == 1


def test_boxes_that_it_has_not_suppressed_are(tmp_path, picture):
    table = np.zeros((1, 300, 6))
    table[0, :5] = [[10 + n / 4, 20, 40, 44, 0.9 - n / 10, 0] for n in range(5)]
    assert (
        len(on_reference(engine.load(constant(tmp_path, table)), picture).findings(Selection()))
        == 1
    )


def test_flags_override_the_values_and_are_saved(tmp_path, picture):
    table = np.zeros((1, 300, 6))
    table[0, 0] = [0.25, 0.5, 1.25, 1.5, 0.9, 0]
    model = engine.load(constant(tmp_path, table), box_units="pixels", box_format="corners-yx")
    engine.save_definition(model, tmp_path / "net.toml")
    (found,) = on_reference(engine.load(tmp_path / "net.toml"), picture).findings(Selection())
    assert found.box == (0.5, 0.25, 1.5, 1.25)


MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@pytest.mark.parametrize(
    ("start", "top"),
    [
        ("a = Mul(x, k) b = Sub(a, mean) n = Div(b, std)", 255),
        ("b = Sub(x, mean) n = Div(b, std)", 1),
    ],
)
def test_pixels_are_not_normalised_twice(tmp_path, picture, start, top):
    text = (
        "(float[N,64,64,3] x) => (float[N,3] y) "
        f"{{ {start} y = ReduceMean<axes = [1, 2], keepdims = 0>(n) }}"
    )
    model = engine.load(save(tmp_path, text, k=np.float32(1 / 255), mean=MEAN, std=STD))
    assert f"0 to {top}) follows from its first layers" in " ".join(model.notes)
    expected = (np.array([50, 100, 200]) / 255 - MEAN) / STD
    assert on_reference(model, picture).outputs["y"][0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("outputs", "ending"),
    [
        (
            "int64[1,1] i, float[1,3] y",
            "p = GlobalAveragePool(x) f = Flatten(p) y = Softmax(f) i = ArgMax<axis = 1>(y)",
        ),
        ("float[1,3] y", "s = Softmax<axis = 1>(x) p = GlobalAveragePool(s) y = Flatten(p)"),
        (
            "float[1,2] y, int64[1,2] i",
            "p = GlobalAveragePool(x) f = Flatten(p) s = Softmax(f) y, i = TopK(s, two)",
        ),
    ],
)
def test_a_classifiers_scores_are_found_and_squashed_once(tmp_path, picture, outputs, ending):
    path = save(tmp_path, f"(float[1,3,64,64] x) => ({outputs}) {{ {ending} }}", two=np.array([2]))
    best = on_reference(engine.load(path, scale=0.01, mean=0, std=1), picture).findings(
        Selection()
    )[0]
    assert (best.index, best.score) == (
        2,
        pytest.approx(math.exp(2) / np.exp([0.5, 1, 2]).sum(), abs=1e-4),
    )


def test_a_score_above_one_is_an_error(tmp_path, picture):
    model = engine.load(constant(tmp_path, [[2, 0.5]]), head="classify", probabilities=True)
    assert "--no-probabilities" in on_reference(model, picture).error


def test_timms_config_gives_labels_and_preprocessing(tmp_path):
    settings = {"mean": [0.5] * 3, "std": [0.5] * 3, "crop_pct": 1.0, "interpolation": "bilinear"}
    config = {"num_classes": 2, "label_names": ["no", "yes"], "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = engine.load(constant(tmp_path, [[2, 0.5]]))
    own = model.preprocessing
    assert (own.crop, own.mean, own.filter) == (1, (0.5,) * 3, "bilinear-antialias")
    assert (model.head.kind, model.head.labels) == ("classify", ("no", "yes"))
    assert (
        engine.load(constant(tmp_path, [[2, 0.5, 1]]), head="classify").preprocessing.crop == 0.875
    )


@pytest.mark.parametrize("size", [(32, 32), (333, 250), (101, 640)])
def test_an_ultralytics_classifier_gets_its_own_pixels(tmp_path, size):
    metadata = {"task": "classify", "names": "['a', 'b']"}
    model = engine.load(constant(tmp_path, [[2, 0.5]], metadata))
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    width, height = (int(64 * side / min(size)) for side in size)
    left, top = round((width - 64) / 2), round((height - 64) / 2)
    resized = Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)
    (tensor,) = load_sample(model, Source(save_image(tmp_path / "a.png", noise))).arrays(model)
    expected = np.asarray(resized)[top : top + 64, left : left + 64].transpose(2, 0, 1) / 255
    assert np.abs(tensor[0] - expected).max() <= 1 / 255
