import csv
import json
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.graph.reference import evaluate_layers
from engine.reports import read_report
from tests.app.window import files
from tests.engine.formats.onnx import models
from tests.engine.vision import labelled


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


def test_variants_are_evaluated_and_decided_in_one_table(layerscope):
    file = labelled.coco(Path("set"), 12)
    first = layerscope(
        "evaluate", "shapes", "set", "--json", "--report", "a.json", "a.csv", "a.html"
    )
    record = json.loads(first.out)
    assert record["images"] == 12
    assert list(record["metrics"]) == ["map50_95", "map50", "map_small", "map_medium"]
    assert (
        len(list(csv.DictReader(Path("a.csv").read_text(encoding="utf-8-sig").splitlines()))) == 4
    )
    layerscope("evaluate", "shapes", "set", "--precision", "fp16", "--report", "b.json", "a.csv")
    layerscope("evaluate", "shapes", "set", "--input-size", 48, "--report", "c.json")
    layerscope("evaluate", "shapes", "set", "--limit", 6, "--report", "d.json")
    flags = "--report", "all.html", "--chart", "all.svg", "--target", 5000
    outcome = layerscope("compare", "a.json", "b.json", "c.json", "d.json", *flags)
    rows, page = outcome.out.splitlines(), Path("all.html").read_text(encoding="utf-8")
    for row, verdict in zip(rows[2:], ("within noise", "worse", "other images"), strict=False):
        assert verdict in row and "pass" in row and verdict in page
    assert outcome.status == 0 and "Accuracy against latency" in page and Path("all.svg").exists()
    assert layerscope("evaluate", "shapes", "set", "--report", file).status == 2


def test_every_output_says_what_was_scored_and_a_subset_can_be_chosen(layerscope):
    model = files.classifier(Path())
    for subset, shift in ("train", 0), ("val", 1):
        for number, name in enumerate(files.COLOURS):
            colour = list(files.COLOURS)[number if number else shift]
            files.picture(Path("set", subset, name, "0.png"), colour)
    folder = str(Path("set/val").absolute())
    outcome = layerscope("evaluate", model, "set", "--report", "a.json", "a.csv", "a.html")
    assert "Top-1 0.667" in outcome.out
    reports = (Path(name).read_text(encoding="utf-8") for name in ("a.csv", "a.html"))
    for text in outcome.out, *reports:
        assert "val (not train)" in text and folder in text and "3 used, 0 ignored" in text
    assert read_report("a.json").score.scope.folder == folder
    outcome = layerscope("evaluate", model, "set", "--subset", "train", "--json")
    assert (outcome.json["metrics"]["top1"], outcome.json["scope"]["subset"]) == (1, "train")
    assert outcome.json["scope"]["images"] == {"used": 3, "ignored": 0, "missing": 0}
    assert "meant for training" in outcome.err
    outcome = layerscope("evaluate", model, "set", "--subset", "test")
    assert outcome.status == 2 and "train and val" in outcome.err
    assert "66.7% (2 of 3)" in layerscope("run", model, "set", "--accuracy").out


def test_an_assumed_default_is_said_until_a_preset_settles_it(layerscope):
    path = files.classifier(Path())
    path.write_text(
        "".join(
            x for x in path.read_text().splitlines(True) if x[:4] not in ("scal", "mean", "std ")
        )
    )
    for colour in files.COLOURS:
        files.picture(Path("set", colour, "a.png"), colour)
    assert "a default is assumed" in layerscope("run", path, "set").err
    assert "assumed" not in layerscope("run", path, "set", "--preset", "signed").err
    tried = layerscope("evaluate", path, "set", "--channels", "bgr", "--try-preprocessing")
    assert "The best on 3 images is --preset imagenet: 1.000 against 0.333" in tried.out


@pytest.fixture
def chain(layerscope):
    rng = np.random.default_rng(0)
    text = """(float[1,3,8,8] x) => (float[1,4,8,8] y) {
        [first] a = Conv(x, w)
        [second] b = Conv<pads=[1,1,1,1]>(a, v)
        [third] y = Tanh(b) }"""
    weights = {
        "w": rng.random((4, 3, 1, 1), np.float32),
        "v": rng.random((4, 4, 3, 3), np.float32) / 20,
    }
    return models.save(Path(), text, **weights)


def test_a_layer_that_was_read_wrongly_is_named_against_onnx_runtime(
    layerscope, chain, monkeypatch
):
    assert (
        "It agrees with ONNX Runtime" in layerscope("verify", chain, "--against", "onnxruntime").out
    )
    load = engine.load

    def misread(*arguments, **keywords):
        model = load(*arguments, **keywords)
        op = model.graph.nodes[1].op
        object.__setattr__(op, "weight", op.weight[:, :, ::-1].copy())
        return model

    monkeypatch.setattr(engine, "load", misread)
    assert layerscope("verify", chain).status == 0
    outcome = layerscope("verify", chain, "--against", "onnxruntime")
    assert outcome.status == 1 and "first layer that differs is second" in outcome.out
    monkeypatch.setattr(engine, "load", load)
    assert "FILE.npz" in layerscope("verify", "shapes", "--against", "onnxruntime").err


def test_saved_tensors_name_the_first_layer_or_the_preprocessing(layerscope, chain):
    x = np.full((1, 3, 8, 8), 20 / 255, np.float32)
    x[:, 0] = 200 / 255
    photo, right = (
        files.picture(Path("a.png"), "red"),
        dict(evaluate_layers(engine.load(chain).graph, x)),
    )
    np.savez(
        "same.npz",
        input=x,
        first=right["a"].transpose(0, 2, 3, 1),
        output=right["y"][0],
        other=x[0, 0],
    )
    np.savez("later.npz", input=x, a=right["a"], second=right["b"] + 1, y=right["y"] + 1)
    np.savez("scaled.npz", input=255 * x, y=models.onnx_runtime(chain, 255 * x)["y"])
    np.savez("pickled.npz", y=np.array([{}]))
    same = layerscope("verify", chain, photo, "--against", "same.npz")
    assert same.status == 0 and "3 tensors" in same.out and "is called other" in same.out
    assert "differs is second" in layerscope("verify", chain, "--against", "later.npz").out
    assert (
        "The preprocessing does"
        in layerscope("verify", chain, photo, "--against", "scaled.npz").out
    )
    assert layerscope("verify", chain, photo, "--against", "pickled.npz").status == 2


def test_a_score_below_the_minimum_fails_and_is_still_reported(layerscope):
    for folder, colour in ("red", "red"), ("blue", "red"):
        files.picture(Path("set", folder, "a.png"), colour)
    command = "evaluate", files.classifier(Path()), "set", "--json", "--min-score"
    assert layerscope(*command, 0.5).status == 0
    outcome = layerscope(*command, 0.51, "--report", "a.json")
    assert outcome.status == 1 and "Top-1 is 0.5000, below the minimum of 0.51" in outcome.err
    assert outcome.json["metrics"]["top1"] == 0.5 and Path("a.json").exists()
    assert layerscope(*command, 51).status == 2
