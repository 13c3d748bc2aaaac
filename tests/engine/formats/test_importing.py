"""What the readers of ONNX, TFLite and OpenVINO IR have in common."""

import subprocess
import sys

import numpy as np
import pytest

import engine
from engine.formats import write_onnx
from engine.graph import ops
from tests.engine.formats.onnx.models import onnx_runtime, save
from tests.engine.formats.random_openvino import Builder
from tests.engine.formats.tflite_files import File, small_detector

SHAPE = 1, 6, 8, 5


def onnx_ranking(folder, k):
    layer = "values, y = TopK<axis=3>(r, k)" if k > 1 else "y = ArgMax<axis=3>(r)"
    text = f"(float[1,6,8,5] x) => (int64[1,6,8,{k}] y) {{ r = Sin(x) {layer} }}"
    return save(folder, text, k=np.array([k]))


def tflite_ranking(folder, k):
    file = File()
    x = file("SIN", file.input(*SHAPE))
    y = file.tensor(dtype="int32")
    if k > 1:
        file("TOPK_V2", x, np.array(k, np.int32), to=[file.tensor(), y])
    else:
        file("ARG_MAX", x, [3], to=y, options="ArgMax", outputType=2)
    return file.save(folder / "m.tflite", y)


def openvino_ranking(folder, k):
    build = Builder()
    x = build("Sin", 1, build.input(*SHAPE))
    last = build("TopK", 11, x, k, axis=3, mode="max", sort="value")
    return build.save(folder / "m.xml", last.output(1))


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("write", [onnx_ranking, tflite_ranking, openvino_ranking])
def test_a_layer_runs_in_the_same_place_whatever_the_format(write, k, tmp_path, device):
    model = engine.load(write(tmp_path, k))
    on_device = any(isinstance(node.op, ops.TopK) for node in model.graph.nodes)
    assert (on_device, model.graph.tail is None) == (k == 1, k == 1)
    x = np.random.default_rng(0).uniform(-1, 1, SHAPE).astype(np.float32)
    with engine.compile(model, device) as network:
        (indices,) = network.run(x)
    assert indices.ravel().tolist() == np.argsort(-x)[..., :k].ravel().tolist()


def test_the_outputs_of_an_ssd_keep_the_names_that_the_converter_gives(tmp_path):
    """They are the layer's name with a number, like the names of the NMS operator's outputs."""
    file = File()
    outputs = small_detector(file)
    names = ["detect", "detect:1", "detect:2", "detect:3"]
    for index, name in zip(outputs, names, strict=True):
        file.graph.tensors[index].name = name
    graph = engine.load(file.save(tmp_path / "m.tflite", outputs)).graph
    assert list(graph.results) == names
    assert [type(node.op) for node in graph.tail.block.nodes] == [ops.NonMaxSuppression]


def test_an_export_may_return_an_input_that_is_not_float32(tmp_path):
    text = "(float[1,2] x, int64[1,2] size) => (float[1,2] y, int64[1,2] size) { y = Relu(x) }"
    write_onnx(engine.load(save(tmp_path, text)), tmp_path / "exported.onnx")
    outputs = onnx_runtime(tmp_path / "exported.onnx", np.array([[-1, 2]]), np.array([[3, 4]]))
    assert [y.tolist() for y in outputs.values()] == [[[0, 2]], [[3, 4]]]


def test_the_other_readers_do_not_need_onnx(tmp_path):
    file = File()
    paths = file.save(tmp_path / "ssd.tflite", small_detector(file)), openvino_ranking(tmp_path, 3)
    script = "import sys, engine; [*map(engine.load, sys.argv[1:])]; print('onnx' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert printed.strip() == "False"
