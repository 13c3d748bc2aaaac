"""No command replaces a file of the user's unasked, and every one can run twice."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from engine.examples import EXAMPLES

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
    "m.onnx": "export shapes m.onnx",
    "edges.clbin": "precompile edges .",
}


@pytest.fixture(autouse=True)
def _photo(tmp_path):
    shutil.copy(EXAMPLES["shapes"].samples[0], tmp_path / "a.jpg")


@pytest.mark.parametrize("name", WRITES)
def test_only_an_earlier_result_is_replaced_unasked(layerscope, name):
    command, mine = WRITES[name].split(), '{"images": [], "annotations": []}'
    Path(name).write_text(mine)
    refused = layerscope(*command)
    assert (refused.status, Path(name).read_text()) == (2, mine)
    assert "--overwrite" in refused.err
    assert layerscope(*command, "--overwrite").status == 0
    assert Path(name).read_bytes() != mine.encode()
    assert layerscope(*command).status == 0


@pytest.mark.parametrize(
    ("old", "name"),
    [
        ("results.json", "r.json"),
        ("results.csv", "r.csv"),
        ("report.json", "p.json"),
        ("report.csv", "p.csv"),
        ("trace.json", "t.json"),
        ("exported.onnx", "m.onnx"),
    ],
)
def test_the_released_versions_results_are_known(layerscope, old, name):
    shutil.copy(RELEASED / old, name)
    assert layerscope(*WRITES[name].split()).status == 0


def test_a_result_of_another_kind_is_kept(layerscope):
    shutil.copy(RELEASED / "report.json", "r.json")
    assert layerscope(*WRITES["r.json"].split()).status == 2


def test_a_trace_is_not_written_over_a_photo(layerscope):
    photo = Path("a.jpg").read_bytes()
    outcome = layerscope("profile", "shapes", "--trace", "a.jpg", "--overwrite")
    assert (outcome.status, Path("a.jpg").read_bytes()) == (2, photo)


def test_outputs_are_checked_before_the_work(layerscope):
    outcome = layerscope("profile", "shapes", "--report", "absent/p.json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "no folder" in outcome.err and "Device" not in outcome.err


def test_modes_links_and_pipes(layerscope):
    command = WRITES["r.json"].split()
    shutil.copy(RELEASED / "results.json", "real.json")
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


@pytest.mark.parametrize(("ending", "status"), [("interrupt", 130), ("pipe", 141)])
def test_a_run_that_is_stopped_saves_what_is_done(layerscope, ending, status):
    Path("many.txt").write_text("a.jpg\n" * 20_000)
    command = [sys.executable, "-m", "app", "run", "shapes", "many.txt", "--results", "r.json"]
    environment = os.environ | {"PYTHONPATH": str(RELEASED.parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        process.stdout.readline()
        if ending == "pipe":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        said = process.stderr.read()
    assert process.returncode == status
    assert "Stopped after" in said and "Traceback" not in said
    assert 0 < len(json.loads(Path("r.json").read_text())["results"]) < 20_000
