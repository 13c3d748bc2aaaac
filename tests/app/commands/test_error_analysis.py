"""The error analysis on the command line and in the HTML report."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import engine
from engine.reports import read_report
from tests.app.window import files
from tests.engine.vision import labelled

RELEASED = Path(__file__).parents[2] / "released" / "30988ea" / "evaluation.json"


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


def saved(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.jpg")}


def test_a_classifiers_dark_images_and_wrong_label_are_named_and_saved(layerscope):
    model = files.classifier(Path())
    wrong = files.dim_set(Path("set"))
    Path("set/red/mislabelled.png").rename("set/red/a&b.png")
    outcome = layerscope(
        "evaluate", model, "set", "--mistakes", "out", "--report", "a.json", "a.html"
    )
    page = Path("a.html").read_text(encoding="utf-8")
    for text in outcome.out, page:
        assert "It is worse on the darkest images" in text and "1 is a likely label error" in text
        assert "mostly in the class" in text and "In 6 of 7 mistakes" in text
        assert "Top-5" not in text
    assert page.count('<figure class="k') == len(wrong) and "What drove" in page
    assert "a&amp;b.png" in page and "<script" not in page
    analysis = read_report("a.json").score.analysis
    assert [(each.image, each.predicted) for each in analysis.suspects] == [
        ("red/a&b.png", "green")
    ]
    assert len(saved("out")) == len(wrong) and "red/a&b.mistakes.jpg" in saved("out")

    Path("set/red/a&b.png").rename("set/green/a&b.png")
    files.picture(Path("set/red/a&b.png"), "red")
    files.picture(Path("out/mine.jpg"), "red")
    assert layerscope("evaluate", model, "set", "--mistakes", "out").status == 0
    assert "red/a&b.mistakes.jpg" not in saved("out") and "mine.jpg" in saved("out")
    files.picture(Path("out/red/dim0.mistakes.jpg"), "blue")
    refused = layerscope("evaluate", model, "set", "--mistakes", "out")
    assert refused.status == 2 and "--overwrite" in refused.err


def test_compare_names_the_classes_and_images_that_changed(layerscope):
    model = files.classifier(Path())
    for name, colour in ("red", "red"), ("green", "green"), ("blue", "blue"), ("blue", "red"):
        files.picture(Path("set", name, f"{colour}.png"), colour)
    layerscope("evaluate", model, "set", "--report", "a.json")
    layerscope("evaluate", model, "set", "--channels", "bgr", "--report", "b.json")
    (record,) = layerscope("compare", "a.json", "b.json", "--json").json["reports"]
    assert record["class_changes"] == {"red": -1, "green": 0, "blue": 0}
    assert record["images_lost"] == ["blue/blue.png", "red/red.png"]
    assert record["images_gained"] == ["blue/red.png"]
    outcome = layerscope("compare", "a.json", "b.json", "--report", "c.html")
    for text in outcome.out, Path("c.html").read_text(encoding="utf-8"):
        assert "2 images have more mistakes" in text and "blue/red.png" in text


def test_a_report_without_an_analysis_is_still_compared(layerscope):
    outcome = layerscope("compare", RELEASED, RELEASED, "--report", "a.html")
    assert outcome.status == 0 and "evaluate both variants again" in outcome.out
    assert "Why is it wrong" not in Path("a.html").read_text(encoding="utf-8")


def test_a_detectors_kinds_are_priced_and_its_thresholds_saved(layerscope):
    labelled.coco(Path("set"), 14)
    flags = "--json", "--save-thresholds", "best.toml", "--mistakes", "out"
    analysis = layerscope("evaluate", "shapes", "set", *flags).json["analysis"]
    assert max(analysis["kinds"], key=lambda each: each["cost"])["kind"] == "wrong class"
    assert 0 < len(saved("out")) <= sum(each["count"] for each in analysis["kinds"])
    expected = {each["name"]: each["threshold"] for each in analysis["thresholds"]}
    assert dict(engine.load("best.toml").selection.thresholds) == expected != {}
    refused = layerscope("evaluate", "shapes", "set", "--then", "shapes", *flags)
    assert refused.status == 2 and "one detector" in refused.err


def test_a_segmenters_wrong_region_is_named_marked_and_explained(layerscope):
    model = files.segmenter(Path("net.onnx")), "--head", "semantic", "--input-size", 32
    model += "--labels", Path("labels.txt"), "--preset", "0-1"
    Path("labels.txt").write_text("background\nred\ngreen\nblue")
    image = np.zeros((320, 320, 3), np.uint8)
    image[160:, 160:, 1] = 255
    for folder, pixels in ("images", image), ("masks", np.uint8(image[..., 1] > 0)):
        Path("set", folder).mkdir(parents=True)
        Image.fromarray(pixels).save(f"set/{folder}/a.png")
    analysis = layerscope("evaluate", *model, "set", "--json", "--mistakes", "out").json["analysis"]
    assert analysis["commonest_confusion"] == ["red", "green", 1]
    layerscope("run", *model, "set/images", "--explain", "out")
    for name in "out/a.mistakes.jpg", "out/a.explained.jpg":
        change = np.abs(np.asarray(Image.open(name), int) - image).sum(axis=2)
        assert change[220:260, 220:260].mean() > 50 and change[60:100, 20:100].mean() < 5


def test_explain_saves_a_heat_map_for_each_image(layerscope):
    model = files.classifier(Path())
    image = np.full((400, 400, 3), 60, np.uint8)
    image[250:350, 250:350] = 0, 255, 0
    Image.fromarray(image).save("a.png")
    Path("broken.png").write_text("no image")
    outcome = layerscope("run", model, "a.png", "broken.png", "--explain", "out")
    assert "green" in outcome.out and saved("out") == {"a.explained.jpg"}
    change = np.abs(np.asarray(Image.open("out/a.explained.jpg"), int) - image).sum(axis=2)
    assert change[290:310, 290:310].mean() > 100 and change[100:150, 50:150].mean() < 5

    np.save("a.npy", np.zeros((1, 3, 16, 16), np.float32))
    refused = layerscope("run", model, "a.npy", "--explain", "out")
    assert refused.status == 2 and "needs an image" in refused.err
