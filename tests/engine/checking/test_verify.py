import math
from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.errors import InputError
from engine.examples import EXAMPLES
from engine.graph import GraphBuilder, ops
from engine.model import Model
from engine.vision.parts import Boxes, Classes
from tests.engine.checking.networks import classifier, plant


def verdict_of(model, device, *given, **options):
    with engine.compile(model, device, **options) as network:
        return engine.verify(network, *given)


@pytest.mark.parametrize("options", [{}, {"precision": "fp16"}, {"batch": 2, "pixels": True}])
def test_right_kernels_pass(device, options):
    verdict = verdict_of(classifier(), device, None, None, **options)
    assert verdict.passed and verdict.first_wrong is None
    assert 0 < max(step.accumulated for step in verdict.steps) < verdict.tolerance.network
    assert [check.changes for check in verdict.inputs] == [(), ()]


def test_a_planted_wrong_kernel_is_found_and_the_steps_after_it_are_not_blamed(device, monkeypatch):
    plant(monkeypatch, "pool", "at_least(v, total)", "at_least(0.999f * v, total)")
    verdict = verdict_of(classifier(), device)
    wrong, last = verdict.steps[verdict.first_wrong], verdict.steps[-1]
    assert not verdict.passed and wrong.alone == pytest.approx(1e-3, rel=0.01)
    assert [step.name for step in verdict.steps if step.problem] == ["pool"]
    assert last.alone < 1e-5 < last.accumulated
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


def test_a_changed_top_class_counts_unless_it_was_a_near_tie():
    def classes(order, scores):
        return Classes(("cat", "dog"), np.array(order), np.array(scores))

    ours = classes([1, 0], [0.6, 0.4])
    assert list(ours.changes(classes([0, 1], [0.505, 0.495]))) == []
    assert list(ours.changes(classes([0, 1], [0.6, 0.4]))) == [
        "the top class is dog, and the reference's is cat"
    ]


def test_a_changed_box_counts_unless_it_was_at_the_threshold():
    boxes = np.array([[0, 0, 50, 50], [100, 100, 150, 150]], float)
    right = Boxes(("cat", "dog"), np.array([0, 1]), np.array([0.9, 0.26]), boxes, (200, 200))
    assert not list(replace(right, scores=np.array([0.9, 0.1])).changes(right))
    assert list(replace(right, boxes=boxes + 10).changes(right)) == [
        "a box of cat with score 0.90 is lost or has moved",
        "a box of cat with score 0.90 is new",
    ]
