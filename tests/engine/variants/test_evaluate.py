import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import engine
from engine.errors import InputError
from engine.formats import adjust
from engine.variants import try_presets
from engine.vision import Score, read_dataset
from engine.vision.parts.base import EVALUATION
from tests.app.window import files
from tests.engine.vision import labelled


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


@pytest.fixture
def shapes(device):
    with engine.compile(engine.load("shapes"), device) as network:
        yield network


def by_pycocotools(network, file, without=None):
    """Its whole loop, on what `predict` gives."""
    truth, rows = COCO(file), []
    ids = {each["name"].lower(): each["id"] for each in truth.cats.values()}
    for image in truth.imgs.values():
        (result,) = engine.predict(
            network, file.parents[1] / "val2017" / image["file_name"], threshold=0.001
        )
        for found in result.findings(EVALUATION):
            box = [*found.box[:2], *np.subtract(found.box[2:], found.box[:2])]
            rows.append(
                {
                    "image_id": image["id"],
                    "category_id": ids[found.label],
                    "bbox": box,
                    "score": found.score,
                }
            )
    scoring = COCOeval(truth, truth.loadRes(rows), "bbox")
    scoring.params.imgIds = [n for n in truth.imgs if n != without]
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    keys = "map50_95", "map50", "map_small", "map_medium", "map_large"
    values = scoring.stats[[0, 1, 3, 4, 5]]  # It is -1 for a size that no object has.
    return {key: value for key, value in zip(keys, values, strict=True) if value >= 0}


def test_map_and_its_folds_are_pycocotools_own(shapes, tmp_path):
    file = labelled.coco(tmp_path, 9, crowds=3)
    found = engine.evaluate(shapes, tmp_path)
    assert found.metrics == pytest.approx(by_pycocotools(shapes, file), abs=1e-6)
    assert 0.3 < found.metrics["map50_95"] < found.metrics["map50"] < 1
    for fold in 0, 5:
        right = by_pycocotools(shapes, file, without=fold)["map50_95"]
        assert found.scored.score.left_out[fold] == pytest.approx(right, abs=1e-6)


def test_every_layout_scores_alike_from_wherever_it_is_named(shapes, tmp_path):
    a, b, c = (getattr(labelled, name)(tmp_path / name, 6) for name in ("coco", "yolo", "voc"))
    right = engine.evaluate(shapes, a).metrics
    ways = [
        tmp_path / name
        for name in (
            "coco",
            "coco/val2017",
            "yolo",
            "yolo/valid",
            "yolo/valid/images",
            "voc",
            "voc/JPEGImages",
        )
    ]
    for path in *ways, b, c, next(tmp_path.glob("yolo/valid/labels/*")):
        assert engine.evaluate(shapes, path).metrics == pytest.approx(right, abs=1e-3), path
    moved = a.rename(tmp_path / "elsewhere.json")
    assert engine.evaluate(shapes, tmp_path / "coco/val2017", moved, limit=4).images == 4


def test_a_difficult_object_is_neither_missed_nor_a_false_alarm(shapes, tmp_path):
    labelled.voc(tmp_path, 6, difficult=1)
    found = engine.evaluate(shapes, tmp_path).scored
    objects = sum(len(item.rows) - 1 for item in read_dataset(tmp_path).items)
    assert sum(each.count for each in found.score.classes) == objects
    document = json.loads((file := labelled.coco(tmp_path / "twin", 6)).read_text())
    for first in {each["image_id"]: each for each in document["annotations"][::-1]}.values():
        first["area"] = 1e11  # Which pycocotools ignores, as VOC does what is difficult.
    file.write_text(json.dumps(document))
    assert found.score.metrics == pytest.approx(by_pycocotools(shapes, file), abs=1e-6)
    truth, _ = found.scorer.figures(0)
    assert sum(figure.caption.startswith("ignored") for figure in truth) == 1


