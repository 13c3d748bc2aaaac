import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import engine
from engine.errors import Cancelled, InputError
from engine.profiling import breakdown as account
from engine.profiling.provenance import graph_hashes
from engine.reports import read_report, write_report
from tests.engine.checking.networks import classifier, heavy_then_tiny
from tests.engine.kernels.harness import Net


@pytest.fixture(scope="module")
def small(device):
    with engine.compile(classifier(), device) as network:
        yield network


@pytest.fixture(scope="module")
def lopsided(device):
    with engine.compile(heavy_then_tiny(), device) as network:
        yield network


def profile(network, *given, runs=12, **keywords):
    return engine.profile(network, *given, runs=runs, limits=False, **keywords)


def with_clock(monkeypatch, network, distort):
    """Pass the real driver's start and end times through `distort`. Returns the true traces."""
    real, seen = network.traces, []

    def distorted(found):
        seen.append(found)
        times = [distort(event.start_ns, event.end_ns, len(seen)) for event in found.events]
        events = [
            replace(e, start_ns=s, end_ns=t) for e, (s, t) in zip(found.events, times, strict=True)
        ]
        return replace(found, events=tuple(events))

    monkeypatch.setattr(network, "traces", lambda *asked: [*map(distorted, real(*asked))])
    return seen


def clock_warnings(found):
    return [warning for warning in found.warnings if "wall clock" in warning]


def test_a_heavy_convolution_dominates_and_the_first_run_is_apart(lopsided):
    found = profile(lopsided)
    times = {step.name: step.ms for step in found.layers}
    assert max(times, key=times.get) == "heavy"
    assert times["heavy"] > 5 * times["tiny"] > 0
    assert len(found.run_ms) == 12 and found.first_run.launch_ms not in found.run_ms
    assert found.first_run.launch_ms == lopsided.startup.first_launch_ms
    assert found.first_run.programs_built + found.first_run.programs_cached > 0
    assert not clock_warnings(found)


def test_every_step_is_explained_and_the_report_opens_again(small, device, tmp_path):
    found = profile(small)
    steps = {step.source_layers: step for step in found.layers}
    assert {("conv1", "relu1"), ("conv2", "add"), ("dense",)} <= set(steps)
    second = steps["conv2", "add"]
    assert (second.shape, second.flops) == ((1, 8, 12, 14), 8 * 12 * 14 * (2 * 72 + 1))
    assert all(s.launches and s.bytes and s.min_ms <= s.ms <= s.p95_ms for s in found.layers)
    assert (found.device.name, found.device.driver) == (device.name, device.driver)
    kernels = [span for span in found.timeline if span.role == "kernel"]
    assert len(kernels) == sum(len(step.launches) for step in found.layers)
    write_report(found, tmp_path / "a.json")
    assert read_report(tmp_path / "a.json") == found


def test_a_picture_adds_the_hosts_work_to_the_account(small, tmp_path):
    Image.new("RGB", (60, 40), "red").save(tmp_path / "red.png")
    entries = {e.key: e.ms for e in account.steady_state(profile(small, tmp_path / "red.png"))}
    host = [entries[label] for label in ("Decode image", "Preprocess", "Decode classes or boxes")]
    assert min(host) > 0
    parts = entries["Latency"] + sum(host) + entries["Unaccounted"]
    assert entries["End to end"] == pytest.approx(parts)
    assert account.steady_state(profile(small))[-1].label == "Latency"


@pytest.mark.parametrize(("factor", "said"), [(1 / 42, "too slowly"), (1000, "too fast")])
def test_a_clock_at_the_wrong_rate_is_noticed_and_corrected(lopsided, monkeypatch, factor, said):
    seen = with_clock(monkeypatch, lopsided, lambda s, e, _: (int(s * factor), int(e * factor)))
    found = profile(lopsided)
    assert said in clock_warnings(found)[0]
    index = [step.name for step in found.layers].index("heavy")
    true_ns = [sum(e.end_ns - e.start_ns for e in t.events if e.step == index) for t in seen[1:]]
    assert found.layers[index].ms == pytest.approx(np.median(true_ns) / 1e6, rel=0.2)


@pytest.mark.parametrize(
    "distort", [lambda s, e, _: (0, 0), lambda s, e, _: (s, s), lambda s, e, _: (e, s)]
)
def test_zero_and_backward_times_are_said_and_not_shown(small, monkeypatch, tmp_path, distort):
    with_clock(monkeypatch, small, distort)
    found = profile(small)
    assert "so there are no layer times" in clock_warnings(found)[0]
    assert found.kernels_ms == 0 < found.latency_ms.median
    write_report(found, tmp_path / "a.json")
    assert read_report(tmp_path / "a.json") == found


def test_times_that_are_sometimes_zero_are_left_out(small, monkeypatch):
    with_clock(monkeypatch, small, lambda s, e, run: (s, e) if run % 3 == 0 else (0, 0))
    found = profile(small)
    assert "those were left out" in clock_warnings(found)[0]
    assert all(step.min_ms > 0 for step in found.layers)
    assert len([span for span in found.timeline if span.role == "kernel"]) >= len(found.layers)


def test_a_baseline_times_the_same_network_without_opencl(small):
    baselines = profile(small, runs=3, baseline=True).baselines
    assert [each.engine.split()[0] for each in baselines] == ["OpenCV", "ONNX"]
    assert all(each.ms > 0 and each.problem is None for each in baselines)


def test_it_can_be_cancelled_and_refuses_a_silly_count(small):
    def stop(message, share):
        if share:
            raise Cancelled

    with pytest.raises(Cancelled):
        profile(small, runs=100_000, progress=stop)
    with pytest.raises(InputError, match="between 1 and 100,000"):
        profile(small, runs=0)
    assert len(profile(small, runs=1).run_ms) == 1


def test_the_hash_follows_the_weights():
    assert graph_hashes(classifier().graph) == graph_hashes(classifier().graph)
    assert graph_hashes(classifier().graph) != graph_hashes(classifier(gain=1.01).graph)


def test_the_hash_follows_settings_and_wiring():
    def hashes(slope=0.1, dilation=1, swapped=False):
        net = Net(1, 3, 8, 8)
        a = net.conv(net.x, 3, 3, pads=(dilation,) * 4, dilation=dilation)
        b = net.unary("leakyrelu", a, slope)
        return graph_hashes(net.model(net.binary("sub", *(b, a) if swapped else (a, b))).graph)

    wholes, weights = zip(
        hashes(), hashes(0.9), hashes(dilation=2), hashes(swapped=True), strict=True
    )
    assert (len(set(wholes)), len(set(weights))) == (4, 1)


def test_a_driver_that_stamps_nothing_gives_no_times_and_no_gaps(device, tmp_path, monkeypatch):
    with engine.compile(classifier(), device) as network:
        real = network.traces

        def unstamped(trace):
            return replace(
                trace, events=tuple(replace(e, start_ns=0, end_ns=0) for e in trace.events)
            )

        monkeypatch.setattr(network, "traces", lambda *asked: [*map(unstamped, real(*asked))])
        engine.write_report(engine.profile(network, runs=3, limits=False), tmp_path / "a.json")
    report = json.loads((tmp_path / "a.json").read_text())
    assert {layer["ms"] for layer in report["layers"]} == {None}
    assert not {"Kernels", "Idle gaps"} & {entry["label"] for entry in report["account"]}
    engine.write_report(read_report(tmp_path / "a.json"), tmp_path / "a.html")
