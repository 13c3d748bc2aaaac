"""Models with several inputs: a stereo pair, a template, and tensors in an archive."""

from pathlib import Path

import numpy as np
import pytest

import engine
from tests.app.window import files
from tests.engine.formats.onnx.models import save

RED, GREEN, BLUE = (np.array(colour) for colour in files.COLOURS.values())
PAIR = """(float[1,3,16,16] left, float[1,3,8,8] right) => (float[1,6] y) {
    a = GlobalAveragePool(left) b = GlobalAveragePool(right)
    c = Concat<axis = 1>(a, b) y = Flatten(c) }"""
FLAGS = "--preset", "0-255", "--head", "values", "--json"


@pytest.fixture
def pair(tmp_path):
    """A model that gives the mean colours of its two images."""
    for name in files.COLOURS:
        files.picture(tmp_path / f"{name}.png", name)
    return save(tmp_path, PAIR)


def means(outcome):
    assert outcome.status == 0, outcome.err
    return [record["values"]["y"] for record in outcome.json]


def assert_means(outcome, *pairs):
    np.testing.assert_allclose(means(outcome), [np.concatenate(x) for x in pairs], atol=0.01)


def test_files_fill_the_inputs_in_order_or_by_name(layerscope, pair):
    outcome = layerscope("run", pair, "red.png", "blue.png", "green.png", "red.png", *FLAGS)
    assert_means(outcome, (RED, BLUE), (GREEN, RED))
    assert outcome.json[0]["with"] == {"right": "blue.png"}
    assert_means(layerscope("run", pair, "right=red.png", "left=blue.png", *FLAGS), (BLUE, RED))
    outcome = layerscope("run", pair, "left=red.png", "green.png", "blue.png", *FLAGS)
    assert_means(outcome, (RED, GREEN), (RED, BLUE))
    assert [record["input"] for record in outcome.json] == ["green.png", "blue.png"]


def test_named_values_get_columns_of_their_own(layerscope, pair):
    np.savez("pair.npz", np.full((1, 3, 16, 16), -2.0), np.ones((1, 3, 8, 8)))
    Path("names.txt").write_text("=a\nb\nc\nd\ne\nf")
    flags = "--head", "values", "--labels", "names.txt", "--results", "all.csv"
    assert "\n  b = -2\n" in layerscope("run", pair, "pair.npz", *flags).out
    heading, row = Path("all.csv").read_text(encoding="utf-8-sig").splitlines()
    assert heading.endswith("error,'=a,b,c,d,e,f") and row.endswith(",-2.0,-2.0,-2.0,1.0,1.0,1.0")


def test_folders_are_paired_and_a_template_serves_a_whole_video(layerscope, pair):
    for name, colour in {"l/1": "red", "l/2": "green", "r/1": "blue", "r/2": "red"}.items():
        files.picture(Path(f"{name}.png"), colour)
    assert_means(layerscope("run", pair, "l", "r", *FLAGS), (RED, BLUE), (GREEN, RED))
    clip = files.video(Path("clip.avi"), 3, 10)
    found = means(layerscope("run", pair, "left=green.png", clip, *FLAGS))
    np.testing.assert_allclose(found, [[*GREEN, *each] for each in (RED, GREEN, BLUE)], atol=4)
    files.picture(Path("r/3.png"), "red")
    assert "left has 2 files and right has 3 files" in layerscope("run", pair, "l", "r").err


def test_an_archive_gives_tensors_by_name_or_in_order(layerscope, pair, device):
    left, right = np.full((1, 3, 16, 16), 2.0), np.full((3, 8, 8), 5, np.uint8)
    np.savez("named.npz", right=right, left=left)
    np.savez_compressed("ordered.npz", left, right)
    np.save("right.npy", right[None])
    expected = [2] * 3, [5] * 3
    assert_means(layerscope("run", pair, "named.npz", "ordered.npz", *FLAGS), expected, expected)
    assert_means(layerscope("run", pair, "red.png", "right.npy", *FLAGS), (RED, [5] * 3))
    with engine.compile(engine.load(pair, head="values"), device) as network:
        (result,) = engine.predict(network, ["red.png", "right.npy"])
    assert result.as_dict()["values"]["y"][3:] == [5] * 3


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["red.png"], "takes 2 files for each run: left and right"),
        (["rihgt=red.png", "blue.png"], "no input 'rihgt'"),
        (["left=red.png", "right=red.png", "blue.png"], "blue.png is one too many"),
        (["red.png", "absent.png"], "absent.png"),
        (["half.npz"], "no tensor for the input 'right'"),
        (["other.npz"], "has 'third'"),
        (["small.npz"], "but the model takes 1x3x16x16"),
        (["pickled.npz"], "not real numbers"),
        (["cut.npz"], "not a whole .npz file"),
    ],
)
def test_inputs_that_do_not_fit_are_named(layerscope, pair, inputs, message):
    left, right = np.zeros((1, 3, 16, 16)), np.zeros((1, 3, 8, 8))
    np.savez("half.npz", left=left)
    np.savez("other.npz", left=left, third=right)
    np.savez("small.npz", right, right)
    np.savez("pickled.npz", left=left.astype(object), right=right)
    Path("cut.npz").write_bytes(Path("half.npz").read_bytes()[:300])
    outcome = layerscope("run", pair, *inputs, "--head", "values")
    assert outcome.status != 0 and message in outcome.out + outcome.err


def definition(text):
    Path("pair.toml").write_text(
        f'format = 1\nnetwork = "net.onnx"\n[input]\nscale = 1\nmean = 0\nstd = 1\n{text}\n'
        '[output]\nhead = "values"\n'
    )
    return "pair.toml"


def test_a_definition_gives_an_input_its_file_and_preprocessing(layerscope, pair):
    path = definition('[inputs.right]\nfile = "blue.png"\nchannels = "bgr"\nmean = 20')
    Path("saved").mkdir()
    engine.save_definition(engine.load(path), "saved/pair.toml")
    for each in path, "saved/pair.toml":
        assert_means(layerscope("run", each, "red.png", "--json"), (RED, BLUE[::-1] - 20))
    outcome = layerscope("run", path, "red.png", "right=green.png", "--json")
    assert_means(outcome, (RED, GREEN - 20))
    path = definition("[inputs.right]\nvalue = 7")
    assert_means(layerscope("run", path, "red.png", "--json"), (RED, [7] * 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[inputs.left]\nvalue = 1", "The others are right"),
        ('[inputs.right]\nrole = "size"', "must hold two numbers"),
        ("[inputs.right]\nmean = [1, 2]", r"\[inputs.right\]"),
        ('[inputs.right]\nrol = "image"', "rol"),
    ],
)
def test_a_definition_that_misdescribes_an_input_is_refused(layerscope, pair, text, message):
    with pytest.raises(engine.Error, match=message):
        engine.load(definition(text))


@pytest.mark.parametrize("inputs", [(), ("red.png", "blue.png")])
@pytest.mark.rotating(1)
def test_profile_and_verify_take_any_model(layerscope, pair, inputs):
    for command, *flags in (
        ("profile", "--runs", 2), ("verify",), ("verify", "--against", "onnxruntime"),
    ):  # fmt: skip
        outcome = layerscope(command, pair, *inputs, *flags)
        assert outcome.status == 0, outcome.err
