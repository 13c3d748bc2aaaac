"""Small ONNX models written as text, and the engines that run them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import engine
from engine.formats.onnx import read_onnx
from engine.graph.reference import evaluate, relative_error


def parse(text, opset=17, metadata=None, **weights):
    """`text` is a graph without its name. A tuple among `weights` is a shape to fill at random."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "vendor": 1]>'
    proto, rng = onnx.parser.parse_model(f"{header} net {text}"), np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = rng.normal(size=value).astype(np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    onnx.helper.set_model_props(proto, metadata or {})
    return proto


def save(folder, text, **keywords):
    onnx.save(parse(text, **keywords), folder / "net.onnx")
    return folder / "net.onnx"


def random_inputs(graph, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=graph.shapes[name]).astype(np.float32) for name in graph.inputs]


def onnx_runtime(path, *arrays):
    """The outputs by name."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    feeds = {
        x.name: array.astype({"float": "float32"}.get(x.type[7:-1], x.type[7:-1]))
        for x, array in zip(session.get_inputs(), arrays, strict=True)
    }
    return dict(zip([y.name for y in session.get_outputs()], session.run(None, feeds), strict=True))


def on_host(model, *arrays):
    return evaluate(model.graph, *arrays)


def on(device):
    def run(model, *arrays):
        with engine.compile(model, device) as network:
            return network.run(*arrays)

    return run


def assert_matches_onnx_runtime(path, *arrays, run=on_host, model=None, tolerance=1e-4):
    model = model or read_onnx(path)
    arrays = arrays or random_inputs(model.graph)
    expected = onnx_runtime(path, *arrays)
    assert list(model.graph.results) == list(expected)
    for actual, (name, wanted) in zip(run(model, *arrays), expected.items(), strict=True):
        assert actual.shape == wanted.shape, (path, name)
        assert relative_error(actual, wanted) <= tolerance, (path, name)
    return model
