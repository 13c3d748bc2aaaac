"""Joined launches on PoCL, here on however few cores there are."""

from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.devices import POCL
from engine.graph.reference import evaluate, relative_error
from engine.kernels import joined
from engine.planning import joining
from tests.engine.devices.standins import python

X = np.random.default_rng(0).random((1, 3, 128, 128), np.float32)


@pytest.fixture(autouse=True)
def _joins(device, monkeypatch):
    if device.platform != POCL:
        pytest.skip("only PoCL's launches are joined")
    monkeypatch.setattr(joining, "LEAST_CORES", 1)


@pytest.mark.parametrize(("precision", "cores"), [("fp32", 0), ("fp16", 0), ("fp32", 7)])
def test_a_joined_run_is_right_again_and_again(precision, cores, device):
    """With more shares than threads, every thread must take over those of others."""
    model = engine.load("shapes")
    device = replace(device, compute_units=cores or device.compute_units)
    with engine.compile(model, device, precision) as network:
        (part,) = network.parts
        assert len(part.joined.calls) < len(part.bound.commands.calls) / 2
        for x in [X, 1 - X] * 25:
            assert np.array_equal(network.run(x)[0], part.time([x], 1, False, apart=True)[1][0])
        limit = 1e-4 if precision == "fp32" else 3e-2
        assert relative_error(network.run(X)[0], evaluate(model.graph, X)[0]) < limit
        profile = engine.profile(network, runs=3, limits=False)
        assert all(step.ms for step in profile.layers)
        assert profile.stages.joining[1] == len(part.joined.calls)
        network.use(0, network.steps[0].candidate.label)
        assert part.joined is None and engine.verify(network, X).passed


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("first + item", "first", "changes the outputs"), ("uint due", "unit due", "did not build")],
)
def test_a_failed_check_leaves_the_plain_launches(old, new, words, device, monkeypatch, caplog):
    source, model = joined.source, engine.load("shapes")
    monkeypatch.setattr(joined, "source", lambda *given: source(*given).replace(old, new))
    with engine.compile(model, device) as network:
        assert network.parts[0].joined is None and words in caplog.text
        assert relative_error(network.run(X)[0], evaluate(model.graph, X)[0]) < 1e-4


def test_a_thread_that_stops_waiting_costs_nothing_but_time(device, monkeypatch):
    source = joined.source
    monkeypatch.setattr(joined, "source", lambda *given: source(*given).replace("(1 << 24)", "1"))
    with engine.compile(engine.load("shapes"), device) as network:
        (part,) = network.parts
        assert part.joined
        for x in [X, 1 - X] * 25:
            assert np.array_equal(network.run(x)[0], part.time([x], 1, False, apart=True)[1][0])


def test_pocl_has_a_thread_for_each_core_that_may_be_used():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from engine.devices import select; print(select('pocl').compute_units)"
    )
    assert python("-c", code).stdout.strip() == "1"
