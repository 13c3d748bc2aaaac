import pytest

import engine
from engine.vision.inputs.images import read_image
from engine.vision.preprocessing.fitting import fit_image, normalise
from tests.engine.formats.onnx.models import assert_matches_onnx_runtime, on


@pytest.mark.rotating(2)
@pytest.mark.parametrize(
    ("name", "head", "tolerance"),
    [
        ("mnist/mnist.onnx", "classify", 1e-3),
        ("mobilenet-tf2onnx/mobilenet_v2_0.35_128_tfs_channel_first.onnx", "classify", 1e-3),
        ("squeezenet-fp16/SqueezeNet_fp16.onnx", "classify", 1e-2),
        ("yolov5n-fp16/yolov5n.onnx", "yolov5", 1e-2),
        ("yolov8n/yolov8n.onnx", "yolov8", 1e-3),
        ("yolox-nano/yolox_nano.onnx", "yolox", 1e-3),
    ],
)
def test_a_trained_model_matches_onnx_runtime(device, shared, name, head, tolerance):
    path = shared(f"onnx/{name}")
    model = engine.load(path)
    assert model.head.kind == head
    pixels, _ = fit_image(read_image(shared("photos/dog.jpg")), model)
    x = normalise(pixels, model)
    assert_matches_onnx_runtime(path, x, model=model, run=on(device), tolerance=tolerance)
