"""A fixed-size file at another size, against an export of that size run by ONNX Runtime."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import engine
from engine.errors import ModelError
from engine.graph.reference import relative_error
from tests.engine.formats.onnx import models

SIZES = [(448, 448), (640, 384)]


def made(size):
    """Space to depth, an upsample, a pool as large as its map, and a flattened grid."""
    h, w = size[1] // 2, size[0] // 2
    return f"""(float[1,3,{2 * h},{2 * w}] x) => (float[1,4,{h * w}] y, float[1,4] z)
    <int64[6] six = {{1,3,{h},2,{w},2}}, int64[4] four = {{1,12,{h},{w}}},
     int64[3] three = {{1,4,{h * w}}}, int64[4] sizes = {{1,4,{h},{w}}}, int64[2] two = {{1,4}}> {{
        a = Reshape(x, six)  b = Transpose<perm=[0,1,3,5,2,4]>(a)  c = Reshape(b, four)
        d = Conv(c, weight)  e = AveragePool<kernel_shape=[{h},{w}]>(d)  z = Reshape(e, two)
        f = Resize(e, , , sizes)  g = Add(d, f)  i = Reshape(g, three)
        [placed] y = Add(i, grid) }}"""


def save(folder, size, grid=None):
    folder.mkdir()
    rows, columns = np.mgrid[: size[1] // 2, : size[0] // 2]
    usual = np.float32([columns + 0.5, 8 * rows, rows * 0 + 7, columns - rows]).reshape(1, 4, -1)
    weight = np.random.default_rng(0).random((4, 12, 1, 1), np.float32)
    return models.save(folder, made(size), weight=weight, grid=usual if grid is None else grid)


@pytest.mark.parametrize("size", [(12, 20), (40, 14), (24, 30)])
def test_it_equals_the_file_written_for_that_size(tmp_path, size):
    model = engine.load(save(tmp_path / "a", (24, 24)), input_size=size)
    models.assert_matches_onnx_runtime(save(tmp_path / "b", size), model=model)


def test_the_layer_that_forbids_it_is_named(tmp_path):
    learnt = np.random.default_rng(0).random((1, 4, 144), np.float32)
    with pytest.raises(ModelError, match=r"'placed'.*learnt value for each position"):
        engine.load(save(tmp_path / "a", (24, 24), learnt), input_size=(32, 32))
    text = """(float[1,3,128,128] x) => (float[1,3,128,128] y) <float side = {128}> {
        a = MaxPool<kernel_shape=[1,1]>(x)  [shares] y = Div(a, side) }"""
    with pytest.raises(ModelError, match=r"'shares'.*input size 128 is hard-coded"):
        engine.load(models.save(tmp_path, text), input_size=(96, 96))


def by_hand(source, goal, size):
    """The export with the constants that Ultralytics would write for another size."""
    proto, (width, height) = onnx.load(source), size
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    dims[2].dim_value, dims[3].dim_value = height, width
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    grids = {
        s: np.stack(np.meshgrid(np.arange(width // s), np.arange(height // s)), -1)
        for s in (8, 16, 32)
    }
    points = np.concatenate([grid.reshape(-1, 2) + 0.5 for grid in grids.values()])
    strides = np.concatenate([np.full(grid.size // 2, s) for s, grid in grids.items()])
    constants = (node.attribute[0].t for node in proto.graph.node if node.op_type == "Constant")
    for tensor in *proto.graph.initializer, *constants:
        old = numpy_helper.to_array(tensor)
        match old.shape, old.tolist() if old.size < 6 else None:
            case (1, 2, 8400), _:
                new = points.T[None]
            case (1, 8400), _:
                new = strides[None]
            case _, [*start, 8400]:
                new = [*start, len(points)]
            case _, [1, 3, 85, side, _]:
                new = [1, 3, 85, *grids[640 // side].shape[:2]]
            case _, [1, _, 85]:
                new = [1, -1, 85]
            case (1, 3, side, _, 2), _:
                grid = grids[640 // side]
                new = old[:, :, :1, :1] + grid * (old.min() < 0)
            case _:
                continue
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(new, old.dtype), tensor.name))
    onnx.save(proto, goal)
    return goal


def error_on(device, source, exported, size):
    model = engine.load(source, input_size=size)
    x = np.random.default_rng(0).random(model.graph.input_shape, np.float32)
    with engine.compile(model, device) as network:
        return max(map(relative_error, network.run(x), models.onnx_runtime(exported, x).values()))


@pytest.mark.rotating(1)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("name", "limit"), [("yolov8n/yolov8n", 1e-4), ("yolov5n-fp16/yolov5n", 5e-3)]
)
def test_the_shared_detectors(device, shared, tmp_path, name, limit, size):
    source = shared(f"onnx/{name}.onnx")
    assert error_on(device, source, by_hand(source, tmp_path / "a.onnx", size), size) < limit


EXPORT = """
import sys, onnx, torch, ultralytics
name, weights, width, height = sys.argv[1:]
torch.manual_seed(0)
yolo = ultralytics.YOLO(f"{name}.yaml")
yolo.model.eval().fuse(verbose=False)
for module in yolo.model.modules():
    if isinstance(module, torch.nn.Conv2d) and module.weight.requires_grad:
        torch.nn.init.kaiming_normal_(module.weight, 0.3)
if weights:
    trained = onnx.load(weights).graph.initializer
    tensors = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in trained}
    assert not yolo.model.load_state_dict(tensors, strict=False).missing_keys
yolo.export(format="onnx", imgsz=[int(height), int(width)], simplify=False, opset=17)
"""


@pytest.mark.skipif("ULTRALYTICS_PYTHON" not in os.environ, reason="ULTRALYTICS_PYTHON is not set")
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["yolov8n", "yolo11n-pose", "yolov5n", "yolov8n-seg"])
def test_real_exports(device, shared, tmp_path, name, size):
    """YOLOv8n is exported with the shared file's weights, and the others with seeded ones."""
    trained = shared("onnx/yolov8n/yolov8n.onnx") if name == "yolov8n" else ""

    def export(width, height):
        arguments = map(str, (name, trained, width, height))
        subprocess.run(
            [os.environ["ULTRALYTICS_PYTHON"], "-c", EXPORT, *arguments], cwd=tmp_path, check=True
        )
        return Path(tmp_path, f"{name}.onnx").rename(tmp_path / f"{width}x{height}.onnx")

    assert error_on(device, trained or export(640, 640), export(*size), size) < 1e-4


def test_a_padded_pool_stays_as_it_is_and_a_table_of_anchors_is_refused(shared):
    model = engine.load(shared("onnx/yolox-nano/yolox_nano.onnx"), input_size=(320, 256))
    assert list(model.graph.results.values()) == [(1, 1680, 85)]
    with pytest.raises(ModelError, match="a row for each position"):
        engine.load(shared("onnx/deimv2-atto/deimv2_hgnetv2_atto_coco.onnx"), input_size=(256, 256))
