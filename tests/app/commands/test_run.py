import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine.colours import class_colour
from engine.examples.shapes.images import draw_image
from engine.vision.inputs.images import read_image
from tests.engine.vision.making import save, save_oriented, save_video

COLOURS = ["colours.onnx", "--labels", "colours.names", "--head", "classify"]
PLAIN = ["--resize", "stretch", "--scale", "1/51", "--mean", "0", "--std", "1"]
RAW = ["colours.onnx", "--head", "raw"]


@pytest.fixture(autouse=True)
def _colours(tmp_path):
    """A classifier whose logits are the means of the channels."""
    text = """<ir_version: 8, opset_import: ["": 13]>
        colours (float[1, 3, 8, 8] x) => (float[1, 3] means) {
            [pool] pooled = GlobalAveragePool(x)
            [flatten] means = Flatten(pooled)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "colours.onnx")
    (tmp_path / "colours.names").write_text("red\ngreen\nblue\n")


def plain(name, colour):
    return save(Path(name), np.full((7, 13, 3), colour, np.uint8))


def test_classes_as_json_and_as_text(layerscope):
    plain("a.png", (0, 102, 51))
    scores = np.exp([2, 1]) / np.exp([0, 1, 2]).sum()
    outcome = layerscope("run", *COLOURS, *PLAIN, "a.png", "--json", "--top", 2)
    assert outcome.status == 0
    classes = [
        {"index": 1, "label": "green", "score": pytest.approx(scores[0], abs=1e-5)},
        {"index": 2, "label": "blue", "score": pytest.approx(scores[1], abs=1e-5)},
    ]
    assert outcome.json == [{"input": "a.png", "classes": classes}]
    assert "Device" in outcome.err
    text = layerscope("run", *COLOURS, *PLAIN, "a.png", "--top", 1).out
    assert text == "a.png\n  0.6652  green\n"


def test_an_assumption_is_said_and_labels_default_to_indices(layerscope):
    Path("colours.names").unlink()
    image = plain("a.png", (0, 0, 255))
    outcome = layerscope("run", "colours.onnx", image, "--head", "classify", "--json")
    assert "Warning: Nothing shows" in outcome.err
    assert outcome.json[0]["classes"][0]["label"] == "2"


def test_pictures_and_tensors_share_preprocessing_flags_and_one_archive(layerscope):
    flags = ["--channels", "bgr", "--scale", "1/2", "--mean", "1,2,3", "--std", "[1, 2, 4]"]
    picture, tensor = plain("a.png", (30, 20, 10)), np.full((1, 3, 8, 8), 7, np.float32)
    np.save("b.npy", tensor)
    (-tensor).tofile("c.raw")
    assert layerscope("run", *RAW, *flags, picture, "--outputs", "bytes.npz").status == 0
    inputs = picture, "b.npy", "c.raw", "ones"
    outcome = layerscope("run", *RAW, *flags, *inputs, "--outputs", "all.npz", "--json")
    assert outcome.json[3] == {"input": "ones", "outputs": [{"name": "means", "shape": [1, 3]}]}
    expected = [[4, 4, 3], [7] * 3, [-7] * 3, [1] * 3]
    with np.load("all.npz") as floats, np.load("bytes.npz") as pixels:
        assert np.allclose(floats["means"], expected)
        assert np.allclose(pixels["means"], expected[:1])


def test_layer(layerscope):
    outcome = layerscope(
        "run", *RAW, "ones", "ones", "--layer", "pool", "--outputs", "a.npy", "--json"
    )
    (layer,) = outcome.json[0]["layers"]
    assert (layer["name"], layer["shape"], layer["mean"], layer["nan"]) == (
        "pool",
        [1, 3, 1, 1],
        1,
        0,
    )
    assert np.array_equal(np.load("a.npy"), np.ones((2, 3, 1, 1)))
    wrong = layerscope("run", *RAW, "ones", "--layer", "pol")
    assert wrong.status == 2
    assert "'pool'" in wrong.err


def test_a_bad_file_costs_one_result_in_any_folder(layerscope):
    folder = plain("Größe 测试/a.PNG", 0).parent
    (folder / "b.jpg").touch()
    plain(folder / "c.webp", 0)
    outcome = layerscope(
        "run", *COLOURS, folder, "gone.jpg", "--json", "--results", folder / "r.json"
    )
    assert outcome.status == 1
    assert ["error" in record for record in outcome.json] == [False, True, False, True]
    assert "b.jpg is empty" in outcome.err
    assert json.loads((folder / "r.json").read_text())["results"] == outcome.json


def test_nan_fails_the_input(layerscope):
    np.save("a.npy", np.full((1, 3, 8, 8), np.nan))
    outcome = layerscope("run", *COLOURS, "a.npy", "--json")
    assert outcome.status == 1
    assert "3 NaN" in outcome.json[0]["error"]


def test_a_video_gives_a_result_a_frame(layerscope):
    clip = save_video(Path("clip.avi"), 10)
    outcome = layerscope("run", *RAW, clip, "--scale", 1, "--json", "--outputs", "a.npy")
    assert [(r["input"], r["frame"]) for r in outcome.json] == [("clip.avi", n) for n in range(10)]
    assert np.load("a.npy")[:, 0] == pytest.approx(np.arange(10) * 4)


def test_accuracy(layerscope):
    for name, channel in {"Red/a": 0, "Red/b": 0, "Red/c": 2, "blue/a": 2, "unsorted/a": 1}.items():
        plain(f"set/{name}.png", np.eye(3)[channel] * 255)
    lines = layerscope("run", *COLOURS, "set", "--accuracy").out.splitlines()
    assert lines[-1] == "Accuracy: 75.0% (3 of 4)"
    assert ["red", "2", "1", "66.7%"] in [line.split() for line in lines]
    outcome = layerscope("run", *COLOURS, "set", "--accuracy", "--json")
    assert len(outcome.json) == 5
    assert "75.0%" in outcome.err


def test_random_weights_show_no_predictions(layerscope):
    layers = 'layers = [{ type = "globalavg" }, { type = "dense", units = 2 }]'
    settings = '[input]\nshape = [3, 8, 8]\n[output]\nhead = "classify"'
    Path("new.toml").write_text(f'format = 1\nname = "New"\n{layers}\n{settings}')
    outcome = layerscope("run", "new.toml", "ones", "--json")
    assert "timing only" in outcome.err
    assert "classes" not in outcome.json[0]
    assert layerscope("run", "new.toml", "ones", "--annotated", "out").status == 2


@pytest.mark.posix("control characters in a file's name")
def test_a_name_cannot_steer_the_terminal(layerscope):
    outcome = layerscope("run", *COLOURS, plain("\x1b[2Ja.png", 0))
    assert outcome.out.startswith("\\x1b[2Ja.png")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["gone.jpg"], 2, "gone.jpg does not exist"),
        ([], 2, "INPUT"),
        (["ones", "--threshold", 25], 2, "between 0 and 1"),
        (["ones", "--top", "many"], 2, "--top"),
        (["ones", "--scale", "1/0"], 2, "--scale takes"),
        (["ones", "--mean", "1,2"], 2, "mean has 2 numbers"),
        (["ones", "--input-size", "big"], 2, "--input-size takes"),
        (["ones", "--head", "yolov8"], 2, "does not fit"),
        (["ones", "--accuracy"], 2, "red/ and green/"),
        (["ones", "--coco", "a.json"], 2, "needs boxes"),
        (["ones", "--results", "a.xlsx"], 2, ".json or .csv"),
        (["ones", "--outputs", "absent/a.npz"], 2, "no folder absent"),
        (["ones", "--annotated", "colours.names/out"], 2, "no folder"),
        (["ones", "--outputs", "colours.onnx"], 2, "one of the inputs"),
        (["ones", "--device", "abacus"], 3, "abacus"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(layerscope, arguments, status, cause):
    outcome = layerscope("run", *COLOURS, "--json", *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert cause in outcome.err
    assert "Traceback" not in outcome.err


def test_exports_agree_in_every_exif_orientation(layerscope):
    picture, truth = draw_image(np.random.default_rng(1), 240, 160)
    for orientation in range(1, 9):
        save_oriented(Path(f"in/{orientation}.jpg"), orientation, picture)
    flags = "--annotated", "out", "--yolo-labels", "out", "--coco", "coco.json"
    records = layerscope("run", "shapes", "in", "--json", *flags).json
    coco = json.loads(Path("coco.json").read_text())
    for number, record in enumerate(records, 1):
        found = record["detections"][0]
        left, top, right, bottom = box = found["box"]
        assert np.abs(truth - (found["index"], *box)).max(axis=1).min() < 8
        entry = next(entry for entry in coco if entry["image_id"] == number)
        assert entry["bbox"] == pytest.approx([left, top, right - left, bottom - top], abs=0.01)
        _, x, y, *_ = np.loadtxt(f"out/{number}.txt", ndmin=2)[0]
        assert (x * 480, y * 320) == pytest.approx((left + right, top + bottom), abs=0.02)
        drawn = read_image(Path(f"out/{number}.annotated.jpg"))
        assert drawn.shape == picture.shape
        tag = np.median(drawn[int(top) - 2 : int(top), int(left) + 2 : int(left) + 20], (0, 1))
        assert tag == pytest.approx(class_colour(found["index"]), abs=40)
