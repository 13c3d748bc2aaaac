"""LSTM, GRU, RoiAlign and 3-D convolution from each format, held to that format's runtime."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import engine
from engine.formats import write_onnx
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate, relative_error
from tests.engine.formats.onnx.models import (
    assert_matches_onnx_runtime,
    on,
    onnx_runtime,
    random_inputs,
    save,
)
from tests.engine.formats.tflite_files import File, lstm


def assert_batches(model):
    """Three items give together what each gives alone. Outputs must have the batch first."""
    items = [random_inputs(model.graph, seed) for seed in range(3)]
    together = evaluate(with_batch(model.graph, 3), *map(np.concatenate, zip(*items, strict=True)))
    alone = zip(*(evaluate(model.graph, *item) for item in items), strict=True)
    for joined, parts in zip(together, alone, strict=True):
        assert relative_error(joined, np.concatenate(parts)) < 1e-5


def assert_exports(model, folder):
    write_onnx(model, folder / "exported.onnx")
    assert_matches_onnx_runtime(folder / "exported.onnx", model=model)
    assert_matches_onnx_runtime(folder / "exported.onnx")


def recurrent(folder, kind, direction, more="", hidden=6):
    count, gates = 1 + (direction == "bidirectional"), 4 if kind == "LSTM" else 3
    text = f"""(float[1,7,5] x) => (float[] y, float[] last) {{
        steps = Transpose<perm = [1, 0, 2]>(x)
        all, h {", c" * (kind == "LSTM")} = {kind}<hidden_size = {hidden}, direction = "{direction}"
            {more}>(steps, w, r, b, , first)
        y = Transpose<perm = [2, 0, 1, 3]>(all)
        both = Add(h, {"c" if kind == "LSTM" else "h"})
        last = Transpose<perm = [1, 0, 2]>(both) }}"""
    rows = count, gates * hidden
    random = np.random.default_rng(1)
    weights = {
        name: random.normal(0, 0.4, shape).astype(np.float32)
        for name, shape in {"w": (*rows, 5), "r": (*rows, hidden)}.items()
    }
    return save(folder, text, b=(count, 2 * rows[1]), first=(count, 1, hidden), **weights)


@pytest.mark.parametrize(
    ("kind", "direction", "more"),
    [
        ("LSTM", "bidirectional", ""),
        ("LSTM", "reverse", ""),
        ("GRU", "forward", ""),
        ("GRU", "bidirectional", ", linear_before_reset = 1"),
    ],
)
def test_onnx(kind, direction, more, tmp_path, device):
    model = assert_matches_onnx_runtime(recurrent(tmp_path, kind, direction, more), run=on(device))
    assert [node.op.kind for node in model.graph.nodes].count(kind.lower()) == 1
    assert_batches(model)
    assert_exports(model, tmp_path)


@pytest.mark.parametrize("more", ["clip = 1.0", 'activations = ["Relu", "Tanh", "Tanh"]'])
def test_other_activations_are_refused(more, tmp_path):
    with pytest.raises(engine.Error, match=more.split()[0]):
        engine.load(recurrent(tmp_path, "LSTM", "forward", f", {more}"))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.rotating(1)
def test_onnx_runtimes_quantised_lstm(per_channel, tmp_path, device):
    path = tmp_path / "int8.onnx"
    source = recurrent(tmp_path, "LSTM", "bidirectional")
    # That runtime's LSTM is far from the float one if each channel has a zero point of its own.
    kind = QuantType.QInt8 if per_channel else QuantType.QUInt8
    quantize_dynamic(
        source, path, per_channel=per_channel, reduce_range=per_channel, weight_type=kind
    )
    assert b"DynamicQuantizeLSTM" in path.read_bytes()
    # The limit allows for the hidden state, which that runtime rounds to 8 bits at each step.
    assert_matches_onnx_runtime(path, run=on(device), tolerance=0.01)


@pytest.mark.parametrize(
    ("kind", "time_major", "limit"),
    [("float", False, 1e-5), ("float", True, 1e-5), ("hybrid", False, 0.02), ("int8", False, 0.02)],
)
def test_tflite(kind, time_major, limit, tmp_path):
    file = File()
    path = file.save(tmp_path / "m.tflite", lstm(file, kind, time_major))
    graph = engine.load(path).graph
    x = file.given[0]
    (y,) = evaluate(graph, graph.type(graph.inputs[0]).dequantise(x) if kind == "int8" else x)
    assert relative_error(y, file.run_by_litert(path)[0]) < limit


@pytest.mark.parametrize(
    ("operator", "attributes", "weight"),
    [
        ("Conv", "pads = [1, 1, 0, 1, 0, 1]", (5, 4, 3, 3, 2)),
        ("Conv", "strides = [2, 1, 2], dilations = [2, 1, 1], group = 2", (6, 2, 2, 1, 3)),
        ("Conv", 'auto_pad = "SAME_LOWER", strides = [2, 2, 2], group = 4', (4, 1, 3, 3, 3)),
        ("Conv", "", (3, 4, 1, 1, 1)),
        ("ConvTranspose", "strides = [2, 2, 2]", (4, 3, 2, 2, 2)),
        (
            "ConvTranspose",
            "strides = [2, 1, 1], pads = [1, 1, 1, 0, 1, 1], group = 2",
            (4, 3, 3, 3, 3),
        ),
    ],
)
@pytest.mark.rotating(2)
def test_3d_convolutions(operator, attributes, weight, tmp_path, device):
    text = f"""(float[1,4,6,5,7] x) => (float[] y) {{
        c = {operator}{f"<{attributes}>" if attributes else ""}(x, w) y = Relu(c) }}"""
    assert_batches(assert_matches_onnx_runtime(save(tmp_path, text, w=weight), run=on(device)))


@pytest.mark.parametrize(("opset", "samples"), [(11, 2), (17, 0)])
@pytest.mark.rotating(1)
def test_roi_align(opset, samples, tmp_path, device):
    text = f"""(float[1,5,9,12] x, float[1,6,4] b) => (float[] y) {{
        scaled = Mul(b, spread) moved = Add(scaled, corners) boxes = Reshape(moved, shape)
        y = RoiAlign<output_height = 3, output_width = 2, spatial_scale = 0.5,
            sampling_ratio = {samples}>(x, boxes, images) }}"""
    constants = {"spread": np.float32(3), "corners": np.float32([1, 2, 22, 16])}
    path = save(tmp_path, text, opset=opset, shape=[6, 4], images=[0] * 6, **constants)
    model = assert_matches_onnx_runtime(path, run=on(device))
    assert_batches(model)
    assert_exports(model, tmp_path)
    wild = np.float32([np.nan, np.inf, -1e30, 1e30, 0, 5])[:, None] * np.ones((1, 6, 4), np.float32)
    x, _ = random_inputs(model.graph)
    (y,) = on(device)(model, x, wild)
    assert not y[1:4].any()
    np.testing.assert_allclose(y[4], onnx_runtime(path, x, np.zeros_like(wild))["y"][4], atol=1e-5)