def test_what_is_missing_bad_or_unmatched_is_counted_and_named(shapes, tmp_path):
    file = labelled.yolo(tmp_path, 6)
    file.write_text(file.read_text(encoding="utf-8-sig").replace("star", "comet"))
    (tmp_path / "valid/images/p0.v1.png").unlink()
    (tmp_path / "valid/images/p1.v1.png").write_text("torn")
    with (tmp_path / "valid/labels/p2.v1.txt").open("w") as labels:
        labels.write("0 0,5 0,5 0,1 0,1\n\n9 .5 .5 .1 .1\n1 80 60 9 9\n0 .5 .5 .1 .1\n")
    score = engine.evaluate(shapes, tmp_path).scored.score
    said = "\n".join(score.problems)
    assert (score.images, score.problem_count, score.unmatched) == (4, 5, ("comet",))
    assert all(
        text in said
        for text in (
            "p0.v1.txt is missing",
            "p1.v1.png",
            "line 1",
            "line 3: there is no class 9",
            "line 4",
        )
    )
    assert "comet" in " ".join(score.notes) and score.metrics["map50"] > 0.3


def test_wrong_numbering_is_never_silent(shapes, tmp_path):
    labelled.yolo(tmp_path, 10).unlink()
    score = engine.evaluate(shapes, tmp_path).scored.score
    assert "by their numbers" in " ".join(score.notes)
    assert score.value < 0.3 and "different orders" in score.warnings[0]
    (tmp_path / "valid/labels/classes.txt").write_text("a\nb\nc\nd")
    with pytest.raises(InputError, match=r"No class matches.*--labels"):
        engine.evaluate(shapes, tmp_path)


def test_class_folders_give_top_1_and_the_right_preprocessing_is_found(device, tmp_path):
    for name in (
        "val/Red/a",
        "val/Red/sub/b",
        "val/blue/c",
        "val/green/d",
        "val/pink/e",
        "train/red/f",
    ):
        colour = name.split("/")[1].lower()
        files.picture(tmp_path / "set" / f"{name}.png", "blue" if name[-1] == "b" else colour)
    model = engine.load(files.classifier(tmp_path))
    with engine.compile(model, device) as network:
        found = engine.evaluate(network, tmp_path / "set")
        assert (found.images, found.metrics) == (4, {"top1": 0.75, "top5": 1})
        assert engine.evaluate(network, tmp_path / "set", subset="train").images == 1
        assert found.scored.tally.cases[0].summary.startswith("red taken for blue")
        swapped = adjust(model, channels="bgr")
        candidates = try_presets(network.view(swapped), read_dataset(tmp_path / "set"))
    assert adjust(swapped, **candidates[0].settings).preprocessing.channels == "rgb"
    assert candidates[0].score.value == 0.75


def test_noise_is_seldom_called_a_loss_and_a_real_loss_is():
    def score(right):
        left_out = [np.delete(right, np.s_[n::40]).mean() for n in range(40)]
        return Score("", "same", len(right), {"top1": right.mean()}, (), tuple(left_out))

    rng, alarms = np.random.default_rng(0), []
    for _ in range(300):
        hard = rng.random(50) < 0.3
        a, b = (score(~hard | (rng.random(50) < 0.5)) for _ in range(2))
        alarms.append(abs(a.value - b.value) > b.margin(a))
    assert np.mean(alarms) <= 0.05
    right = rng.random(2000) < 0.7
    a, b = score(right), score(right & (rng.random(2000) > 0.02))
    assert b.margin(a) < a.value - b.value < a.margin()  # Only the pairing shows it.
    assert replace(b, fingerprint="other").margin(a) is None


def test_yolov8n_has_its_known_map(device, shared):
    with engine.compile(engine.load(shared("onnx/yolov8n/yolov8n.onnx")), device) as network:
        found = engine.evaluate(network, shared("datasets/coco-val"))
    assert (found.metrics["map50_95"], found.metrics["map50"]) == pytest.approx(
        (0.4759, 0.652), abs=0.005
    )
    assert json.loads(json.dumps(found.as_dict()))["images"] == 27
