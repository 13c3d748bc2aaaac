import math

import numpy as np
import pytest

import engine
from engine.errors import InputError
from engine.examples import EXAMPLES
from engine.graph import GraphBuilder, ops
from engine.model import Model
from tests.engine.checking.networks import classifier, plant


def verdict_of(model, device, *given, **options):
    with engine.compile(model, device, **options) as network:
        return engine.verify(network, *given)


@pytest.mark.parametrize("options", [{}, {"precision": "fp16"}, {"batch": 2, "pixels": True}])
def test_right_kernels_pass(device, options):
    verdict = verdict_of(classifier(), device, None, None, **options)
    assert verdict.passed and verdict.first_wrong is None
    assert 0 < max(step.cumulative_error for step in verdict.steps) < verdict.tolerance.network
    assert [check.changes for check in verdict.inputs] == [(), ()]


def test_a_planted_wrong_kernel_is_found_and_the_steps_after_it_are_not_blamed(device, monkeypatch):
    plant(monkeypatch, "pool", "at_least(v, total)", "at_least(0.999f * v, total)")
    verdict = verdict_of(classifier(), device)
    wrong, last = verdict.steps[verdict.first_wrong], verdict.steps[-1]
    assert not verdict.passed and wrong.local_error == pytest.approx(1e-3, rel=0.01)
    assert [step.name for step in verdict.steps if step.problem] == ["pool"]
    assert last.local_error < 1e-5 < last.cumulative_error
    assert "pool (kernel pool): its error is 1.0e-03, and the limit is 1e-04" in verdict.problems[0]


def test_nan_is_traced_to_the_step_that_makes_it(device, monkeypatch):
    plant(monkeypatch, "pool", "at_least(v, total)", "(vec)NAN")
    verdict = verdict_of(classifier(), device)
    assert [(s.name, s.problem) for s in verdict.steps if s.problem] == [
        ("pool", "336 of its 336 values are NaN")
    ]
    assert math.isnan(verdict.inputs[0].error) and "NaN" in verdict.problems[1]
    assert np.isfinite(verdict.plotted()).all()


def test_nan_in_the_input_is_not_blamed_on_a_kernel(device):
    verdict = verdict_of(classifier(), device, np.full((1, 3, 12, 14), np.nan, np.float32))
    assert not verdict.passed and "check the weights and the input" in verdict.problems[0]


def test_an_overflow_of_halves_is_named(device):
    verdict = verdict_of(classifier(gain=1e5), device, precision="fp16")
    wrong = verdict.steps[verdict.first_wrong]
    assert wrong.name == "conv2" and wrong.problem.startswith("fp16 overflow")
    assert verdict_of(classifier(gain=1e5), device).passed


def test_an_infinity_that_the_model_means_is_no_error(device):
    graph = GraphBuilder()
    mask = graph.constant("mask", np.array([0, -np.inf, 0, 1]))
    masked = graph.add("masked", ops.Binary("add"), graph.input("x", (1, 4)), mask)
    assert verdict_of(Model("masked", graph.build([masked])), device).passed


def test_a_trained_detector_keeps_its_boxes_and_a_bad_file_costs_only_itself(device, tmp_path):
    (empty := tmp_path / "empty.jpg").touch()
    with engine.compile(engine.load("shapes"), device) as network:
        verdict = engine.verify(network, empty, EXAMPLES["shapes"].samples[0])
        with pytest.raises(InputError, match=r"empty\.jpg"):
            engine.verify(network, empty)
    assert verdict.sentences()[-2] == "The boxes are the same."
    assert verdict.passed and len(verdict.inputs) == len(verdict.unread) == 1
