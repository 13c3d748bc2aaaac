"""The ONNX reader consumes every attribute and input, and checks the shapes in the file."""

import numpy as np
import pytest
from onnx import TensorProto

from engine.errors import ModelError
from engine.formats.importing.values import reshape
from engine.formats.onnx import read_onnx
from engine.formats.onnx.importers import IMPORTERS
from engine.graph.reference import evaluate
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, onnx_runtime, save
from tests.engine.formats.onnx.random_attributes import Builder


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        (
            "QLinearAveragePool",
            {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        ),
        ("QLinearSoftmax", {"opset": 11}),
    ],
)
def test_onnx_runtimes_own_operators(operator, attributes, tmp_path):
    build, result = Builder(), (np.float32(1 / 256), np.uint8(0))
    y = build(
        f"com.microsoft.{operator}", *build.quantised_input(1, 2, 6, 6), *result, **attributes
    )
    path = build.save(tmp_path / "m.onnx", build("DequantizeLinear", y, *result))
    (expected,) = onnx_runtime(path, *build.given).values()
    (actual,) = evaluate(read_onnx(path).graph, *build.given)
    np.testing.assert_allclose(actual, expected, atol=1.01 / 256)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ("y = Relu<alpha = 0.5>(x)", "Relu .* its attribute alpha=0.5 is not supported"),
        ("y = Identity<scale = 2>(x)", "scale=2"),
        ("y = Relu(x, w)", "its input 2 is not supported"),
        ("c = Neg<twice = 1>(w) y = Add(x, c)", "Neg .* twice=1"),
        ("m = Trilu(x) i = ArgMax(m) y = Abs<twice = 1>(m) z = Cast<to = 1>(i)", "twice=1"),
        ("y = Conv<kernel_shape = [2, 2]>(x, w)", r"kernel_shape=\[2, 2\] is not the shape"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(layers, words, tmp_path):
    outputs = "float[] y, float[] z" if "z =" in layers else "float[] y"
    text = f"(float[1,1,4,4] x) => ({outputs}) {{ {layers} }}"
    with pytest.raises(ModelError, match=words):
        read_onnx(save(tmp_path, text, w=(1, 1, 1, 1)))


def test_attributes_that_do_not_matter_are_accepted(tmp_path):
    text = """(float[1,2,4,4] x) => (float[1,2,2,2] y) {
        n = BatchNormalization<momentum = 0.9, __origin = "a tool">(x, w, w, w, v)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], storage_order = 1>(n)
    }"""
    assert_matches_onnx_runtime(save(tmp_path, text, w=(2,), v=np.ones(2, np.float32)))


@pytest.mark.parametrize("size", ["6, 6", "h, w"])
def test_stale_shapes_are_tolerated_as_onnx_runtime_does(size, tmp_path):
    text = f"""(float[1, 1, {size}] x) => (float[1,1,?,?] y) <float[1,1,9,9] r> {{
        r = Relu(x)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    }}"""
    path = save(tmp_path, text)
    assert_matches_onnx_runtime(path, model=read_onnx(path, (6, 6)))


def test_an_importer_that_infers_another_shape_is_caught(tmp_path, monkeypatch):
    monkeypatch.setitem(IMPORTERS, "Relu", lambda layer: reshape(layer.x, (3, 2)))
    with pytest.raises(ModelError, match="output of 3x2, but the file states 2x3"):
        read_onnx(save(tmp_path, "(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"))


def test_a_cast_after_a_clip_needs_no_wrapping(tmp_path):
    build = Builder()
    clipped = build("Clip", build.input(4), np.float32(0), np.float32(255))
    path = build.save(tmp_path / "m.onnx", build("Cast", clipped, to=TensorProto.UINT8))
    assert [node.op.kind for node in read_onnx(path).graph.nodes] == ["clip", "trunc"]
