"""A second stage on the crop of each detection, through `engine.load` and `engine.predict`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.runtime import Network, run_samples
from engine.vision import Source, image_sample
from tests.engine.vision import staged

PICTURE, BOXES = staged.patches(7, 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    staged.detector(folder, staged.fractions(BOXES, PICTURE))
    staged.colours(folder)
    staged.centroids(folder)
    return folder


@pytest.fixture(scope="module")
def network(folder, device):
    model = engine.load(folder / "fixed.toml", then=folder / "colours.toml")
    with engine.compile(model, device, brief=True) as network:
        yield network


def detections(network, picture=PICTURE, **keywords):
    (result,) = engine.predict(network, picture, **keywords)
    return result.as_dict()["detections"]


def test_each_detection_gets_the_answer_for_its_own_crop(network):
    found = detections(network)
    assert len(found) == len(BOXES)
    for each, (left, top, right, bottom) in zip(found, BOXES, strict=True):
        scores = {entry["index"]: entry["score"] for entry in each["then"]["classes"]}
        expected = staged.colour_scores(PICTURE[top:bottom, left:right])
        np.testing.assert_allclose([scores[n] for n in range(3)], expected, rtol=1e-3)


@pytest.mark.parametrize("kind", ["picture", "live"])
def test_crops_run_in_batches(kind, network, monkeypatch):
    counts = []
    run_images = Network.run_images

    def counting(self, images, *others):
        counts.append(len(images))
        return run_images(self, images, *others)

    monkeypatch.setattr(Network, "run_images", counting)
    list(run_samples(network, [image_sample(network.model, Source(Path("a"), kind), PICTURE)]))
    assert counts == [1, 16, 4, 1]


def test_only_the_selected_detections_are_cropped(network):
    (result,) = engine.predict(network, PICTURE, threshold=0.85, top=1)
    assert len(result.prediction.parts[-1].crops) == 3
    assert [len(each["then"]["classes"]) for each in result.as_dict()["detections"]] == [1] * 3
    assert detections(network, threshold=0.95) == []


def test_other_classes_stay_as_they_are(network):
    model = network.model
    chosen = network.view(replace(model, cropping=replace(model.cropping, classes=("odd",))))
    assert ["then" in each for each in detections(chosen)] == [n % 2 == 1 for n in range(21)]


def test_landmarks_come_back_to_the_image_and_a_failed_crop_costs_only_itself(folder, device):
    picture = np.zeros_like(PICTURE)
    offsets = np.array([(2, 2), (12, 4), (6, 12)])
    for left, top, _, _ in np.delete(BOXES, 5, axis=0):
        for channel, (x, y) in enumerate(offsets):
            picture[top + y : top + y + 6, left + x : left + x + 6, channel] = 255
    model = engine.load(folder / "fixed.toml", then=folder / "centroids.toml")
    with engine.compile(model, device, brief=True) as network:
        (result,) = engine.predict(network, picture)
    found = result.as_dict()["detections"]
    assert "NaN" in found.pop(5)["then"]["error"]
    assert result.warning.startswith("1 of 21 crops failed") and not result.error
    expected = np.delete(BOXES, 5, axis=0)[:, None, :2] + offsets + 3
    np.testing.assert_allclose([each["then"]["landmarks"] for each in found], expected, atol=0.2)


def test_a_chain_of_three_maps_every_stage_back(folder, tmp_path, device):
    more = f'[then]\nmodel = "{(folder / "colours.toml").as_posix()}"'
    inner = staged.detector(tmp_path, [(0.5, 0, 1, 0.25)], more, name="inner")
    with engine.compile(engine.load(folder / "fixed.toml", then=inner), device, brief=True) as net:
        found = detections(net, threshold=0.85)
    inside = [each["then"]["detections"][0] for each in found]
    expected = np.add(BOXES[:3], (10, 0, 0, -15))
    np.testing.assert_allclose([each["box"] for each in inside], expected)
    assert tuple(each["then"]["classes"][0]["label"] for each in inside) == staged.COLOURS


def test_a_tensor_cannot_be_cropped(network):
    (result,) = engine.predict(network, "ones")
    assert "a tensor cannot be cropped" in result.warning and result.as_dict()["detections"]


@pytest.mark.parametrize(
    ("first", "keywords", "message"),
    [
        ("colours.toml", {}, "colours gives no boxes: its head is classify"),
        ("fixed.toml", {"then": "absent.onnx"}, "second stage.*absent.onnx"),
        ("fixed.toml", {"then": 3}, "is a model or its file"),
        ("fixed.toml", {"cropping": {"classes": ["evne"]}}, "evne"),
        ("fixed.toml", {"cropping": {"align": "corners"}}, "gives upright boxes"),
        ("fixed.toml", {"cropping": {"keypoints": [0, 1]}}, "by keypoints, because fixed gives no"),
        ("fixed.toml", {"cropping": {"margin": -1}}, "margin"),
        ("fixed.toml", {"cropping": {"margin": float("nan")}}, "margin"),
        ("fixed.toml", {"cropping": {"sqare": True}}, "square"),
    ],
)
def test_bad_settings_are_named(folder, first, keywords, message):
    with pytest.raises(engine.Error, match=message):
        engine.load(folder / first, **{"then": folder / "colours.toml"} | keywords)


def test_a_definition_that_leads_back_to_itself_is_refused(tmp_path):
    path = staged.detector(tmp_path, [(0, 0, 1, 1)], '[then]\nmodel = "fixed.toml"')
    with pytest.raises(engine.Error, match="at most 4 stages"):
        engine.load(path)
    assert engine.load(path, then="none").then is None


def test_a_saved_definition_keeps_the_stage_and_its_crops(folder, tmp_path):
    cropping = {"classes": ["odd"], "margin": 0.2, "square": True}
    model = engine.load(folder / "fixed.toml", then=folder / "colours.toml", cropping=cropping)
    engine.save_definition(model, tmp_path / "both.toml")
    again = engine.load(tmp_path / "both.toml")
    assert again.cropping == model.cropping and again.cropping.classes == ("odd",)
    assert again.then.model.head.labels == staged.COLOURS
