"""Every spelling that ONNX Runtime's quantiser writes, held to ONNX Runtime."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import engine
from engine.checking import check_export
from engine.checking.reference_runtimes.runtimes import start_onnx_runtime
from engine.formats import write_onnx
from engine.graph import ops
from engine.graph.reference import evaluate, relative_error
from tests.engine.kernels.harness import Net

X = np.random.default_rng(5).standard_normal((1, 3, 12, 12), np.float32)


@pytest.fixture
def floats(tmp_path):
    net = Net(*X.shape)
    x = net.unary("relu", net.conv(net.x, 16, 3))
    y = net.unary("leakyrelu", net.conv(x, 16, 3, groups=16), 0.1)
    y = net.binary("mul", y, net.unary("sigmoid", net.conv(net(ops.Reduce("mean", (2, 3)), y), 16)))
    pooled = (
        net(ops.Pool(kind, ops.Window((2, 2), (2, 2))), net.binary("add", x, y))
        for kind in ("max", "avg")
    )
    rows = net.dense(net(ops.Reshape((1, 32, 36)), net(ops.Concat(1), *pooled)), 32)
    rows = net(ops.MatMul(), net(ops.Softmax((2,)), rows), rows)
    write_onnx(
        net.model(net.dense(net(ops.Reshape((1, 1024)), rows), 10)), tmp_path / "floats.onnx"
    )
    return tmp_path / "floats.onnx"


def statically(source, **settings):
    feeds = iter([{"x": X}])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(source, path := source.with_name("q.onnx"), reader, **settings)
    return path


def by_onnx_runtime(path, x=X, optimised=True):
    """Its optimiser rounds the input of a float product with small weights to 8 bits."""
    graph = SimpleNamespace(inputs=["x"])
    (output,) = start_onnx_runtime(path.read_bytes(), graph, optimised=optimised).run([x]).values()
    return output


def products_of(network):
    return {s.dtype for s in network.steps if isinstance(s.task.op, ops.Weighted | ops.MatMul)}


@pytest.mark.parametrize(
    "settings",
    [
        {"per_channel": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        {"extra_options": {"AddQDQPairToWeight": True, "UseQDQContribOps": True}},
        {
            "quant_format": QuantFormat.QOperator,
            "activation_type": QuantType.QUInt8,
            "per_channel": True,
        },
        {"quant_format": QuantFormat.QOperator},
    ],
    ids=["qdq", "uint8", "rounded weights", "qoperator", "qoperator int8"],
)
def test_static_quantisation_runs_in_integers(settings, floats, device):
    model = engine.load(path := statically(floats, **settings))
    with engine.compile(model, device) as network:
        assert products_of(network) == {"int8"}
        assert relative_error(network.run(X)[0], by_onnx_runtime(path)) <= 0.02
        assert engine.verify(network, X).passed
    assert check_export(model).passed


@pytest.mark.parametrize("batch", [1, 3])
def test_dynamic_quantisation_runs_in_integers(batch, floats, device):
    quantization.quantize_dynamic(
        floats, path := floats.with_name("q.onnx"), weight_type=QuantType.QUInt8
    )
    model, items = engine.load(path), np.concatenate([X * (1 + n) for n in range(batch)])
    write_onnx(model, floats.with_name("again.onnx"))
    expected = np.concatenate([by_onnx_runtime(path, x[None]) for x in items])
    assert relative_error(by_onnx_runtime(floats.with_name("again.onnx")), expected[:1]) <= 0.02
    with engine.compile(model, device, batch=batch) as network:
        assert {s.dtype for s in network.steps if isinstance(s.task.op, ops.Weighted)} == {"int8"}
        assert not any(step.kind.startswith("reducem") for step in network.steps)
        assert relative_error(network.run(items)[0], expected) <= 0.02


def test_sixteen_bits_run_in_float(floats, device):
    path = statically(
        floats, activation_type=QuantType.QInt16, extra_options={"UseQDQContribOps": True}
    )
    with engine.compile(engine.load(path), device) as network:
        assert products_of(network) == {"float32"}
        assert relative_error(network.run(X)[0], by_onnx_runtime(path, optimised=False)) < 1e-3


def saved(folder, nodes, x, **constants):
    inputs = [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)]
    stored = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], stored
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "m.onnx")
    return folder / "m.onnx"


def test_weights_of_four_bits(tmp_path):
    random, x = np.random.default_rng(0), X.reshape(-1, 48)
    nodes = [
        helper.make_node(
            "MatMulNBits",
            ["x", "b", "s", "z"],
            ["m"],
            domain="com.microsoft",
            K=48,
            N=32,
            bits=4,
            block_size=16,
        ),
        helper.make_node("DequantizeLinear", ["w", "t"], ["v"], axis=0, block_size=16),
        helper.make_node("Gemm", ["m", "v"], ["y"]),
    ]
    path = saved(
        tmp_path, nodes, x, b=random.integers(0, 256, (32, 3, 8), np.uint8),
        s=random.random(96, np.float32),
        z=random.integers(0, 256, 64, np.uint8), t=random.random((2, 5), np.float32),
        w=random.integers(-8, 8,
        (32, 5)).astype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)),
    )  # fmt: skip
    assert (
        relative_error(evaluate(engine.load(path).graph, x)[0], by_onnx_runtime(path, x, False))
        < 1e-5
    )


def test_a_quantised_input_takes_codes_or_real_values_and_the_output_is_real(tmp_path, device):
    x = np.arange(-60, 60, dtype=np.int8).reshape(1, 4, 10, 3)
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", ["t", "s", "z"], ["r"]),
        helper.make_node("Relu", ["r"], ["p"]),
        helper.make_node("QuantizeLinear", ["p", "s"], ["y"]),
    ]
    model = engine.load(saved(tmp_path, nodes, x, s=np.float32(0.5), z=np.int8(-4)))
    real = (x.astype(np.float32) + 4) / 2
    np.save(tmp_path / "codes.npy", x)
    with engine.compile(model, device) as network:
        (from_file,) = engine.predict(network, tmp_path / "codes.npy")
        for y in network.run(x)[0], network.run(real)[0], from_file.outputs["y"]:
            assert y.dtype == np.float32 and np.array_equal(y, real.clip(0).transpose(0, 3, 1, 2))
