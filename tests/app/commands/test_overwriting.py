"""No command replaces a file of the user's unasked, and every one can run twice."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from pycocotools.coco import COCO

from engine.examples import EXAMPLES
from tests.app.window import files

RELEASED = Path(__file__).parents[2] / "released"
PROFILE = "profile shapes --runs 1"
WRITES = {
    "r.json": "run shapes a.jpg --results r.json",
    "r.csv": "run shapes a.jpg --results r.csv",
    "coco.json": "run shapes a.jpg --coco coco.json",
    "o.npz": "run shapes a.jpg --outputs o.npz",
    "o.npy": "run shapes a.jpg --outputs o.npy",
    "a.annotated.jpg": "run shapes a.jpg --annotated .",
    "a.txt": "run shapes a.jpg --yolo-labels .",
    "a.filtered.png": "run edges a.jpg --pictures .",
    "p.json": f"{PROFILE} --report p.json",
    "p.csv": f"{PROFILE} --report p.csv",
    "p.html": f"{PROFILE} --report p.html",
    "t.json": f"{PROFILE} --trace t.json",
    "c.png": f"{PROFILE} --chart layers=c.png",
    "c.svg": f"compare {RELEASED / 'report.json'} {RELEASED / 'report.json'} --chart c.svg",
    "v.png": "verify shapes --chart v.png",
    "g.svg": "graph shapes g.svg",
    "a.mp4": "run shapes clip.avi --video a.mp4",
    "m.onnx": "export shapes m.onnx",
    "edges.clbin": "precompile edges .",
}


@pytest.fixture(autouse=True)
def _photo(tmp_path):
    shutil.copy(EXAMPLES["shapes"].samples[0], tmp_path / "a.jpg")
    files.video(tmp_path / "clip.avi", 3, 10)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def check_out_afresh(monkeypatch, tmp_path_factory):
    """Go to a copy that has only the files' bytes, on what might be another machine."""
    clone = tmp_path_factory.mktemp("clone")
    for path, data in contents().items():
        (clone / path).parent.mkdir(parents=True, exist_ok=True)
        (clone / path).write_bytes(data)
    monkeypatch.chdir(clone)
    monkeypatch.setenv("LAYERSCOPE_SETTINGS", str(tmp_path_factory.mktemp("settings")))


