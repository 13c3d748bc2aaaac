"""The pages on custom kernels and on two devices are true: their snippets run, in order."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from engine.examples import EXAMPLES
from engine.vision.pictures import read_picture

DOCS = Path(__file__).parents[3] / "docs"
PHOTO = EXAMPLES["shapes"].samples[0]


def follow(page, layerscope):
    """Write the page's files and run its commands. Returns all that they printed."""
    Path("photo.jpg").write_bytes(PHOTO.read_bytes())
    printed = ""
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
        if kind in ("c", "toml"):
            Path(text.split()[1]).write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(text, {})
        for line in text.splitlines() if kind == "sh" else ():
            outcome = layerscope(*shlex.split(line)[1:])
            assert outcome.status == 0, f"{line}\n{outcome.err}"
            printed += outcome.out
    return printed


def test_custom_kernels(layerscope):
    assert "Custom kernels have no reference (root)" in follow("custom-kernels.md", layerscope)
    right = np.sqrt(read_picture(PHOTO) / 255) * 255
    assert np.abs(read_picture(Path("out/photo.filtered.png")) - right).max() < 0.51


def test_two_devices(layerscope):
    assert "Between devices" in follow("two-devices.md", layerscope)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("summary edges", 0, "Custom layer edges: edges in edges.cl"),
        ("summary shapes --split neck.0=cpu", 0, "From neck.0 on"),
        ("export edges-shapes x.onnx", 2, "Layer 'edges' (custom) cannot be exported"),
        ("precompile shapes out", 2, "no custom kernel that comes as source"),
        ("run shapes ones --pictures out", 2, "custom kernels alone"),
        ("run shapes ones --split neck.0", 2, "--split takes LAYER=DEVICE"),
        ("run shapes ones --split neck.0=absent", 3, "No OpenCL device matches"),
    ],
)
def test_the_commands_say_what_they_do(layerscope, arguments, status, said):
    outcome = layerscope(*arguments.split())
    assert (outcome.status, said in outcome.out + outcome.err) == (status, True), outcome.err
