import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import engine
from engine.colours import class_colours
from engine.examples import EXAMPLES
from engine.model import Selection
from engine.vision import Boxes
from tests.app.window import files

PHOTO = EXAMPLES["shapes"].samples[0]


def found(outcome, key="detections"):
    return [each["label"] for each in json.loads(outcome.out)[0][key]]


def test_classes_are_kept_by_name_or_number_and_a_wrong_one_is_named(layerscope):
    everything = found(layerscope("run", "shapes", PHOTO, "--json"))
    kept = found(layerscope("run", "shapes", PHOTO, "--json", "--classes", "Star, 0"))
    assert kept == [label for label in everything if label in ("star", "circle")] != everything
    wrong = layerscope("run", "shapes", PHOTO, "--classes", "stra")
    assert wrong.status == 2 and "Did you mean 'star'" in wrong.err


def test_a_classifier_lists_the_best_of_the_chosen_classes(layerscope):
    model, photo = files.classifier(Path()), files.picture(Path("a.png"), (200, 90, 10))
    flags = "--top", 1, "--classes", "blue,green", "--results", "a.json", "--json"
    assert found(layerscope("run", model, photo, *flags), "classes") == ["green"]
    assert json.loads(Path("a.json").read_text())["results"][0]["classes"][0]["label"] == "green"


def test_a_definition_keeps_the_selection_and_flags_override_it(layerscope):
    selection = Selection(threshold=0.6, iou=0.3, classes=("star",), agnostic=True)
    engine.save_definition(replace(engine.load("shapes"), selection=selection), "a.toml")
    assert engine.load("a.toml").selection == selection
    assert set(found(layerscope("run", "a.toml", PHOTO, "--json"))) == {"star"}
    assert len(set(found(layerscope("run", "a.toml", PHOTO, "--json", "--classes", "")))) == 4
    engine.save_definition(replace(engine.load("a.toml"), selection=Selection()), "a.toml")
    assert engine.load("a.toml").selection == Selection()


def test_suppression_across_classes_comes_after_the_filter():
    corners = np.float32([[0, 0, 10, 10], [1, 0, 10, 10]])
    boxes = Boxes(("car", "truck"), np.array([0, 1]), np.float32([0.9, 0.8]), corners, (20, 20))
    for selection, labels in {
        Selection(): ["car", "truck"],
        Selection(agnostic=True): ["car"],
        Selection(agnostic=True, classes=("truck",)): ["truck"],
    }.items():
        assert [finding.label for finding in boxes.select([], selection)] == labels


def test_the_commonest_classes_of_a_picture_differ_in_colour():
    rng = np.random.default_rng(0)
    for _ in range(200):
        common = rng.choice(80, 8, replace=False).tolist()
        colours = class_colours([*rng.integers(80, 99, 1).tolist(), *common * 2])
        assert len({colours[index] for index in common}) == 8
