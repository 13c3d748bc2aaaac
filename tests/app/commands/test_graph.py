from pathlib import Path
from xml.etree import ElementTree

import pytest

from engine.reports.diagram.colouring import UNSUPPORTED
from tests.engine.checking.networks import tangle

REFUSED = {
    "odd.cfg": "[net]\nwidth=8\nheight=8\n[convolutional]\n[lstm]\n[route]\nlayers=-1,0\n",
    "odd.toml": 'layers = [{ type = "relu" }, { type = "lstm", name = "<b>&\\u0001" }]\n'
    "[input]\nshape = [3, 8, 8]\n",
}


def boxes(path):
    """The fill of each, by its texts."""
    groups = ElementTree.parse(path).findall("{*}g/{*}g")
    return {
        " ".join(" ".join(text.itertext()) for text in each.findall("{*}text")): each.find(
            "{*}rect"
        ).get("fill")
        for each in groups
    }


def test_a_report_adds_fused_steps_and_their_times(layerscope):
    assert layerscope("graph", "shapes", "a.svg").status == 0
    plain = boxes("a.svg")
    layerscope("profile", "shapes", "--runs", 2, "--report", "a.json")
    assert layerscope("graph", "shapes", "a.svg", "--report", "a.json").status == 0
    (fused,) = (text for text in boxes("a.svg") if text.startswith("stem.0.0"))
    assert all(word in fused for word in (" ms", "conv2d", "batchnorm", "relu"))
    assert "1x16x64x64" in [
        text.text for text in ElementTree.parse("a.svg").findall("{*}g/{*}text")
    ]
    assert len(boxes("a.svg")) < len(plain)
    other = layerscope("graph", "parking-mobilenet", "b.svg", "--report", "a.json")
    assert other.status == 2 and "another model" in other.err
    Path("mine.svg").write_text("<svg/>")
    assert layerscope("graph", "shapes", "mine.svg").status == 2


@pytest.mark.parametrize("name", [*REFUSED, "odd.onnx"])
def test_a_refused_model_is_listed_and_drawn_with_its_layer_marked(layerscope, name):
    path = Path(name)
    path.write_text(REFUSED[name]) if name in REFUSED else tangle(path, 9, odd="LSTM")
    summary = layerscope("summary", path)
    (marked,) = (line for line in summary.out.splitlines() if "UNSUPPORTED" in line)
    assert summary.status == 2 and "lstm" in marked.lower()
    drawn = layerscope("graph", path, "a.svg")
    (marked,) = (text for text, fill in boxes("a.svg").items() if fill == UNSUPPORTED)
    assert drawn.status == 0 and "cannot run" in drawn.err and "lstm" in marked.lower()
    assert len(boxes("a.svg")) >= 3
