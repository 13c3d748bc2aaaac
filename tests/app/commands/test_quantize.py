import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import engine
from engine.examples import EXAMPLES
from tests.engine.formats.onnx import models
from tests.engine.vision.making import save

IMAGES = EXAMPLES["shapes"].samples


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr("engine.variants.experiments.SECONDS", 0.05)


def found(layerscope, model):
    (result,) = layerscope("run", model, IMAGES[0], "--json").json
    return sorted(each["label"] for each in result["detections"])


def test_the_file_is_standard_runs_in_integers_and_answers_as_before(layerscope):
    made = layerscope("quantize", "shapes", "int8.onnx", *IMAGES)
    assert made.status == 0 and re.search(r"Size: 0\.\d+ MB to 0\.1\d MB", made.out)
    onnx.checker.check_model("int8.onnx", full_check=True)
    assert engine.load("int8.onnx").head == engine.load("shapes").head
    assert found(layerscope, "int8.onnx") == found(layerscope, "shapes")
    assert layerscope("verify", "int8.onnx", IMAGES[0], "--against", "onnxruntime").status == 0
    assert "int8" in layerscope("summary", "int8.onnx").out
    Path("set/star").mkdir(parents=True)
    shutil.copy(IMAGES[0], "set/star/renamed.jpg")
    assert "calibrated on 1 of these images" in layerscope("evaluate", "int8.onnx", "set").err
    again = layerscope("quantize", "int8.onnx", "twice.onnx", *IMAGES)
    assert again.status == 2 and "quantised already" in again.err


def test_blank_images_do_not_change_the_ranges(layerscope):
    black = [save(Path(f"black-{n}.png"), np.zeros((32, 32, 3), np.uint8)) for n in range(3)]
    layerscope("quantize", "shapes", "clean.onnx", *IMAGES)
    made = layerscope("quantize", "shapes", "mixed.onnx", *black, *IMAGES)
    assert "black-0.png is blank" in made.err
    assert onnx.load("mixed.onnx").graph.initializer == onnx.load("clean.onnx").graph.initializer


def fragile_classifier():
    """Return a model and its images. Its second layer loses the class in int8.

    That layer subtracts two large channels, whose difference is far below one step of either.
    """
    text = """(float[1,3,8,8] x) => (float[1,2] y) { a = Conv(x, spread) b = Conv(a, pick)
        c = Conv(b, same) p = GlobalAveragePool(c) f = Flatten(p) y = Softmax(f) }"""
    spread = np.float32([[1e4 + 1, 1e4, 1e4 - 1], [1e4, 1e4, 1e4]]).reshape(2, 3, 1, 1)
    pick = np.float32([[-50, 50], [50, -50]]).reshape(2, 2, 1, 1)
    same = np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1)
    path = models.save(Path(), text, spread=spread, pick=pick, same=same)
    noise = np.random.default_rng(0).integers(0, 60, (16, 8, 8, 3), np.uint8)
    for number, image in enumerate(noise):
        tint = [150, 0, 0] if number % 2 else [0, 0, 150]
        save(Path("set", str(number % 2), f"{number}.png"), image + np.uint8(tint))
    return path, "int8.onnx", "set", "--preset", "0-1"


def layers_in_float(path):
    convolutions = [node for node in engine.load(path).graph.nodes if "conv" in node.op.kind]
    return [node.name for node in convolutions if node.op.scales is None]


@pytest.fixture
def no_default_float_layers(monkeypatch):
    monkeypatch.setattr("engine.variants.quantising.calibration.default_float_layers", lambda _: ())


def test_layers_that_would_ruin_the_model_stay_in_float(layerscope):
    assert layerscope("quantize", *fragile_classifier()).status == 0
    assert layers_in_float("int8.onnx") == ["a", "b"]


def test_a_ruined_model_is_not_presented_as_done(layerscope, no_default_float_layers):
    made = layerscope("quantize", *fragile_classifier())
    assert made.status == 1 and "not usable: it keeps only" in made.out
    assert "--max-drop" in made.err


@pytest.mark.parametrize(
    ("flags", "evidence"),
    [
        ([], "5 inputs that calibration did not see"),
        (["--data", "set"], "Top-1 goes from 1.000 to 1.000"),
    ],
)
def test_layers_return_to_float_until_the_drop_holds(
    layerscope, no_default_float_layers, flags, evidence
):
    made = layerscope("quantize", *fragile_classifier(), "--max-drop", 0.01, *flags)
    assert made.status == 0 and evidence in made.out and "within the allowed drop" in made.out
    assert layers_in_float("int8.onnx") == ["a", "b"]


def test_a_drop_that_cannot_be_met_fails(layerscope):
    arguments = fragile_classifier()
    made = layerscope("quantize", *arguments, "--max-drop", 0.01, "--keep-float", "c")
    assert made.status == 1 and "No choice of float layers" in made.out
    assert "for inspection only" in made.err and "c" in layers_in_float("int8.onnx")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep-float", "bb"], "has no layer 'bb'"),
        (["--keep-float", "p"], "not a layer that would run in int8"),
        (["--keep-float", "*"], "nothing is left to quantise"),
        (["--max-drop", "5"], "from 0 to 1"),
        (["--max-drop", "nan"], "from 0 to 1"),
    ],
)
def test_bad_choices_are_refused(layerscope, flags, message):
    made = layerscope("quantize", *fragile_classifier(), *flags)
    assert made.status == 2 and message in made.err and not Path("int8.onnx").exists()


def test_the_symmetric_form_has_only_int8_with_zero_points_of_0(layerscope):
    assert layerscope("quantize", "shapes", "int8.onnx", *IMAGES, "--symmetric").status == 0
    graph = onnx.load("int8.onnx").graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    assert not any(each.dtype in (np.uint8, np.int32) for each in constants.values())
    zeros = [constants[node.input[2]] for node in graph.node if "uantizeLinear" in node.op_type]
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert found(layerscope, "int8.onnx") == found(layerscope, "shapes")
    assert layerscope("verify", "int8.onnx", IMAGES[0], "--against", "onnxruntime").status == 0


def test_without_a_readable_image_nothing_is_written(layerscope):
    Path("empty.jpg").touch()
    made = layerscope("quantize", "shapes", "int8.onnx", "empty.jpg")
    assert made.status == 2 and "empty.jpg is empty" in made.err
    assert not Path("int8.onnx").exists()
