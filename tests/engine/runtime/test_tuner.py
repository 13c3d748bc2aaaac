import json
from dataclasses import replace

import pytest

import engine
from engine.errors import Cancelled
from engine.graph.reference import evaluate, relative_error
from engine.kernels.target import uses_cpu_kernels
from engine.planning.planner import make_plan
from engine.runtime import stored_findings
from engine.runtime.findings import tuning_store
from engine.runtime.kernel_search import KernelSearch
from engine.runtime.tuning import store_tuning, tune, tune_and_store
from tests.engine.kernels.emulation import patched
from tests.engine.kernels.harness import Net

pytestmark = pytest.mark.usefixtures("own_cache")

NET = Net(1, 16, 28, 28)
MODEL = NET.model(NET.conv(NET.x, 16, 3, groups=16))
X = NET.normal(1, 16, 28, 28)


@pytest.fixture(autouse=True)
def _few_candidates(device):
    if not uses_cpu_kernels(device):
        pytest.skip("these tests count a CPU's candidates; test_gpu_calibration.py tunes a GPU")


def stored_times(device):
    (times,) = tuning_store.stored_tuning(device).times.values()
    return times


def label_in_use(model, device):
    with engine.compile(model, device) as network:
        assert relative_error(network.run(X)[0], evaluate(MODEL.graph, X)[0]) < 1e-4
        return network.steps[1].candidate.label


def first_and_last_labels(device):
    first, *_, last = make_plan(MODEL, device).steps[1].candidates
    return first.label, last.label


def let_win(monkeypatch, label, whole_run_gains=True):
    """The kernels really race, but the times are replaced so that one candidate wins."""

    def race(self, index, *rivals, real=KernelSearch._race):
        assert min(real(self, index, *rivals)) > 0
        return [1 if rival.step.candidate.label == label else 2 for rival in rivals]

    def latencies(self, *choices, real=KernelSearch._latencies):
        assert min(real(self, *choices)) > 0
        has_winner = [choice[1].step.candidate.label == label for choice in choices]
        return [9 if whole_run_gains and each else 10 for each in has_winner]

    monkeypatch.setattr(KernelSearch, "_race", race)
    monkeypatch.setattr(KernelSearch, "_latencies", latencies)


def test_tuning_returns_pins_and_changes_nothing(device, monkeypatch):
    default, winner = first_and_last_labels(device)
    let_win(monkeypatch, winner)
    with engine.compile(MODEL, device) as network:
        result = tune(network, 600)
        assert network.steps[1].candidate.label == default and not network.tuned_steps
        assert relative_error(network.run(X)[0], evaluate(MODEL.graph, X)[0]) < 1e-4
        resumed = tune(network, 600, earlier=result.timings)
    assert result.pins == resumed.pins == {"dwconv2d": winner}
    assert (result.tried, result.remaining, resumed.tried) == (2, 0, 0)
    assert not tuning_store.path_for(device).exists()
    assert label_in_use(MODEL, device) == default
    assert label_in_use(replace(MODEL, pins=result.pins), device) == winner


def test_a_stored_result_is_used_until_it_is_forgotten(device, monkeypatch):
    default, winner = first_and_last_labels(device)
    let_win(monkeypatch, winner)
    with engine.compile(MODEL, device) as network:
        store_tuning(tune(network, 600))
    with engine.compile(MODEL, device) as network:
        assert network.steps[1].candidate.label == winner
        assert engine.profile(network, runs=1, limits=False).tuned_steps == 1
        again = tune_and_store(network, 600)
    assert (again.tried, again.changes, again.pins) == (0, (), {"dwconv2d": winner})
    assert not stored_findings(replace(device, driver="another")).tuned_labels
    assert tuning_store.forget_tuning(device) and not tuning_store.forget_tuning(device)
    assert label_in_use(MODEL, device) == default


def test_a_winner_is_dropped_unless_a_whole_run_gains(device, monkeypatch):
    default, winner = first_and_last_labels(device)
    let_win(monkeypatch, winner, whole_run_gains=False)
    with engine.compile(MODEL, device) as network:
        result = tune_and_store(network, 600)
    assert (result.tried, result.changes, result.pins) == (2, (), {})
    assert label_in_use(MODEL, device) == default


def test_a_pinned_step_is_left_alone(device):
    pins = {"dwconv2d": first_and_last_labels(device)[1]}
    with engine.compile(replace(MODEL, pins=pins), device) as network:
        result = tune(network, 600)
    assert (result.tried, result.pins) == (0, pins)


def test_cancelled_tuning_is_resumed(device):
    messages = []

    def stop_after_one_try(message, share):
        messages.append(message)
        if sum(text.startswith("Tuning") for text in messages) > 1:
            raise Cancelled

    with engine.compile(MODEL, device) as network:
        with pytest.raises(Cancelled):
            tune_and_store(network, 600, stop_after_one_try)
        assert len(stored_times(device)) == 2
        assert tune_and_store(network, 600).tried == 1


def test_no_time_means_no_tries(device):
    with engine.compile(MODEL, device) as network:
        result = tune(network, 1e-6)
    assert (result.tried, result.remaining) == (0, 2)


def test_a_kernel_that_skips_its_work_is_never_chosen(device):
    with (
        engine.compile(MODEL, device) as network,
        patched("depthwise", "if (out_x + p <", "if (p && out_x + p <"),
    ):
        assert tune_and_store(network, 600).changes == ()
    assert list(stored_times(device).values()) == [None, None]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99}', "\0\xff"])
def test_damaged_results_are_passed_over_and_rebuilt(device, caplog, text):
    path = tuning_store.path_for(device)
    path.parent.mkdir()
    path.write_text(text)
    assert not stored_findings(device).tuned_labels and "are ignored" in caplog.text
    tuning_store.add_timings(device, tuning_store.Timings({"step": {"label": 1.0}}))
    assert json.loads(path.read_text())["times"] == {"step": {"label": 1.0}}


def test_an_unwritable_cache_is_reported_and_not_fatal(device, own_cache):
    (own_cache / "tuning").write_text("not a folder")
    with engine.compile(MODEL, device) as network:
        assert "Cannot write" in tune_and_store(network, 1e-6).problem
