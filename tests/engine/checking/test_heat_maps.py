"""Heat maps of models whose evidence lies in a known place."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import engine
from engine.checking import heat_map
from engine.model import Selection
from engine.variants import quantise
from engine.vision import Finding, Source
from tests.engine.formats.onnx import models
from tests.engine.vision import staged

SOURCE = Source(Path("a.png"))
PLACES = {"first": (40, 8, 56, 24), "second": (4, 36, 20, 52)}
"""Each class looks only at its own part of the input of 64x64 pixels."""


def spotter(folder):
    weight = np.zeros((2, 3, 16, 16), np.float32)
    for index, box in enumerate(PLACES.values()):
        left, top, right, bottom = np.floor_divide(box, 4)
        weight[index, :, top:bottom, left:right] = 0.1
    graph = """(float[1,3,64,64] x) => (float[1,2] y) {
        cells = Conv<strides=[4,4]>(x, mean)  positive = Relu(cells)
        sums = Conv(positive, weight)  y = Flatten(sums) }"""
    mean = np.full((3, 3, 4, 4), 1 / 48, np.float32)
    onnx.save(models.parse(graph, mean=mean, weight=weight), folder / "spotter.onnx")
    settings = {"scale": 1 / 255, "mean": 0, "std": 1, "resize": "letterbox"}
    return engine.load(folder / "spotter.onnx", head="classify", labels=list(PLACES), **settings)


def spots():
    """Both places are bright, and so is a third that no class looks at. It fits with bars."""
    image = np.random.default_rng(0).integers(0, 60, (64, 64, 3), np.uint8)
    decoy = 255, (36, 40, 56, 58)
    for level, (left, top, right, bottom) in (250, PLACES["first"]), (200, PLACES["second"]), decoy:
        image[top:bottom, left:right] = level
    return image[4:60].repeat(3, axis=0).repeat(3, axis=1)


def place_of(label):
    return 3 * np.subtract(PLACES[label], (0, 4, 0, 4))


def assert_is_hot_at(found, box):
    """The peak lies in the box. All that is half as hot lies within one cell of the finest grid."""
    start, end = np.reshape(found.box, (2, 2))
    centres = (np.indices(found.heat.shape)[::-1].transpose(1, 2, 0) + 0.5) / len(found.heat)
    points = start + centres * (end - start)
    beyond = np.maximum(box[:2] - points, points - box[2:])
    assert (beyond[found.heat == found.heat.max()] <= 0).all() and found.heat.max() > 0.9
    assert (beyond[found.heat > 0.5] <= (end - start) / 16).all()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return spotter(tmp_path_factory.mktemp("spotter"))


@pytest.fixture(scope="module")
def shapes(device):
    with engine.compile(engine.load("shapes"), device, brief=True) as network:
        yield network


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_class_is_explained_by_its_own_place(model, device, precision, tmp_path):
    if precision == "int8":
        Image.fromarray(spots()).save(tmp_path / "a.png")
        quantise(model, device, [tmp_path / "a.png"], tmp_path / "int8.onnx")
        model = engine.load(tmp_path / "int8.onnx")
        assert model.graph.quantised
    with engine.compile(model, device, brief=True) as network:
        for wanted, label in (Selection(), "first"), (Selection(classes=("second",)), "second"):
            found = heat_map(network, SOURCE, spots(), wanted)
            assert found.finding.label == label
            assert_is_hot_at(found, place_of(label))


def test_a_model_without_classes_has_its_output_explained(model, device):
    image = spots()
    left, top, right, bottom = place_of("second")
    image[top:bottom, left:right] = 30
    raw = engine.load(model.files.paths[0], head="raw", scale=1 / 255, mean=0, std=1)
    raw = replace(raw, preprocessing=model.preprocessing)
    with engine.compile(raw, device, brief=True) as network:
        found = heat_map(network, SOURCE, image, Selection())
    assert found.caption == "What drove the output"
    assert_is_hot_at(found, place_of("first"))


def two_squares(width, height):
    image = np.full((height, width, 3), 235, np.uint8)
    image[30:62, 14:46] = 200, 30, 30
    image[30:62, 54:86] = 30, 30, 200
    return image


@pytest.mark.parametrize("tile", [None, (128, 128)])
def test_a_box_is_explained_by_its_own_object_and_not_by_its_neighbour(shapes, tile):
    image = two_squares(128, 128)
    box = np.array([54, 30, 86, 62])
    if tile:
        image = np.pad(image, ((700, 300), (900, 200), (0, 0)), constant_values=235)
        box += 900, 700, 900, 700
    network = shapes.view(replace(shapes.model, tile=tile))
    square = Finding(shapes.model.head.labels.index("square"), "square", 0.9, tuple(box.tolist()))
    found = heat_map(network, SOURCE, image, square)
    assert found.finding == square
    assert_is_hot_at(found, box)


def test_an_answer_that_no_part_drives_gets_an_empty_map(device, tmp_path):
    fixed = engine.load(staged.detector(tmp_path, [(0.2, 0.2, 0.6, 0.6)]))
    with engine.compile(fixed, device, brief=True) as network:
        found = heat_map(network, SOURCE, spots(), Selection())
    assert not found.heat.any() and found.caption.startswith("No one part drove even")


def test_a_pipelines_answer_is_explained_within_its_crop(device, tmp_path):
    image = np.zeros((128, 256, 3), np.uint8)
    image[:, :, 0] = 20
    image[40:60, 200:220, 2] = 255
    first = staged.detector(tmp_path, [(0, 0, 0.25, 0.5), (0.625, 0.25, 0.875, 0.75)])
    model = engine.load(first, then=staged.colours(tmp_path))
    with engine.compile(model, device, brief=True) as network:
        found = heat_map(network, SOURCE, image, Finding(2, "blue", 0.2, (160, 32, 224, 96)))
    assert found.finding.label == "blue" and found.box == pytest.approx((160, 32, 224, 96))
    assert_is_hot_at(found, (200, 40, 220, 60))