@pytest.mark.rotating(7)
@pytest.mark.parametrize("name", WRITES)
def test_only_an_unchanged_result_is_replaced_unasked(
    layerscope, name, monkeypatch, tmp_path_factory
):
    command = WRITES[name].split()

    def assert_kept():
        before = contents()
        refused = layerscope(*command)
        assert refused.status == 2 and "--overwrite" in refused.err
        assert contents() == before

    Path(name).write_text('{"images": [], "annotations": []}')
    assert_kept()
    assert layerscope(*command, "--overwrite").status == 0
    check_out_afresh(monkeypatch, tmp_path_factory)
    assert layerscope(*command).status == 0
    edited = bytearray(Path(name).read_bytes())
    edited[len(edited) // 2] ^= 0x40
    Path(name).write_bytes(edited)
    assert_kept()


@pytest.mark.parametrize(("old", "name"), [("results.csv", "r.csv"), ("report.json", "p.json")])
def test_a_result_without_a_checksum_may_have_been_edited_and_is_kept(layerscope, old, name):
    shutil.copy(RELEASED / old, name)
    assert layerscope(*WRITES[name].split()).status == 2
    assert Path(name).read_bytes() == (RELEASED / old).read_bytes()


def test_other_results_replace_unchanged_ones_and_other_programs_read_them(layerscope):
    outputs = "--results r.csv --results r.json --coco c.json --yolo-labels out --annotated out"
    for flags in "--classes star", "--resize letterbox":
        command = f"run shapes a.jpg {outputs} --outputs o.npy {flags}"
        assert layerscope(*command.split()).status == 0
    detections = json.loads(Path("r.json").read_text())["results"][0]["detections"]
    assert len({each["label"] for each in detections}) > 1
    assert len(np.loadtxt("out/a.txt")) == len(Path("r.csv").read_text().splitlines()[1:])
    truth = COCO()
    truth.dataset = {"images": [{"id": "a"}], "categories": [], "info": {}}
    truth.createIndex()
    assert len(truth.loadRes("c.json").anns) >= len(detections)
    assert np.asarray(Image.open("out/a.annotated.jpg")).any()


def test_another_tools_coco_results_are_kept(layerscope):
    theirs = '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.9}]'
    Path("coco.json").write_text(theirs)
    assert layerscope(*WRITES["coco.json"].split()).status == 2
    assert Path("coco.json").read_text() == theirs


def test_quantize_keeps_a_float_export_that_was_edited(layerscope):
    layerscope(*WRITES["m.onnx"].split())
    model = onnx.load("m.onnx")
    onnx.checker.check_model(model)
    model.graph.node[0].name = "renamed"
    onnx.save(model, "m.onnx")
    outcome = layerscope("quantize", "shapes", "m.onnx", "a.jpg")
    assert outcome.status == 2 and "has changed since" in outcome.err
    assert onnx.load("m.onnx") == model


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_run_in_which_every_input_fails_keeps_good_results(layerscope, flags):
    outputs = "--results r.json --results r.csv --coco c.json --outputs o.npz --yolo-labels out"
    assert layerscope("run", "shapes", "a.jpg", *outputs.split()).status == 0
    Path("a.jpg").write_bytes(b"")
    before = contents()
    outcome = layerscope("run", "shapes", "a.jpg", *outputs.split(), *flags)
    assert outcome.status == 1 and "Saved" not in outcome.err and "left as it was" in outcome.err
    assert contents() == before


def test_a_failed_run_is_recorded_where_it_costs_nothing(layerscope):
    for name in "b.jpg", "c.jpg":
        Path(name).touch()
        assert layerscope("run", "shapes", name, "--results", "r.json").status == 1
        assert json.loads(Path("r.json").read_text())["results"][0]["input"] == name
    assert layerscope(*WRITES["r.json"].split()).status == 0


@pytest.mark.parametrize(
    ("arguments", "edited"),
    [
        ("shapes a.jpg b.jpg --annotated out", "b.annotated.jpg"),
        ("shapes a.jpg b.jpg --yolo-labels out", "b.txt"),
        ("shapes clip.avi --annotated out", "clip_000002.annotated.jpg"),
        ("edges a.jpg b.jpg --pictures out", "b.filtered.png"),
    ],
)
def test_one_edited_file_stops_a_folders_export_before_the_work(layerscope, arguments, edited):
    shutil.copy("a.jpg", "b.jpg")
    assert layerscope("run", *arguments.split()).status == 0
    with Path("out", edited).open("ab") as file:
        file.write(b"0 0.5 0.5 0.1 0.1\n")
    before = contents()
    outcome = layerscope("run", *arguments.split(), "--channels", "bgr")
    assert outcome.status == 2 and edited in outcome.err and "Device" not in outcome.err
    assert contents() == before


def test_a_result_of_another_kind_is_kept(layerscope):
    layerscope(*WRITES["r.json"].split())
    assert "is not a list of COCO" in layerscope("run", "shapes", "a.jpg", "--coco", "r.json").err


def test_a_trace_is_not_written_over_a_photo(layerscope):
    photo = Path("a.jpg").read_bytes()
    outcome = layerscope("profile", "shapes", "--trace", "a.jpg", "--overwrite")
    assert (outcome.status, Path("a.jpg").read_bytes()) == (2, photo)


def test_outputs_are_checked_before_the_work(layerscope):
    outcome = layerscope("profile", "shapes", "--report", "absent/p.json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "no folder" in outcome.err and "Device" not in outcome.err


@pytest.mark.posix("modes, links and pipes")
def test_modes_links_and_pipes(layerscope):
    command = WRITES["r.json"].split()
    layerscope(*command[:-1], "real.json")
    Path("r.json").symlink_to("real.json")
    Path("real.json").chmod(0o444)
    assert "write-protected" in layerscope(*command).err
    Path("real.json").chmod(0o600)
    assert layerscope(*command).status == 0
    assert Path("r.json").is_symlink() and stat.S_IMODE(Path("real.json").stat().st_mode) == 0o600
    assert json.loads(Path("real.json").read_text())["model"] == "shapes"
    os.mkfifo("pipe.json")
    assert layerscope(*command[:-1], "pipe.json", "--overwrite").status == 2
    assert Path("pipe.json").is_fifo()


def test_earlier_results_are_not_run_as_photos(layerscope):
    for out in "out", "out", ".", "out":
        assert len(layerscope("run", "shapes", ".", "--annotated", out, "--json").json) == 1
