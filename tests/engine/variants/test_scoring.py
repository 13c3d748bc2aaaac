"""Scores of predictions that are written by hand, so that the right score is known."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import engine
from engine.checking.scoring import Scoring
from engine.output_settings import Head
from engine.reports import decision, decision_table, read_report
from engine.vision import Boxes, Result, Score, Source, read_dataset
from engine.vision.datasets.dataset import Counts
from engine.vision.metrics.score import FOLDS, assign_folds
from engine.vision.parts import Keypoints, Masks, OrientedBoxes
from engine.vision.predictions import Prediction
from tests.engine.vision.datasets import writing as w

SIZE = w.WIDTH, w.HEIGHT


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "home" / "work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home" / "work")


@pytest.fixture
def score(monkeypatch):
    """Score the parts that `predict` makes for each item, as those of a model of `w.NAMES`."""
    shapes = engine.load("shapes")
    model = replace(shapes, head=Head(kind=shapes.head.kind, labels=tuple(w.NAMES)))

    def run(path, predict, gives=(Boxes,), **keywords):
        for module in "metrics.choosing", "stages.final":
            monkeypatch.setattr(f"engine.vision.{module}.predicted_parts", lambda model: gives)
        work = Scoring(model, read_dataset(path).sampled(keywords.get("limit")))
        for item in work.items:
            work.add(item, Result(Source(item.path), SIZE, Prediction(predict(item))))
        return work.scored().score

    return run


def detected(boxes, classes=None, kind=Boxes, size=SIZE, **more):
    classes = np.zeros(len(boxes), int) if classes is None else np.array(classes)
    scores = np.linspace(0.9, 0.5, len(boxes), dtype=np.float32)
    return kind(tuple(w.NAMES), classes, scores, np.array(boxes, np.float32), size, **more)


def perfect(item):
    objects = w.truth("val")[item.path.stem]
    return (detected([row[1:] for row in objects], [w.NAMES.index(row[0]) for row in objects]),)


def one_image(lines, yaml=""):
    w.image("set/images/a.jpg")
    w.write("set/labels/a.txt", "\n".join(lines))
    w.data_yaml("set/data.yaml", yaml)
    return "set"


@pytest.mark.parametrize("count", [100, 101, 250, 700])
def test_no_limit_below_the_number_of_objects_lowers_a_score(score, count):
    boxes = [(x, y, x + 1, y + 1) for y in range(w.HEIGHT) for x in range(w.WIDTH)][:count]
    path = one_image(w.yolo_line("star", *box) for box in boxes)
    found = score(path, lambda item: (detected(boxes),))
    assert found.metrics == {"map50_95": 1, "map50": 1, "map_small": 1}
    assert any("limit" in note for note in found.notes) == (count > 100)


def test_the_limit_is_cocos_where_there_are_fewer_objects(score):
    boxes = [(x, y, x + 1, y + 1) for y in range(w.HEIGHT) for x in range(w.WIDTH)][:101]
    path = one_image([w.yolo_line("star", *boxes[-1])])
    assert score(path, lambda item: (detected(boxes),)).value == 0


def test_cvats_rotated_boxes_score_as_their_corners_do(score):
    """A 10x5 box about (20, 10), turned clockwise by the angle of a 3-4-5 triangle."""
    corners = np.array([(17.5, 5), (25.5, 11), (22.5, 15), (14.5, 9)])
    degrees = np.degrees(np.arctan2(3, 4))
    one_image(["0 " + " ".join(map(str, (corners / SIZE).ravel()))])
    annotation = {"image_id": 1, "category_id": 1, "bbox": [15, 7.5, 10, 5]}
    document = w.coco_document("val") | {"images": [{"id": 1, "file_name": "a.jpg"}]}
    document["annotations"] = [annotation | {"attributes": {"rotation": degrees}}]
    w.write("coco/annotations.json", json.dumps(document))
    w.write(
        "voc/a.xml",
        "<annotation><object><name>star</name><bndbox><xmin>16</xmin><ymin>8.5</ymin><xmax>25"
        "</xmax><ymax>12.5</ymax></bndbox><attributes><attribute><name>rotation</name><value>"
        f"{degrees}</value></attribute></attributes></object></annotation>",
    )
    upright = detected([(14.5, 5, 25.5, 15)])
    oriented = detected(upright.boxes, kind=OrientedBoxes, corners=corners[None])
    for path in "coco", "voc", "set":
        if path != "set":
            w.image(f"{path}/a.jpg")
        assert score(path, lambda item: (upright,)).value == 1
        assert score(path, lambda item: (oriented,), (OrientedBoxes,)).value == 1


def test_a_data_sets_own_keypoint_sigmas_are_used(score, monkeypatch):
    points = np.array([[(17, 10, 1), (27, 10, 1)]], np.float32)  # Each is two pixels off.
    monkeypatch.setattr(
        "engine.vision.metrics.measures.KeypointMeasure.detections", lambda *_: [(points[0], 0)]
    )
    values = []
    for sigmas in "", "kpt_oks_sigmas: [0.05, 0.05]":
        path = one_image(["0 .5 .5 .5 .5 .375 .5 2 .625 .5 2"], f"kpt_shape: [2, 3]\n{sigmas}")
        found = score(path, lambda item: (detected([(10, 5, 30, 15)]),), (Boxes, Keypoints))
        values.append(found.metrics["keypoint_map50_95"])
    assert values == [1, 0]


def test_box_lines_among_polygons_are_counted_for_a_segmenter(score, monkeypatch):
    monkeypatch.setattr("engine.vision.metrics.measures.MaskMeasure.detections", lambda *_: [])
    path = one_image(["0 .1 .1 .9 .1 .9 .9", "0 .5 .5 .2 .2", "1 .5 .5 .2 .2"])
    found = score(path, lambda item: (detected(np.zeros((0, 4))),), (Boxes, Masks))
    assert found.scope.objects == Counts(1, 2, 0)
    assert "2 objects without an outline" in " ".join(found.notes)


def test_rotated_images_are_counted(score):
    w.images("set/images", "val")
    w.coco("set/annotations.json", "val")
    for stem, orientation in ("p 0.v1", 3), ("p 1.v1", 6), ("p 2.v1", 1):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.new("RGB", SIZE).save(f"set/images/{stem}.jpg", exif=exif)
    assert "2 images have an EXIF rotation" in " ".join(score("set", perfect).notes)


def test_the_counts_add_up(score):
    document = w.coco_document("val")
    document["annotations"][2]["iscrowd"] = 1
    document["annotations"][4]["bbox"] = "torn"
    w.write("set/annotations.json", json.dumps(document))
    w.images("set/images", "val")
    Path("set/images/p 0.v1.jpg").rename("set/images/other.jpg")
    scope = score("set", perfect).scope
    assert (scope.images, scope.objects) == (Counts(3, 1, 1), Counts(4, 1, 3))
    scope = score("set", perfect, limit=1).scope
    assert (scope.images, scope.objects) == (Counts(1, 3, 1), Counts(1, 4, 3))


def test_a_training_subset_is_warned_of(score):
    w.images("set/train", "val")
    w.coco("set/train.json", "val")
    assert "meant for training" in score("set", perfect).warnings[0]


def test_the_same_truth_is_compared_in_any_layout_and_another_is_not(score):
    for folder in "coco", "yolo", "voc":
        w.images(f"{folder}/images", "val")
    document = w.coco_document("val")
    document["annotations"].reverse()
    document["categories"] = [
        each | {"name": each["name"].title()} for each in document["categories"]
    ]
    w.write("coco/annotations.json", json.dumps(document))
    w.yolo("yolo/labels", "val")
    w.names("yolo/classes.txt")
    w.voc("voc/annotations", "val")
    base = score("coco", perfect)
    assert score("yolo", perfect).pairs_with(base) and score("voc", perfect).pairs_with(base)
    assert score("yolo", perfect, limit=2).pairs_with(score("coco", perfect, limit=2))
    document["annotations"][0]["bbox"][0] += 1
    w.write("coco/annotations.json", json.dumps(document))
    assert not score("coco", perfect).pairs_with(base)


def test_a_report_of_release_30988ea_opens_and_is_compared_only_with_its_like(score):
    old = read_report(Path(__file__).parents[2] / "released" / "30988ea" / "evaluation.json")
    assert old.score.scope is None and old.score.pairs_with(old.score)
    assert decision([old, old])[0].startswith("Take 1")
    w.images("set/images", "val")
    w.coco("set/annotations.json", "val")
    new = replace(old, score=score("set", perfect))
    assert "scored by another release" in decision_table([old, new]).rows[1]
    assert "Evaluate that variant again" in decision([old, new])[0]


def accuracy(right, folds=None):
    left_out = [0] * FOLDS if folds is None else [right[folds != n].mean() for n in range(FOLDS)]
    return Score("", "same", len(right), {"top1": right.mean()}, (), tuple(left_out))


@pytest.mark.parametrize(("images", "truth"), [(2000, 0.72), (100, 0.72), (50, 0.98), (20, 0.5)])
def test_the_interval_of_an_accuracy_covers_the_truth(images, truth):
    rng = np.random.default_rng(0)
    scores = [accuracy(rng.random(images) < truth) for _ in range(1000)]
    coverage = np.mean([abs(each.value - truth) <= each.margin() for each in scores])
    assert 0.94 <= coverage <= (0.97 if images > 1000 else 1)
    if images == 2000:
        assert scores[0].margin() == pytest.approx(0.020, abs=0.001)


def test_the_jackknife_is_not_misled_by_a_pattern_in_the_file_names():
    """Four classes with the same file names alternate when sorted, and differ in difficulty."""
    rng = np.random.default_rng(0)
    chances = np.tile([0.99, 0.9, 0.6, 0.39], 500)
    folds = assign_folds([f"{n // 4:03} {n % 4}".encode() for n in range(2000)])
    assert set(np.bincount(folds)) == {50}
    margins, covered = [], []
    for _ in range(200):
        by_map = replace(accuracy(right := rng.random(2000) < chances, folds), metrics={"map50": 0})
        margins.append(by_map.margin())
        covered.append(abs(right.mean() - 0.72) <= margins[-1])
    assert np.mean(margins) == pytest.approx(0.020, abs=0.003)
    assert np.mean(covered) >= 0.94
