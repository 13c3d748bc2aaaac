"""`--then` and `--crops` in `run`, `profile` and `evaluate`."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from engine.reports import read_report
from engine.vision.inputs.images import read_image
from tests.engine.vision import staged
from tests.engine.vision.making import save

PICTURE, BOXES = staged.patches(4, 1)
PIPELINE = "fixed.toml", "--then", "colours.toml"
ANSWERS = ["red", "green", "blue", "red"]


@pytest.fixture(autouse=True)
def _files(tmp_path):
    staged.detector(tmp_path, staged.fractions(BOXES, PICTURE))
    staged.colours(tmp_path)
    save(tmp_path / "a.png", PICTURE)


def answers(result):
    return [each["then"]["classes"][0]["label"] for each in result["detections"]]


def test_text_csv_and_a_board_give_the_same_answers(layerscope):
    printed = layerscope("run", *PIPELINE, "a.png", "--results", "r.csv").out
    assert [line.split()[-1] for line in printed.splitlines() if "then" in line] == ANSWERS
    rows = list(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))
    assert [row["then_label"] for row in rows] == ANSWERS
    here, there = (
        layerscope("run", *PIPELINE, "a.png", "--json", *host).json
        for host in ((), ("--host", "local"))
    )
    assert here == there and answers(there[0]) == ANSWERS


def test_it_follows_tiles_and_tracks(layerscope):
    wide = np.hstack([PICTURE, np.roll(PICTURE, 1, axis=2)])
    for number in range(3):
        save(Path(f"frames/{number}.png"), wide)
    flags = "--tile", "160x40", "--tile-overlap", 0, "--track", "--json"
    *_, last = layerscope("run", *PIPELINE, "frames", *flags).json
    by_place = {round(each["box"][0]): each for each in last["detections"]}
    second_tile = [by_place[160 + left] for left in BOXES[:, 0]]
    assert answers({"detections": second_tile}) == ["green", "blue", "red", "green"]
    assert len({each["track"] for each in second_tile} - {None}) == 4


def test_crops_are_saved_by_class_and_never_replace_other_files(layerscope):
    assert layerscope("run", "fixed.toml", "a.png", "--crops", "own").status == 0
    for number, (left, top, right, bottom) in enumerate(BOXES):
        file = Path("own", ("even", "odd")[number % 2], f"a_{number}.png")
        np.testing.assert_array_equal(read_image(file), PICTURE[top:bottom, left:right])
    assert layerscope("run", *PIPELINE, "a.png", "--crops", "final").status == 0
    assert layerscope("evaluate", "colours.toml", "final", "--json").json["metrics"]["top1"] == 1

    theirs = save(Path("own/odd/a_1.png")).read_bytes()
    outcome = layerscope("run", "fixed.toml", "a.png", "--crops", "own")
    assert outcome.status == 2 and Path("own/odd/a_1.png").read_bytes() == theirs
    assert "needs boxes" in layerscope("run", "colours.toml", "a.png", "--crops", "none").err


def test_a_label_names_one_folder_within_the_crops(layerscope):
    Path("labels.json").write_text(json.dumps(["../up", "NUL"]))
    layerscope("run", "fixed.toml", "a.png", "--labels", "labels.json", "--crops", "crops")
    assert sorted(path.name for path in Path("crops").iterdir()) == ["_NUL", "_up"]


def boxes_set(names, classes):
    save(Path("set/images/val/a.png"), PICTURE)
    corners = staged.fractions(BOXES, PICTURE)
    rows = np.column_stack([corners[:, :2] + corners[:, 2:], 2 * (corners[:, 2:] - corners[:, :2])])
    lines = (" ".join(map(str, (n, *row))) for n, row in zip(classes, rows / 2, strict=True))
    Path("set/labels/val").mkdir(parents=True)
    Path("set/labels/val/a.txt").write_text("\n".join(lines))
    Path("set/data.yaml").write_text(f"val: images/val\nnames: {names}")
    return "set/data.yaml"


def test_boxes_are_scored_by_their_final_labels(layerscope):
    data = boxes_set(["blue", "green", "red"], [2, 1, 1, 2])  # The blue square is called green.
    score = layerscope("evaluate", *PIPELINE, data, "--json").json
    by_class = {each["name"]: each["metrics"]["map50"] for each in score["classes"]}
    assert by_class["red"] == 1 and by_class["green"] == pytest.approx(51 / 101)
    assert score["best_threshold"] is None
    refused = layerscope("evaluate", *PIPELINE, data, "--save-thresholds", "t.toml")
    assert refused.status == 2 and "--then none" in refused.err


def test_a_class_that_is_not_cropped_keeps_its_label(layerscope, tmp_path):
    more = '[then]\nmodel = "colours.toml"\nclasses = ["even"]'
    staged.detector(tmp_path, staged.fractions(BOXES, PICTURE), more)
    data = boxes_set(["odd", "red", "blue"], [1, 0, 2, 0])
    assert layerscope("evaluate", "fixed.toml", data, "--json").json["metrics"]["map50"] == 1


def test_class_folders_are_scored_by_the_best_detection(layerscope):
    for turns, colour in enumerate(("red", "green", "green")):
        save(Path("set", colour, f"{turns}.png"), np.roll(PICTURE, turns, axis=2))
    score = layerscope("evaluate", *PIPELINE, "set", "--json").json
    assert score["metrics"]["top1"] == pytest.approx(2 / 3)


def test_a_profile_has_each_stage_and_the_latency_by_objects(layerscope):
    outcome = layerscope("profile", *PIPELINE, "a.png", "--runs", 3, "--report", "a.json", "a.html")
    assert "Stage 2: colours" in outcome.out and "With 4 objects in this input" in outcome.out
    profile = read_report("a.json")
    assert profile.then.model.name == "colours" and profile.then.layers
    loads = {load.objects: load for load in profile.pipeline.loads}
    assert {0, 1, 4} <= loads.keys() and loads[0].then_ms == 0 < loads[4].then_ms
    assert "Every step of colours" in Path("a.html").read_text("utf-8")
    compared = layerscope("compare", "a.json", "a.json", "--json").json
    assert compared["reports"][0]["latency_ms"] == loads[4].total_ms
    assert "needs a second stage" in layerscope("profile", "fixed.toml", "--objects", 2).err


def test_a_command_for_one_network_says_what_it_leaves_out(layerscope):
    outcome = layerscope("summary", *PIPELINE)
    assert outcome.status == 0 and "it leaves colours out" in outcome.err


def tilted(shared, photo, centre, scale, size):
    """Save a part of a COCO photo, turned by 25 degrees, and return its pixels."""
    matrix = cv2.getRotationMatrix2D(centre, 25, scale)
    matrix[:, 2] += size / 2 - np.array(centre)
    whole = read_image(shared(f"datasets/coco-val/images/000000{photo}.jpg"))
    image = cv2.warpAffine(whole, matrix, (size, size), flags=cv2.INTER_CUBIC)
    save(Path("tilted.png"), image)
    return image


def test_face_mesh_gets_the_crop_that_mediapipe_describes(layerscope, shared):
    from ai_edge_litert.interpreter import Interpreter

    image = tilted(shared, 229358, (295, 122), 3, 320)
    mesh = shared("tflite/face-mesh/face_landmark.tflite")
    outcome = layerscope(
        "run", shared("tflite/blazeface-short"), "tilted.png", "--then", mesh, "--json"
    )
    face = outcome.json[0]["detections"][0]

    # The crop is 1.5 times the box, and the eyes are level. OpenCV counts from pixels' centres.
    corners = np.reshape(face["box"], (2, 2)) - 0.5
    across, down = np.subtract(face["keypoints"][1], face["keypoints"][0])[:2]
    scale = 192 / (1.5 * np.ptp(corners, axis=0).max())
    matrix = cv2.getRotationMatrix2D(corners.mean(0), np.degrees(np.arctan2(down, across)), scale)
    matrix[:, 2] += 95.5 - corners.mean(axis=0)
    litert = Interpreter(model_content=mesh.read_bytes())
    litert.allocate_tensors()
    crop = cv2.warpAffine(image, matrix, (192, 192))[None].astype(np.float32) / 255
    litert.set_tensor(litert.get_input_details()[0]["index"], crop)
    litert.invoke()
    points = litert.get_tensor(litert.get_output_details()[0]["index"]).reshape(1, 468, 3)
    expected = cv2.transform(points[..., :2] - 0.5, cv2.invertAffineTransform(matrix))[0] + 0.5
    assert face["then"]["score"] > 0.9
    np.testing.assert_allclose(np.array(face["then"]["landmarks"])[:, :2], expected, atol=0.3)


def test_pp_ocr_reads_a_tilted_sign_and_a_long_line(layerscope, shared, exhaustive):
    if not exhaustive:
        pytest.skip("only with --exhaustive")
    tilted(shared, 460229, (170, 193), 0.6, 224)
    line = "The quick brown fox jumps over the lazy dog again and again"
    page = np.full((300, 1000, 3), 255, np.uint8)
    save(Path("line.png"), cv2.putText(page, line, (20, 150), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 0, 2))
    models = shared("onnx/ppocr-v4-det"), "--then", shared("onnx/ppocr-v4-rec")
    results = layerscope("run", *models, "tilted.png", "line.png", "--json").json
    texts = [each["then"]["text"] for result in results for each in result["detections"][:1]]
    assert [text.replace(" ", "") for text in texts] == ["STOP", line.replace(" ", "")]
