"""`benchmark` and `summary --for`."""

import getpass
import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from engine.benchmark import networks
from engine.devices import Peaks
from tests.engine.checking.networks import plant
from tests.engine.kernels.harness import Net


@pytest.fixture
def small_benchmark(monkeypatch, exhaustive, own_cache):
    """The real networks take a minute, so small ones and fixed peaks stand in for them."""

    def small(name):
        net = Net(1, 3, 16, 16)
        return replace(net.model(net.conv(net.conv(net.x, 16, 3), 16)), name=name)

    if not exhaustive:
        for function, name in ("mobile_net", "a"), ("residual_net", "b"), ("transformer", "c"):
            monkeypatch.setattr(networks, function, lambda name=name: small(name))
        peaks = Peaks(100, 10, 10, 10, launch_us=5, round_trip_us=20)
        monkeypatch.setattr("engine.benchmark.running.measure_peaks", lambda *given: peaks)
        monkeypatch.setattr(networks, "two_convolutions", lambda: small("two"))
        monkeypatch.setattr("engine.benchmark.running._NETWORK_SECONDS", 0.01)
        monkeypatch.setattr("engine.benchmark.running._FAMILY_SECONDS", 0.01)


def test_the_report_is_complete_and_names_nobody(layerscope, small_benchmark):
    reports = "--report", "b.json", "b.html", "--report", "b.csv"
    outcome = layerscope("benchmark", "--seconds", 900, *reports)
    assert outcome.status == 0 and "% of peak" in outcome.out
    report = json.loads(Path("b.json").read_text())
    assert {"fp32", "fp16", "int8"} <= {entry["precision"] for entry in report["networks"]}
    assert report["families"]
    for entry in (*report["networks"], *report["families"]):
        assert entry["outcome"] == "correct"
        assert entry["peak_fraction"] == pytest.approx(entry["gflops"] / report["peaks"]["gflops"])
    for name in "b.json", "b.html", "b.csv":
        text = Path(name).read_text(encoding="utf-8")
        for private in socket.gethostname(), getpass.getuser(), str(Path.home()), ".so":
            assert f'"{private}' not in text and f">{private}" not in text
        assert "/usr/" not in text and str(Path.cwd()) not in text


def test_a_wrong_kernel_is_not_timed_and_fails_the_benchmark(
    layerscope, small_benchmark, monkeypatch, device
):
    monkeypatch.setattr("engine.benchmark.running._precisions", lambda device: ["fp32"])
    monkeypatch.setattr("engine.benchmark.running._int8_entries", lambda *given: [])
    kernel = "conv_planar" if device.kind == "cpu" else "conv_tiled"
    plant(monkeypatch, kernel, "LOAD(bias, ", "1.0f + LOAD(bias, ")
    outcome = layerscope("benchmark")
    assert outcome.status == 1 and "WRONG" in outcome.out
    first = json.loads(Path("layerscope-benchmark.json").read_text())["networks"][0]
    assert (first["outcome"], first["ms"]) == ("wrong", None)


def test_a_summary_for_an_absent_gpu_lists_its_kernels(layerscope):
    outcome = layerscope("summary", "shapes", "--for", "adreno-740", "--precision", "fp16-fast")
    assert outcome.status == 0 and "Adreno" in outcome.out
    assert "image pixels=" in outcome.out and "float16" in outcome.out
    assert layerscope("summary", "shapes", "--for", "voodoo").status == 2
