"""Trained models on real photos, against what independent engines answer."""

import json

import numpy as np
import pytest

from engine.vision.inputs.images import read_image

THRESHOLD = 0.25
SCORE_TOLERANCE = {"fp32": 0.01, "fp16": 0.02}


def run_photos(layerscope, shared, entry, *model):
    expected = json.loads(shared("expected.json").read_text())[entry]
    photos = [shared(f"photos/{name}") for name in expected]
    outcome = layerscope("run", *model, *photos, "--json")
    assert outcome.status == 0, outcome.err
    return zip(photos, outcome.json, expected.values(), strict=True)


def unmatched(detections, others, tolerance):
    """A detection within 0.02 of the threshold may come or go."""
    return [
        one
        for one in detections
        if one["score"] > THRESHOLD + 0.02
        and not any(
            one["label"] == other["label"]
            and abs(one["score"] - other["score"]) <= tolerance
            and np.abs(np.subtract(one["box"], other["box"])).max() <= 2
            for other in others
        )
    ]


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("model", "precision"),
    [
        ("darknet/yolo-fastest/yolo-fastest-1.1.cfg", "fp32"),
        ("darknet/yolo-fastest/yolo-fastest-1.1.cfg", "fp16"),
        ("darknet/mobilenet-yolov3-nano/MobileNetV2-YOLOv3-Nano-coco.cfg", "fp32"),
        ("onnx/yolov5n-fp16/yolov5n.onnx", "fp32"),
        ("onnx/yolov8n/yolov8n.onnx", "fp32"),
        ("onnx/yolox-nano/yolox_nano.onnx", "fp32"),
    ],
)
def test_detector(layerscope, shared, model, precision):
    entry, labels = model.rpartition("/")[0], shared("labels/coco.names")
    flags = ["--precision", precision, *(["--labels", labels] if entry.startswith("onnx") else [])]
    for photo, record, expected in run_photos(layerscope, shared, entry, shared(model), *flags):
        size = read_image(photo).shape[1::-1]
        expected = [one | {"box": np.clip(one["box"], 0, size * 2)} for one in expected]
        assert unmatched(expected, record["detections"], SCORE_TOLERANCE[precision]) == []
        # OpenCV keeps one class a box and ignores `nms_kind`, so Darknet's rules give a few more.
        more = unmatched(record["detections"], expected, SCORE_TOLERANCE[precision])
        assert len(more) <= 3 * entry.startswith("darknet")


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("example", "precision"), [("resnet18", "fp32"), ("resnet18", "fp16"), ("resnet50", "fp32")]
)
def test_classifier(layerscope, shared, example, precision):
    flags = "--precision", precision
    for _, record, expected in run_photos(layerscope, shared, example, example, *flags):
        assert record["classes"][0]["index"] == expected[0]["index"]
        assert record["classes"][0]["label"].startswith(expected[0]["label"])
        scores = {one["index"]: one["score"] for one in record["classes"]}
        for one in expected:
            assert abs(scores.get(one["index"], 0) - one["score"]) <= SCORE_TOLERANCE[precision]


def test_cocos_own_evaluation_reads_the_export(layerscope, shared, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    pictures = sorted(shared("datasets/coco-val/images").rglob("*.jpg"))[:27]
    model = shared("onnx/yolox-nano/yolox_nano.onnx")
    assert layerscope("run", model, *pictures, "--coco", "r.json").status == 0
    truth = COCO(next(shared("datasets/coco-val/annotations").glob("instances*.json")))
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "r.json")), "bbox")
    evaluation.params.imgIds = [int(picture.stem) for picture in pictures]
    for step in evaluation.evaluate, evaluation.accumulate, evaluation.summarize:
        step()
    assert evaluation.stats[0] > 0.35
