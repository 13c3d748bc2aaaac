import json
from pathlib import Path

import pytest
from PIL import Image

from engine.examples import EXAMPLES
from engine.reports import read_report, writing
from tests.engine.formats.onnx import models

PICTURE = EXAMPLES["shapes"].samples[0]


def test_one_run_writes_every_kind_of_report(layerscope, device):
    outcome = layerscope(
        "profile", "shapes", "--runs", 4, "--baseline", "--trace", "t.json",
        "--chart", "roofline=r.svg", "--chart", "timeline=t.png",
        "--report", "a.csv", "--report", "a.json", "a.html", PICTURE,
    )  # fmt: skip
    assert outcome.status == 0
    report = json.loads(Path("a.json").read_text())
    assert (report["format"], report["runs"], report["device"]["name"]) == (1, 4, device.name)
    assert report["first_run"]["read_ms"] > 0 and report["latency_ms"]["median"] > 0
    for layer in report["layers"]:
        assert layer["ms"] > 0 and layer["bound"] in ("compute", "memory", "launch")
        assert all(layer["name"] in text for text in (outcome.out, Path("a.csv").read_text()))
    for said in "Image decoding", "Device idle", "First inference", "headroom", "OpenCV dnn":
        assert said in outcome.out and said in Path("a.html").read_text(encoding="utf-8")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert {layer["name"] for layer in report["layers"]} <= {event["name"] for event in events}
    assert Image.open("t.png").width > 1000 and "<svg" in Path("r.svg").read_text(encoding="utf-8")


def test_options_reach_the_report_and_unfused_layers_match_fused_ones(layerscope, tmp_path):
    (tmp_path / "net.toml").write_text(
        'format = 1\nname = "tiny"\n'
        'layers = [{ type = "conv2d", filters = 4, kernel = 3 }, { type = "relu" }]\n'
        "[input]\nshape = [3, 8, 8]\n"
    )
    flags = "--no-fuse", "--batch", 2, "--fast-math", "--build-options", "-DMINE=1"
    assert layerscope("profile", "net.toml", "--runs", 2, "--report", "a.json").status == 0
    assert layerscope("profile", "net.toml", "--runs", 2, "--report", "b.json", *flags).status == 0
    a, b = read_report("a.json"), read_report("b.json")
    assert b.options_text == "fp32, batch 2, not fused, fast math, -DMINE=1"
    assert b.images_per_s == pytest.approx(2000 / b.latency_ms.median) and b.model.timing_only
    assert [len(step.source_layers) for step in b.layers if step.source_layers] == [1, 1]
    both = ", ".join(a.layers[0].source_layers)
    assert "," in both and both in layerscope("compare", "a.json", "b.json").out


def test_a_file_that_cannot_be_written_costs_neither_the_results_nor_the_others(
    layerscope, monkeypatch
):
    def fail(profile, path):
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(writing._DATA_WRITERS, ".csv", fail)
    outcome = layerscope("profile", "shapes", "--runs", 1, "--report", "a.csv", "b.json")
    assert outcome.status == 2 and "Cannot write a.csv" in outcome.err
    assert "Latency is" in outcome.out and read_report("b.json").layers


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--report", "a.pdf"], "ends in .json, .csv, .htm or .html"),
        (["--chart", "pie=a.png"], "layers, timeline, roofline, latency"),
        (["--chart", "layers=a.gif"], "ends in .png or .svg"),
        (["--runs", "0"], "--runs"),
        (["absent.jpg"], "absent.jpg"),
        ([PICTURE, PICTURE], "takes one input"),
        (["--report", "a.json", "--trace", "a.json"], "named twice"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_built(layerscope, arguments, said):
    outcome = layerscope("profile", "shapes", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err and "Device" not in outcome.err


@pytest.mark.parametrize(
    "command",
    [
        "profile net.toml --trace net.toml",
        "profile net.toml --labels names.json --report names.json",
        "profile net.toml a.png --chart layers=a.png",
        "verify net.toml a.png --chart a.png",
    ],
)
def test_no_report_replaces_an_input(layerscope, tmp_path, command):
    Path("net.toml").write_text('network = "shapes"')
    Path("names.json").write_text('["a", "b", "c", "d"]')
    Image.open(PICTURE).save("a.png")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    outcome = layerscope(*command.split())
    assert outcome.status == 2 and "one of the inputs" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_a_model_that_also_takes_the_images_size_is_profiled_on_an_image(layerscope):
    text = """(float[1,3,8,8] x, float[1,2] sizes) => (float[] y) {
        m = ReduceMean<keepdims = 0>(x) y = Mul(m, sizes) }"""
    path = models.save(Path(), text)
    outcome = layerscope("profile", path, EXAMPLES["shapes"].samples[0], "--runs", 3)
    assert outcome.status == 0 and "reprocess" in outcome.out


def test_a_definitions_run_table_holds_unless_flags_override_it(layerscope, tmp_path):
    (tmp_path / "a.toml").write_text('network = "shapes"\n[run]\nprecision = "fp16"\nbatch = 2\n')
    flags = "--precision", "fp32", "--batch", "1"
    for given, expected in ((), ("fp16", 2)), (flags, ("fp32", 1)):
        assert (
            layerscope("profile", "a.toml", "--runs", "2", "--report", "a.json", *given).status == 0
        )
        options = json.loads((tmp_path / "a.json").read_text())["options"]
        assert (options["precision"], options["batch"]) == expected
