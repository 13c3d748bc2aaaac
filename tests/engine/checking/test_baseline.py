import sys
from dataclasses import dataclass

import numpy as np
import pytest

from engine.checking.reference_runtimes.speed import time_baselines
from engine.errors import Cancelled
from engine.graph import GraphBuilder, ops
from engine.graph.passes.batching import with_batch
from engine.graph.reference import evaluate
from engine.model import Model
from engine.tolerances import TOLERANCES, Tolerance

CONV = ops.Conv(
    np.linspace(-1, 1, 108, dtype=np.float32).reshape(4, 3, 3, 3), None, ops.Window((3, 3))
)


def baselines(op, batch=1, factor=1, **keywords):
    builder = GraphBuilder()
    first = builder.add("first", op, builder.input("x", (1, 3, 8, 8)))
    graph = builder.build([builder.add("second", ops.Unary("sigmoid"), first), first])
    x = np.random.default_rng(0).random((batch, 3, 8, 8), np.float32)
    expected = [factor * y for y in evaluate(with_batch(graph, batch), x)]
    return time_baselines(Model("net", graph), [x], expected, runs=4, **keywords)


@pytest.mark.parametrize("batch", [1, 3])
def test_both_engines_are_timed_and_checked(batch, monkeypatch):
    monkeypatch.setitem(TOLERANCES, "fp32", Tolerance(1e-5, 1e-5))
    found = [(b.engine.rpartition(" ")[0], b.ms > 0, b.problem) for b in baselines(CONV, batch)]
    assert found == [("OpenCV dnn", True, None), ("ONNX Runtime", True, None)]


def test_onnx_runtime_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert [baseline.engine.split()[0] for baseline in baselines(CONV)] == ["OpenCV"]


@pytest.mark.parametrize("factor", [2, np.nan])
def test_other_outputs_are_said(factor):
    assert ["differ" in baseline.problem for baseline in baselines(CONV, factor=factor)] == [
        True
    ] * 2


def test_an_engine_that_fails_gives_no_time():
    _, onnx_runtime = baselines(ops.LRN(2))  # It takes odd sizes only.
    assert onnx_runtime.ms is None
    assert "cannot run this model" in onnx_runtime.problem


def test_a_model_that_cannot_be_exported_gives_no_time():
    @dataclass(frozen=True, eq=False)
    class Mine(ops.Op):
        def shape(self, x):
            return x

        def reference(self, x):
            return x

    found = [(b.ms, "cannot be exported" in b.problem) for b in baselines(Mine())]
    assert found == [(None, True)] * 2


def test_timing_can_be_cancelled():
    def stop(message, share):
        if share:
            raise Cancelled

    with pytest.raises(Cancelled):
        baselines(CONV, progress=stop)
