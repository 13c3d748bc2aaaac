import json
from dataclasses import replace

import pytest

import engine
from engine.errors import Cancelled
from engine.graph.reference import evaluate, relative_error
from engine.kernels import sources
from engine.planning import timings
from engine.planning.planner import make_plan
from engine.runtime import tuning
from engine.runtime.tuning import tune
from tests.engine.kernels.harness import Net

pytestmark = pytest.mark.usefixtures("own_cache")

NET = Net(1, 16, 28, 28)
MODEL = NET.model(NET.conv(NET.x, 16, 3, groups=16))
X = NET.normal(1, 16, 28, 28)


def stored_times(device):
    (times,) = timings.stored_tuning(device).times.values()
    return times


@pytest.mark.parametrize("gains", [True, False])
def test_a_winner_is_kept_only_if_a_whole_run_gains(device, monkeypatch, gains):
    """The kernels really race, but the clocks are set so that the last candidate wins."""
    ruled, *_, last = (c.label for c in make_plan(MODEL, device).steps[1].candidates)

    def race(self, index, *rivals, real=tuning._Tuner._race):
        assert min(real(self, index, *rivals)) > 0
        return [1 if rival.step.candidate.label == last else 2 for rival in rivals]

    def latencies(self, *choices, real=tuning._Tuner._latencies):
        assert min(real(self, *choices)) > 0
        return [10 - gains * (choice[1].step.candidate.label == last) for choice in choices]

    monkeypatch.setattr(tuning._Tuner, "_race", race)
    monkeypatch.setattr(tuning._Tuner, "_latencies", latencies)
    chosen = last if gains else ruled
    with engine.compile(MODEL, device) as network:
        result = tune(network, 600)
        assert (network.steps[1].candidate.label, len(result.changes)) == (chosen, gains)
        assert relative_error(network.run(X)[0], evaluate(MODEL.graph, X)[0]) < 1e-4
        assert (result.tried, result.remaining) == (2, 0) and tune(network, 600).tried == 0
    with engine.compile(MODEL, device) as network:
        assert network.steps[1].candidate.label == chosen
        assert engine.profile(network, runs=1, limits=False).options.tuned_steps == gains
    assert timings.stored_tuning(replace(device, driver="another")) == timings.Timings()
    assert timings.forget_tuning(device) and not timings.forget_tuning(device)
    assert make_plan(MODEL, device).steps[1].candidate.label == ruled


def test_cancelled_tuning_is_resumed(device):
    messages = []

    def stop_after_one_try(message, share):
        messages.append(message)
        if sum(text.startswith("Tuning") for text in messages) > 1:
            raise Cancelled

    with engine.compile(MODEL, device) as network:
        with pytest.raises(Cancelled):
            tune(network, 600, stop_after_one_try)
        assert len(stored_times(device)) == 2
        assert tune(network, 600).tried == 1


def test_no_time_means_no_tries(device):
    with engine.compile(MODEL, device) as network:
        result = tune(network, 1e-6)
    assert (result.tried, result.remaining) == (0, 2)


def test_a_kernel_that_skips_its_work_is_never_chosen(device, monkeypatch):
    real = sources.whole_text
    with engine.compile(MODEL, device) as network:
        lazy = ("if (out_x + p <", "if (p && out_x + p <")
        monkeypatch.setattr(sources, "whole_text", lambda name: real(name).replace(*lazy))
        assert tune(network, 600).changes == ()
    assert list(stored_times(device).values()) == [None, None]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99}', "\0\xff"])
def test_damaged_results_are_passed_over_and_rebuilt(device, caplog, text):
    path = timings.path_for(device)
    path.parent.mkdir()
    path.write_text(text)
    assert make_plan(MODEL, device).steps and "passed over" in caplog.text
    timings.save(device, timings.Timings({"step": {"label": 1.0}}))
    assert json.loads(path.read_text())["times"] == {"step": {"label": 1.0}}


def test_an_unwritable_cache_is_reported_and_not_fatal(device, own_cache):
    (own_cache / "tuning").write_text("not a folder")
    with engine.compile(MODEL, device) as network:
        assert "Cannot write" in tune(network, 1e-6).problem
