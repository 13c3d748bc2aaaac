"""Trained models of each task, with no flag, against their frameworks' answers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import engine
from engine.vision import read_dataset

HEADS = {
    "onnx/yolov8n-seg-int8": "segment", "tflite/yolov8n-seg-int8": "segment",
    "onnx/yolo26n-pose-qdq": "pose", "onnx/simplepose": "pose", "tflite/yolo26n-obb": "obb",
    "onnx/deimv2-atto": "detr", "onnx/super-resolution": "picture",
    "tflite/deeplabv3-uint8": "semantic", "tflite/selfie-segmentation-fp16": "semantic",
}  # fmt: skip


def bare(path, folder):
    """Without its metadata."""
    del (proto := onnx.load(path)).metadata_props[:]
    onnx.save(proto, folder / "bare.onnx")
    return folder / "bare.onnx"


@pytest.mark.parametrize("name", HEADS)
def test_the_head_is_found_with_and_without_metadata(name, shared, tmp_path):
    model = engine.load(shared(name))
    assert model.head.kind == HEADS[name]
    engine.save_definition(model, tmp_path / "saved.toml")
    assert engine.load(tmp_path / "saved.toml").head.keypoints == model.head.keypoints
    if name.startswith("onnx/yolo"):
        guessed = engine.load(bare(model.files.network, tmp_path))
        assert (guessed.head.kind, guessed.head.keypoints) == (HEADS[name], model.head.keypoints)


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("name", "truth", "kind", "key"),
    [
        ("onnx/yolov8n-seg-int8", "instances", "segm", "mask_map50_95"),
        ("onnx/yolo26n-pose-qdq", "person_keypoints", "keypoints", "keypoint_map50_95"),
    ],
)
def test_the_score_is_pycocotools_own_on_the_export(name, truth, kind, key, layerscope, shared):
    model, photos = shared(name), shared("datasets/coco-val")
    metrics = layerscope("evaluate", model, photos, "--json").json["metrics"]
    assert layerscope("run", model, photos / "images", "--coco", "coco.json").status == 0
    truths = COCO(photos / f"annotations/{truth}_val2017.json")
    oracle = COCOeval(truths, truths.loadRes("coco.json"), kind)
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    assert metrics[key] == pytest.approx(oracle.stats[0], abs=1e-3)
    if kind == "segm":
        assert (metrics[key], metrics["map50_95"]) == pytest.approx((0.348, 0.416), abs=0.01)


@pytest.mark.rotating(1)
@pytest.mark.parametrize("name", ["onnx/yolov8n-seg-int8", "onnx/yolo26n-pose-qdq"])
def test_yolo_labels_read_back_as_what_was_found(name, layerscope, shared):
    Path("set").mkdir()
    shutil.copy(shared("photos/person.jpg"), "set")
    (result,) = layerscope("run", shared(name), "set", "--yolo-labels", "set", "--json").json
    points = "kpt_shape: [17, 3]" * ("pose" in name)
    Path("set/data.yaml").write_text(
        f"val: .\n{points}\nnames: {Path('set/classes.txt').read_text().splitlines()}"
    )
    (item,), found = read_dataset("set").items, result["detections"][0]
    if points:
        assert np.hypot(*np.subtract(found["keypoints"][5][:2], (202, 145))) < 8
        assert item.shapes[0].keypoints[5, :2] * (640, 424) == pytest.approx(
            found["keypoints"][5][:2], abs=0.01
        )
    else:
        assert found["label"] == "dog" and int(mask.area(found["mask"])) == pytest.approx(
            7610, rel=0.02
        )
        assert (
            layerscope("evaluate", shared(name), "set", "--json").json["metrics"]["mask_map50_95"]
            > 0.9
        )


def test_regions_are_saved_and_scored_against_masks(layerscope, shared):
    model = shared("tflite/selfie-segmentation-fp16")
    for folder in "set/images", "set/masks":
        Path(folder).mkdir(parents=True)
    photo = shutil.copy(shared("photos/person.jpg"), "set/images")
    (result,) = layerscope(
        "run", model, photo, "--json", "--pictures", ".", "--annotated", "."
    ).json
    assert result["regions"][1]["share"] == pytest.approx(0.0507, abs=0.001)
    assert Path("person.annotated.jpg").exists()
    said = np.array(Image.open("person.mask.png"))
    truth = np.roll(said, 10, axis=1)
    plain = np.mean(
        [((said == n) & (truth == n)).sum() / ((said == n) | (truth == n)).sum() for n in (0, 1)]
    )
    (ignoring := Image.fromarray(np.where(truth == said, truth, 255))).putpalette([9, 8, 7] * 256)
    for image, expected in (
        (Image.fromarray(truth), plain),
        (Image.fromarray(truth * 255), plain),
        (ignoring, 1),
    ):
        image.save("set/masks/person.png")
        for how in ["set"], ["set/images"], ["set/images", "--annotations", "set/masks"]:
            assert layerscope("evaluate", model, *how, "--json").json["metrics"] == {
                "miou": pytest.approx(expected)
            }
    Image.open(photo).save("set/masks/person.png")
    assert "holds colours" in layerscope("evaluate", model, "set").err


def test_a_detr_is_told_the_pictures_size(layerscope, shared):
    model, photo = shared("onnx/deimv2-atto"), shared("photos/dog.jpg")
    dog = layerscope("run", model, photo, "--json").json[0]["detections"][1]
    assert (dog["label"], dog["score"]) == ("dog", pytest.approx(0.647, abs=0.005))
    assert dog["box"] == pytest.approx([131, 220, 324, 540], abs=1)
    assert layerscope("verify", model, photo, "--against", "onnxruntime").status == 0


def test_oriented_boxes(layerscope, shared, exhaustive):
    if not exhaustive:
        pytest.skip("only with --exhaustive")
    (result,) = layerscope(
        "run", shared("tflite/yolo26n-obb"), shared("photos/boats.jpg"), "--json"
    ).json
    ships = [each["corners"] for each in result["detections"] if each["label"] == "ship"]
    assert 165 <= len(ships) <= 171
    assert np.hypot(*(np.mean(ships, axis=1) - (1768, 658)).T).min() < 2


EXPORT = """
import json, shutil, torch, ultralytics
made = {}
names = "11n-obb 11n-pose 26n-seg 26n-pose 26n-sem 26n-depth 11n-obb+ 11n-seg+ 11n-pose+"
for name, nms in [(f"yolo{n.rstrip('+')}", "+" in n) for n in names.split()]:
    torch.manual_seed(0)
    model = ultralytics.YOLO(f"{name}.yaml")
    path = model.export(format="onnx", imgsz=128, nms=nms, simplify=False)
    made[shutil.move(path, f"{name}-{nms}.onnx")] = model.task
json.dump(made, open("made.json", "w"))
"""


@pytest.mark.skipif("ULTRALYTICS_PYTHON" not in os.environ, reason="ULTRALYTICS_PYTHON is not set")
def test_untrained_exports_of_ultralytics_get_their_heads(tmp_path):
    subprocess.run([os.environ["ULTRALYTICS_PYTHON"], "-c", EXPORT], cwd=tmp_path, check=True)
    tasks = json.loads((tmp_path / "made.json").read_text())
    assert {name: engine.load(tmp_path / name).head.kind for name in tasks} == tasks
    guessed = {name: engine.load(bare(tmp_path / name, tmp_path)).head.kind for name in tasks}
    assert {name: kind for name, kind in guessed.items() if kind not in (tasks[name], "raw")} == {}
    assert guessed["yolo11n-obb-False.onnx"] == "obb"
