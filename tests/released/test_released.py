"""The files beside this one were written by release 941252b. Later ones must open them whole."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import engine
from engine.errors import ModelError
from engine.examples import EXAMPLES
from engine.graph.ops import Custom
from engine.graph.reference import evaluate
from engine.kernels.custom.binaries import saved_parameters, unpack
from engine.model import Selection
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from engine.reports import read_report
from engine.vision.inputs.samples import load_sample
from engine.vision.inputs.sources import Source
from engine.vision.results import interpret
from tests.released import pins

HERE = Path(__file__).parent


def stored(name):
    return json.loads((HERE / name).read_text())


def holds(whole, part):
    """Whether `whole` has every key and value of `part`, at any depth."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == (pytest.approx(part, rel=1e-4) if isinstance(part, float) else part)


@pytest.mark.parametrize("name", ["pinned.toml", "exported.onnx"])
def test_a_model_keeps_its_settings_and_its_answer(name):
    model = engine.load(HERE / name)
    settings = model.preprocessing
    assert (settings.resize, settings.crop, settings.filter) == ("crop", 0.9, "bicubic")
    assert (settings.mean, settings.std) == ((0.5, 0.4, 0.3), (0.25,))
    sample = load_sample(model, Source(EXAMPLES["shapes"].samples[0]))
    result = interpret(model, sample, evaluate(model.graph, *sample.arrays(model)))
    (then,) = stored("results.json")["results"]
    assert holds(result.record(Selection()), {"classes": then["classes"]})


def test_a_definition_keeps_its_pinned_kernel():
    plan = make_plan(engine.load(HERE / "pinned.toml"), pins.TARGETS["avx512"][0])
    label = "winograd patches=4 vectors=4 chunk=12 alone=0 depth=64"
    assert {step.name: step.candidate.label for step in plan.steps}["body"] == label


@pytest.mark.parametrize("target", pins.TARGETS)
def test_labels_name_the_same_kernels(target):
    device, precision = pins.TARGETS[target]
    for name, labels in stored("pins.json")[target].items():
        for label, kernels in labels.items():
            model = replace(pins.model(), pins={name: label})
            (step,) = (
                s for s in make_plan(model, device, Options(precision)).steps if s.name == name
            )
            # A GPU with few registers computes the same Winograd transforms row by row.
            launched = [launch.kernel.removesuffix("_rows") for launch in step.launches]
            assert (step.candidate.label, launched) == (label, kernels)


def test_a_report_keeps_every_measurement(tmp_path):
    engine.write_report(read_report(HERE / "report.json"), tmp_path / "again.json")
    then = stored("report.json")
    del then["account"]  # It follows from the rest, in the words of the release that writes it.
    assert holds(json.loads((tmp_path / "again.json").read_text()), then)


def test_a_binarys_header(device):
    """The driver's bytes are left out, as they are of one machine."""
    line = (HERE / "edges.clbin").read_bytes()
    header = json.loads(line[line.index(b"{") :])
    code = line.replace(header["sha256"].encode(), hashlib.sha256(b"code").hexdigest().encode())
    op = Custom(HERE / "edges.clbin", code + b"code", True, "edges")
    assert saved_parameters(op)[-2:] == [("float", "keep"), ("float", "gain")]
    name, _, platform = header["device"][:-1].rpartition(" (")
    maker = replace(device, name=name, platform=platform, driver=header["driver"])
    assert unpack(op, maker) == b"code"
    with pytest.raises(ModelError, match="another driver"):
        unpack(op, replace(maker, driver="9"))


def test_the_windows_settings(qapp, device, tmp_path, monkeypatch):
    from tests.app import driving

    monkeypatch.setenv("LAYERSCOPE_SETTINGS", str(tmp_path))
    shutil.copy(HERE / "window.json", tmp_path)
    window = driving.start(device=device.key)
    driving.settle(window)
    target = window.session.active.loaded
    driving.close(window)
    assert (target.model.name, target.options.precision) == ("shapes", "fp16")
    assert (target.model.preprocessing.filter, target.model.preprocessing.mean) == ("area", (0.25,))
    then = stored("window.json")
    del then["layout"]
    assert holds(json.loads((tmp_path / "window.json").read_text()), then)
