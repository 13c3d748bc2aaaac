import re
import shutil
from pathlib import Path

import numpy as np
import onnx

import engine
from engine.examples import EXAMPLES
from tests.engine.formats.onnx import models
from tests.engine.vision.making import save

PICTURES = EXAMPLES["shapes"].samples


def found(layerscope, model):
    (result,) = layerscope("run", model, PICTURES[0], "--json").json
    return sorted(each["label"] for each in result["detections"])


def test_the_file_is_standard_runs_in_integers_and_answers_as_before(layerscope):
    made = layerscope("quantize", "shapes", "int8.onnx", *PICTURES)
    assert made.status == 0 and re.search(r"Size: 0\.\d+ MB to 0\.1\d MB", made.out)
    onnx.checker.check_model("int8.onnx", full_check=True)
    assert engine.load("int8.onnx").head == engine.load("shapes").head
    assert found(layerscope, "int8.onnx") == found(layerscope, "shapes")
    assert layerscope("verify", "int8.onnx", PICTURES[0], "--against", "onnxruntime").status == 0
    assert "int8" in layerscope("summary", "int8.onnx").out
    Path("set/star").mkdir(parents=True)
    shutil.copy(PICTURES[0], "set/star/renamed.jpg")
    assert "calibrated on 1 of these images" in layerscope("evaluate", "int8.onnx", "set").err
    again = layerscope("quantize", "int8.onnx", "twice.onnx", *PICTURES)
    assert again.status == 2 and "quantised already" in again.err


def test_blank_images_do_not_change_the_ranges(layerscope):
    black = [save(Path(f"black-{n}.png"), np.zeros((32, 32, 3), np.uint8)) for n in range(3)]
    layerscope("quantize", "shapes", "clean.onnx", *PICTURES)
    made = layerscope("quantize", "shapes", "mixed.onnx", *black, *PICTURES)
    assert "black-0.png is blank" in made.err
    assert onnx.load("mixed.onnx").graph.initializer == onnx.load("clean.onnx").graph.initializer


def test_a_ruined_model_is_not_presented_as_done(layerscope, monkeypatch):
    """The classes differ by far less than a step of the feature that one large channel sets."""
    monkeypatch.setattr("engine.variants.quantising.HOPELESS", np.inf)
    text = """(float[1,3,8,8] x) => (float[1,2] y) { a = Conv(x, spread) b = Conv(a, pick)
        p = GlobalAveragePool(b) f = Flatten(p) y = Softmax(f) }"""
    spread = np.float32([[1, 0, -1], [1e4, 1e4, 1e4]]).reshape(2, 3, 1, 1)
    pick = np.float32([[-50, 0], [50, 0]]).reshape(2, 2, 1, 1)
    path = models.save(Path(), text, spread=spread, pick=pick)
    noise = np.random.default_rng(0).integers(0, 60, (4, 8, 8, 3), np.uint8)
    images = [save(Path(f"{n}.png"), each + np.uint8([150, 0, 0])) for n, each in enumerate(noise)]
    made = layerscope("quantize", path, "int8.onnx", *images, "--preset", "0-1")
    assert made.status == 1 and "not usable: it keeps only 0 of" in made.out


def test_without_a_readable_picture_nothing_is_written(layerscope):
    Path("empty.jpg").touch()
    made = layerscope("quantize", "shapes", "int8.onnx", "empty.jpg")
    assert made.status == 2 and "empty.jpg is empty" in made.err
    assert not Path("int8.onnx").exists()
