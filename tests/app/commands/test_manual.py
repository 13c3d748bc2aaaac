"""The manual is true: each page's files, commands and snippets work, in the page's order."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import engine
from app.cli import COMMANDS
from engine.examples import EXAMPLES
from engine.vision.inputs.images import read_image
from tests import brief_search
from tests.engine.formats.onnx import models
from tests.engine.vision import labelled, staged
from tests.engine.vision.making import save, save_video

ROOT = Path(__file__).parents[3]
PHOTO = EXAMPLES["shapes"].samples[0]


def text(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", text(page), re.DOTALL)


@pytest.fixture
def follow(layerscope, capsys):
    """Do what a page shows. Returns all that it printed."""

    def run(line):
        program, *arguments = shlex.split(line, comments=True)
        outcome = layerscope(*arguments)
        assert (program, outcome.status) == ("layerscope", 0), f"{line}\n{outcome.err}"
        assert all(Path(name).exists() for name in re.findall(r"[\w/]+\.[a-z]+\b", line)), line
        return outcome.out

    def follow_page(page):
        Path("photo.jpg").write_bytes(PHOTO.read_bytes())
        printed = ""
        for kind, block in blocks(page):
            if kind in ("c", "toml"):  # Its first line is a comment that names the file.
                Path(block.split()[1]).write_text(block, encoding="utf-8")
            elif kind == "python":
                exec(block, {})
                printed += capsys.readouterr().out
            elif kind == "sh":
                printed += "".join(map(run, block.splitlines()))
        return printed

    return follow_page


def test_walk_through(follow, own_cache, monkeypatch):
    brief_search.shorten(monkeypatch)
    monkeypatch.setattr("engine.examples.labelled.EXAMPLE_SET_IMAGES", 6)
    save(Path("photos/a.jpg"), read_image(PHOTO))
    assert "The winner is" in follow("walk-through.md")
    assert Path("detector/detector.h").exists()


def test_ci(follow, layerscope):
    labelled.coco(Path("set"), 6)
    follow("ci.md")
    (script,) = (block for kind, block in blocks("ci.md") if kind == "bash")
    assert len(script.splitlines()) <= 10
    for line in re.findall(r"^layerscope ([^>\n]*)", script, re.MULTILINE):
        # No test may depend on a timing, so the limit on latency is lifted.
        outcome = layerscope(*shlex.split(line.replace("--fail-above 20", "--fail-above 1e9")))
        assert outcome.status == 0, outcome.err
    record = outcome.json
    assert [
        key for key in (*record, *record["reports"][0]) if f"`{key}`" not in text("ci.md")
    ] == []


def test_c_export(follow):
    follow("c-export.md")
    header = Path("detector/detector.h").read_text()
    named = re.findall(r"`(detector_\w+)`", text("c-export.md"))
    assert len(named) == 5 and [name for name in named if f"{name}(" not in header] == []


def test_pipelines(follow, tmp_path):
    save(Path("photos/a.jpg"), read_image(PHOTO))
    for colour in staged.COLOURS:
        save(Path("by-colour", colour, "a.jpg"), read_image(PHOTO))
    staged.colours(tmp_path)
    printed = follow("pipelines.md")
    assert "  then 0." in printed and "With 3 objects, the pipeline takes" in printed
    pipeline = json.loads(Path("pipeline.json").read_text())["pipeline"]
    assert [key for key in pipeline["loads"][0] if f"`{key}`" not in text("pipelines.md")] == []


def test_error_analysis(follow):
    labelled.coco(Path("set"), 4)
    save(Path("photos/a.jpg"), read_image(PHOTO))
    follow("error-analysis.md")
    assert Path("explained/a.explained.jpg").exists()


def test_tiles_and_tracks(follow):
    labelled.moving_shapes(Path("clip.avi"), 3)
    printed = " ".join(follow("tiles-and-tracks.md").split())
    assert "#1 " in printed and "has 12 tiles and takes 13 runs" in printed
    model = engine.load("tiled.toml")
    assert (model.tile, model.track) == ((320, 320), True)


def test_gpus(follow):
    assert "Device memory" in follow("gpus.md")
    assert Path("phone/phone.h").exists()


def test_command_line(follow, own_cache):
    for name in "photos/a.jpg", "photos/b.png", "sorted/circle/a.jpg", "sorted/star/a.jpg":
        save(Path(name), read_image(PHOTO))
    save_video(Path("clip.avi"), 3)
    assert "Accuracy: " in follow("command-line.md")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_and_every_flag_is_named(layerscope, command):
    page = text("command-line.md")
    assert f"\nlayerscope {command}" in page
    flags = re.findall(r"^  (--[\w-]+)", layerscope(command, "--help").out, re.MULTILINE)
    assert "--verbose" in flags
    assert [flag for flag in flags if not re.search(rf"{flag}\b", page)] == []


def test_python(follow):
    save(Path("photos/a.jpg"), read_image(PHOTO))
    found, shape, pixels, blank, on_device, error = follow("python.md").splitlines()[:6]
    assert "'label': 'circle'" in found
    assert "'detections': []" in blank and on_device.startswith("Array (1, ")
    assert "(1, " in shape and pixels == "uint8 2" and "a device that is not here" in error
    assert [name for name in engine.__all__ if f"`engine.{name}" not in text("python.md")] == []


def test_profiling(follow):
    assert "True (1, 32, 16, 16)" in follow("profiling.md")
    report, page = json.loads(Path("shapes.json").read_text()), text("profiling.md")
    parts = report["layers"][0], report["timeline"][0], report["model"], report["options"]
    assert [key for part in (report, *parts) for key in part if f"`{key}" not in page] == []


def test_onnx(follow, tmp_path):
    models.save(tmp_path, "(float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Sigmoid(x) }").rename(
        "unet.onnx"
    )
    assert "circle" in follow("onnx.md")
    assert np.load("mask.npz")["y"].shape == (1, 3, 384, 512)


def test_devices(follow, layerscope, own_cache):
    if layerscope("devices", "--device", "cpu").status:
        pytest.skip("the page's commands need a CPU device")
    printed = follow("devices.md")
    assert "passed the self-test" in printed and "GFLOP/s" in printed


def test_custom_kernels(follow):
    assert "Custom kernels have no reference (root)" in follow("custom-kernels.md")
    right = np.sqrt(read_image(PHOTO) / 255) * 255
    assert np.abs(read_image(Path("out/photo.filtered.png")) - right).max() < 0.51


def test_two_devices(follow):
    assert "Device to device" in follow("two-devices.md")


def test_performance(follow):
    assert "pool group=64" in follow("performance.md")


def test_integers(follow):
    printed = follow("integers.md")
    assert "are in int8" in printed and "saturate" in printed.lower()


def test_every_foreign_operator_is_named():
    from engine.formats.openvino.reader import IMPORTERS as LAYERS
    from engine.formats.tflite.operators import IMPORTERS as OPERATORS

    named = set(re.findall(r"\w+", text("tflite-openvino.md").lower()))
    assert [name for name in (*LAYERS, *OPERATORS) if name.lower() not in named] == []
