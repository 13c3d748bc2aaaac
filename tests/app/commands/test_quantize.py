import re
from pathlib import Path

import onnx

import engine
from engine.examples import EXAMPLES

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
    again = layerscope("quantize", "int8.onnx", "twice.onnx", *PICTURES)
    assert again.status == 2 and "quantised already" in again.err


def test_without_a_readable_picture_nothing_is_written(layerscope):
    Path("empty.jpg").touch()
    made = layerscope("quantize", "shapes", "int8.onnx", "empty.jpg")
    assert made.status == 2 and "empty.jpg is empty" in made.err
    assert not Path("int8.onnx").exists()
