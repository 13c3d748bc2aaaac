from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest

import engine
from engine.errors import ModelError, OutputError
from engine.formats.onnx import read_onnx, write_onnx
from engine.graph import GraphBuilder, ops
from engine.graph.ops.elementwise import BINARY, UNARY
from engine.input_settings import Preprocessing
from engine.model import Model
from engine.output_settings import Anchors, Head
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime

SHAPE = (1, 4, 5, 6)


def weights(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def model_of(op, inputs=1):
    builder = GraphBuilder()
    names = [builder.input(f"x{index}", SHAPE) for index in range(inputs)]
    return Model("net", builder.build([builder.add("layer", op, *names)]))


def assert_exports(model, folder, shift=0):
    arrays = [
        abs(weights(*SHAPE)[..., :: (-1) ** n]) + shift for n in range(len(model.graph.inputs))
    ]
    write_onnx(model, folder / "net.onnx")
    onnx.checker.check_model(folder / "net.onnx", full_check=True)
    assert_matches_onnx_runtime(folder / "net.onnx", *arrays, model=model)
    assert_matches_onnx_runtime(folder / "net.onnx", *arrays)


@pytest.mark.parametrize("function", UNARY)
def test_unary_functions(tmp_path, function):
    shift = 0 if function in ("log", "sqrt") else -1
    assert_exports(model_of(ops.Unary(function, 0.3, 0.8)), tmp_path, shift)


@pytest.mark.parametrize("function", BINARY)
def test_binary_functions(tmp_path, function):
    assert_exports(model_of(ops.Binary(function), 2), tmp_path, 0 if function == "pow" else -1)


@pytest.mark.parametrize(
    "op",
    [
        ops.LocalConv(
            weights(3, 6, 2, 4, 3, 2), weights(2, 3, 6), ops.Window((3, 2), (2, 1), (1, 0, 1, 1))
        ),
        ops.Dense(weights(3, 6), weights(3)),
        ops.Pool("max", ops.Window((2, 2), (2, 2), (0, 0, 1, 1))),
        ops.Softmax((1, 3), log=True),
        ops.Softmax((0, 1)),
        ops.Reduce("prod", (1,), keep=False),
        ops.Resize((3, 4), "linear", "half_pixel", antialias=True),
        ops.Slice((range(1), range(3, -1, -1), range(4, 0, -2), range(1, 5))),
        ops.Slice(tuple(map(range, SHAPE))),
        ops.Expand((2, *SHAPE)),
        ops.Pad(((0, 0), (0, 0), (1, 2), (3, 0)), "wrap"),
    ],
    ids=lambda op: op.kind,
)
def test_operators_that_random_graphs_miss(tmp_path, op):
    assert_exports(model_of(op), tmp_path)


def test_settings_come_back(tmp_path):
    model = replace(
        model_of(ops.Unary("relu")),
        preprocessing=Preprocessing("crop", "area", "bgr", mean=(1.0, 2.0, 3.0), crop=0.9),
        head=Head("darknet", ("größe", "测试"), anchors=(Anchors(((1.0, 2.0),), 1.05),)),
        timing_only=True,
        remarks=("Assumed.",),
    )
    write_onnx(model, tmp_path / "net.onnx")
    again = read_onnx(tmp_path / "net.onnx")
    for field in "preprocessing", "head", "timing_only", "notes":
        assert getattr(again, field) == getattr(model, field)
    assert "weights are random" in onnx.load(tmp_path / "net.onnx").doc_string


def test_settings_of_a_newer_format_are_refused(tmp_path):
    write_onnx(model_of(ops.Unary("relu")), path := tmp_path / "net.onnx")
    path.write_bytes(path.read_bytes().replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(ModelError, match="newer Layerscope"):
        read_onnx(path)


def test_a_darknet_detector(shared, tmp_path):
    cfg = shared("darknet/yolo-fastest/yolo-fastest-1.1.cfg")
    model = engine.load(cfg, input_size=(96, 64))
    write_onnx(model, tmp_path / "net.onnx")
    assert_matches_onnx_runtime(tmp_path / "net.onnx", model=model)
    assert engine.load(tmp_path / "net.onnx").head == model.head


def test_a_layer_without_an_operator_is_named(tmp_path):
    @dataclass(frozen=True, eq=False)
    class Mine(ops.Op):
        def shape(self, x):
            return x

        def reference(self, x):
            return x

    with pytest.raises(ModelError, match=r"'layer' \(mine\) cannot be exported"):
        write_onnx(model_of(Mine()), tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())


def test_no_source_is_overwritten(tmp_path):
    write_onnx(model_of(ops.Unary("relu")), tmp_path / "net.onnx")
    model = read_onnx(tmp_path / "net.onnx")
    with pytest.raises(OutputError, match="another name"):
        write_onnx(model, tmp_path / "net.onnx")
    with pytest.raises(OutputError, match=r"ends in \.onnx"):
        write_onnx(model, tmp_path / "net.weights")
