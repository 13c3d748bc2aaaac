"""`evaluate` for embeddings, text and landmarks, and class folders' names as labels."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from engine.vision.metrics.text import edit_distance
from tests.app.window import files
from tests.engine.formats.onnx.models import save

MEAN_COLOUR = "(float[1,3,16,16] x) => (float[1,3] y) { a = GlobalAveragePool(x) y = Flatten(a) }"
READER = """(float[1,3,8,64] x) => (float[1,8,4] y) {
    a = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x) c = Conv(a, w, b)
    m = ReduceMean<axes = [2], keepdims = 0>(c)
    t = Transpose<perm = [0, 2, 1]>(m) y = Softmax(t) }"""


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("engine.variants.evaluation.PROFILE_SECONDS", 0.01)


def scored(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.json


def test_an_embedding_is_scored_by_its_nearest_other_image(layerscope, tmp_path):
    colours = {
        "ann/1": (200, 0, 0), "ann/2": (100, 10, 0), "ann/3": (0, 60, 200),
        "bob/1": (0, 0, 200), "bob/2": (0, 5, 90), "eve/1": (0, 200, 0),
    }  # fmt: skip
    for name, colour in colours.items():
        files.picture(Path("set", f"{name}.png"), colour)
    flags = "--head", "embedding", "--preset", "0-1", "--json", "--report", "a.html", "a.csv"
    outcome = layerscope("evaluate", save(tmp_path, MEAN_COLOUR), "set", *flags)
    assert scored(outcome)["metrics"] == pytest.approx({"top1": 4 / 6, "top5": 5 / 6}, abs=1e-4)
    assert "1 class has only one image" in outcome.out + outcome.err


@pytest.fixture
def reader(tmp_path):
    """The arguments for a model that reads red, green and blue squares as r, g and b."""
    weights = np.float32(20 * np.eye(4, 3, -1)).reshape(4, 3, 1, 1)
    model = save(tmp_path, READER, w=weights, b=np.float32([10, 0, 0, 0]))
    (tmp_path / "alphabet.dict").write_text("r\ng\nb")
    (tmp_path / "set").mkdir()
    for name, text in {"a": "rgb", "b c": "gr", "d": "b"}.items():
        line = np.zeros((8, 64, 3), np.uint8)
        for place, letter in enumerate(text):
            line[:, 16 * place : 16 * place + 8, "rgb".index(letter)] = 255
        Image.fromarray(line).save(tmp_path / "set" / f"{name}.png")
    return model, "set", "--head", "text", "--labels", "alphabet.dict", "--preset", "0-1"


@pytest.mark.parametrize(
    "truth",
    [
        {"rec_gt_test.txt": "a.png\tRGB\nb c.png\tgbr\nd.png\tb\n", "train.txt": "a.png\tx"},
        {"gt.txt": '\ufeffa.png, "rgb"\r\nb c.png, "g,r"\r\nd.png, "b"\r\n\r\n'},
        {"labels.csv": "file,text\nset/a.png,rgb\nset/b c.png,gbr\nset/d.png,b"},
        {"a.gt.txt": "rgb\n", "b c.gt.txt": "gbr\n", "d.gt.txt": "b\n"},
        {"a.txt": "rgb", "b c.txt": "gbr", "d.txt": "b"},
    ],
)
def test_text_is_scored_by_its_character_errors(layerscope, reader, truth):
    for name, text in truth.items():
        Path("set", name).write_bytes(text.encode())
    metrics = scored(layerscope("evaluate", *reader, "--json", "--report", "a.html"))["metrics"]
    expected = {"character_accuracy": 6 / 7, "cer": 1 / 7, "line_accuracy": 2 / 3}
    assert metrics == pytest.approx(expected, abs=1e-4)


def test_missing_and_repeated_texts_are_named(layerscope, reader):
    assert "no texts that can be found" in layerscope("evaluate", *reader).err
    Path("set/gt.txt").write_text("a.png rgb\ngone.png r\n")
    images = scored(layerscope("evaluate", *reader, "--json"))["scope"]["images"]
    assert images == {"used": 1, "ignored": 2, "missing": 1}
    Path("set/gt.txt").write_text("a.png rgb\na.png r\n")
    assert "lists a.png twice" in layerscope("evaluate", *reader).err


def test_edit_distance():
    pairs = (
        ("kitten", "sitting"),
        ("", "ab"),
        ("ab", ""),
        ("ab", "ba"),
        ("flaw", "lawn"),
        ("a", "a"),
    )
    assert [edit_distance(*pair) for pair in pairs] == [3, 2, 2, 2, 2, 0]


def test_landmarks_are_scored_against_the_distance_between_the_eyes(layerscope, tmp_path):
    points = np.array([(4, 4), (12, 4), (8, 8), (5, 12), (11, 12)])
    text = """(float[1,3,16,16] x) => (float[1,10] y) {
        a = GlobalAveragePool(x) f = Flatten(a) y = Gemm(f, w, b) }"""
    model = save(tmp_path, text, w=np.zeros((3, 10), "f"), b=np.float32(points.ravel()))
    # The images are 10 times as large as the input, so the eyes are 80 pixels apart.
    for name, shift in {"exact": (0, 0), "near": (0, 4), "far": (12, 16), "cut": (0, 0)}.items():
        files.picture(Path("set", f"{name}.png"), "red", (160, 160))
        rows = [f"{x} {y}" for x, y in 10 * points + shift + 1][: 3 if name == "cut" else 5]
        lines = "version: 1", "n_points:  5", "{", *rows, "}"
        Path("set", f"{name}.pts").write_bytes("\r\n".join(lines).encode())
    flags = "--head", "landmarks", "--keypoints", "5,2", "--json", "--report", "a.html"
    outcome = layerscope("evaluate", model, "set", *flags)
    expected = {"landmark_auc": 0.5, "nme": 0.1, "failure_rate": 1 / 3}
    assert scored(outcome)["metrics"] == pytest.approx(expected, abs=1e-4)
    assert "cut.pts: it does not hold the 5 points" in outcome.out + outcome.err


def test_class_folders_are_offered_as_labels_and_taken_in_sorted_order(layerscope):
    files.weights(Path("net.bin"))
    model = files.definition(Path("net.toml"), labelled=False)
    for name, colour in {"Zebra": "red", "ant": "green", "bee": "blue"}.items():
        files.picture(Path("set/train", name, "0.png"), colour)
    files.picture(Path("set/val/ant/0.png"), "green")
    offer = f"--labels {Path('set/train')} takes the names"
    assert offer in layerscope("run", model, "set/train").err
    outcome = layerscope("run", model, "set/train", "--labels", "set", "--json")
    found = {Path(x["input"]).parent.name: x["classes"][0]["label"] for x in outcome.json}
    assert list(found) == list(found.values()) and len(found) == 3 and offer not in outcome.err
    assert "no folders" in layerscope("run", model, "ones", "--labels", "set/val/ant").err
