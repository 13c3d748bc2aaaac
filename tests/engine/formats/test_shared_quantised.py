"""Real TFLite, OpenVINO and quantised ONNX files: with no flag, and against their own runtimes."""

import numpy as np
import pytest

import engine
from engine.checking import verify_against
from engine.errors import ModelError

RUNTIMES = {"tflite": "litert", "onnx": "onnxruntime", "openvino": "openvino"}
# The photo; the best answer's label, score and box, as the file's runtime gives them.
ANSWERS = {
    "tflite/mobilenet-v1-uint8": ("chelsea.png", "Egyptian cat", None, None),
    "tflite/mobilenet-v2-int8": ("coffee.png", "espresso", None, None),
    "tflite/ssd-mobilenet-v1-uint8": ("dog.jpg", "bicycle", 0.730, [136, 117, 572, 434]),
    "tflite/yolov8n-int8": ("dog.jpg", "dog", 0.921, [132, 223, 308, 544]),
    "onnx/mobilenetv2-qdq": ("eagle.jpg", None, None, None),
    "onnx/shufflenetv2-qoperator": ("chelsea.png", None, None, None),
    "openvino/squeezenet1.1-fp16": ("chelsea.png", "Egyptian cat", 0.507, None),
    "openvino/person-detection-fp16": ("person.jpg", "1", 0.999, [190, 102, 272, 375]),
    "openvino/person-detection-int8": ("person.jpg", "1", 0.999, [190, 105, 270, 374]),
    "openvino/yolo11n-int8": ("dog.jpg", "dog", 0.921, [132, 221, 310, 540]),
    "tflite/selfie-segmentation-fp16": ("person.jpg", None, None, None),
    "tflite/deeplabv3-uint8": ("chelsea.png", None, None, None),
}


@pytest.mark.rotating(1)
@pytest.mark.parametrize("name", ANSWERS)
def test_it_gives_its_runtimes_answer(name, shared, device):
    (photo, label, score, box), model = ANSWERS[name], engine.load(shared(name))
    photo = shared(f"photos/{photo}")
    with engine.compile(model, device) as network:
        if label:
            record = next(engine.predict(network, photo)).as_dict()
            best = (record.get("detections") or record["classes"])[0]
            assert best["label"] == label
            assert score is None or best["score"] == pytest.approx(score, abs=0.02)
            assert box is None or np.abs(np.subtract(best["box"], box)).max() < 4
        # On some CPUs a runtime's own two paths differ so much that the verdict is inconclusive.
        assert verify_against(network, RUNTIMES[name.partition("/")[0]], photo).outcome != "Failed"
        assert engine.verify(network, photo).passed
        assert any(step.dtype == "int8" for step in network.steps) == ("fp16" not in name)


def test_an_old_ir_is_named(shared):
    with pytest.raises(ModelError, match="version 6"):
        engine.load(shared("openvino/old-ir-v6"))
