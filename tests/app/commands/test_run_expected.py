"""Trained models on real photos, against what independent engines answer."""

import json

import numpy as np
import pytest

from engine.vision.pictures import read_picture

THRESHOLD = 0.25


def run_photos(layerscope, shared, entry, *model):
    expected = json.loads(shared("expected.json").read_text())[entry]
    photos = [shared(f"photos/{name}") for name in expected]
    outcome = layerscope("run", *model, *photos, "--json")
    assert outcome.status == 0, outcome.err
    return zip(photos, outcome.json, expected.values(), strict=True)


def unmatched(detections, others):
    """A detection within 0.02 of the threshold may come or go."""
    return [
        one
        for one in detections
        if one["score"] > THRESHOLD + 0.02
        and not any(
            one["label"] == other["label"]
            and abs(one["score"] - other["score"]) <= 0.01
            and np.abs(np.subtract(one["box"], other["box"])).max() <= 2
            for other in others
        )
    ]


@pytest.mark.parametrize(
    "model",
    [
        "darknet/yolo-fastest/yolo-fastest-1.1.cfg",
        "darknet/mobilenet-yolov3-nano/MobileNetV2-YOLOv3-Nano-coco.cfg",
        "onnx/yolov5n-fp16/yolov5n.onnx",
        "onnx/yolov8n/yolov8n.onnx",
        "onnx/yolox-nano/yolox_nano.onnx",
    ],
)
def test_detector(layerscope, shared, model):
    entry, labels = model.rpartition("/")[0], shared("labels/coco.names")
    flags = ["--labels", labels] if entry.startswith("onnx") else []
    for photo, record, expected in run_photos(layerscope, shared, entry, shared(model), *flags):
        size = read_picture(photo).shape[1::-1]
        expected = [one | {"box": np.clip(one["box"], 0, size * 2)} for one in expected]
        assert unmatched(expected, record["detections"]) == []
        assert unmatched(record["detections"], expected) == []


@pytest.mark.parametrize("example", ["resnet18", "resnet50"])
def test_classifier(layerscope, shared, example):
    for _, record, expected in run_photos(layerscope, shared, example, example):
        assert record["classes"][0]["index"] == expected[0]["index"]
        assert record["classes"][0]["label"].startswith(expected[0]["label"])
        scores = {one["index"]: one["score"] for one in record["classes"]}
        for one in expected:
            assert scores.get(one["index"], 0) == pytest.approx(one["score"], abs=0.01)
