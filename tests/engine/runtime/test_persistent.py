"""Persistent kernels: on PoCL, here on however few cores there are, and on a GPU."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import engine
from engine.devices import POCL
from engine.graph.passes.quantised import simplified
from engine.graph.reference import evaluate, relative_error
from engine.kernels import target
from engine.kernels.architectures import is_nvidia
from engine.kernels.persistent import cpu as persistent_cpu, gpu as persistent_gpu
from engine.model import Model
from engine.planning import overlap, persistent, persistent as planning
from engine.planning.binding import BoundPlan, bind
from engine.planning.planner import make_plan
from tests.engine.devices.standins import python
from tests.engine.kernels import blocks
from tests.engine.kernels.emulation import persistent_gpu_device, replaced
from tests.engine.kernels.harness import Net, assert_persistent_matches_reference
from tests.engine.kernels.integers import Integers
from tests.engine.planning.devices import CPU

X = np.random.default_rng(0).random((1, 3, 128, 128), np.float32)


@pytest.fixture
def pocl(device, monkeypatch):
    if device.platform != POCL:
        pytest.skip("of CPUs, only PoCL uses persistent kernels")
    monkeypatch.setattr(target, "MIN_PERSISTENT_CORES", 1)
    monkeypatch.setattr(planning, "_MIN_LAUNCHES_ON_FEW_CORES", 0)
    monkeypatch.delenv("LAYERSCOPE_PERSISTENT_CORES")
    return device


@pytest.fixture
def gpu(device):
    with persistent_gpu_device(device) as posing:
        yield posing


@pytest.mark.rotating(1)
@pytest.mark.parametrize(("precision", "cores"), [("fp32", 0), ("fp16", 0), ("fp32", 7)])
def test_a_persistent_run_is_right_again_and_again(precision, cores, pocl):
    """With more queues than threads, every thread must take over those of others."""
    model = engine.load("shapes")
    device = replace(pocl, compute_units=cores or pocl.compute_units)
    with engine.compile(model, device, precision) as network:
        (part,) = network.parts
        assert len(part.persistent.calls) < len(part.bound.commands.calls) / 2
        for x in [X, 1 - X] * 25:
            assert np.array_equal(network.run(x)[0], part.time([x], 1, False, separate=True)[1][0])
        limit = 1e-4 if precision == "fp32" else 3e-2
        assert relative_error(network.run(X)[0], evaluate(model.graph, X)[0]) < limit
        profile = engine.profile(network, runs=3, limits=False)
        assert all(step.ms for step in profile.layers)
        assert profile.stages.joining[1] == len(part.persistent.calls)
        network.use(0, network.steps[0].candidate.label)
        assert part.persistent is None and engine.verify(network, X).passed


@pytest.mark.rotating(1)
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("first + item", "first", "changes the outputs"),
        ("uint expected", "unit expected", "did not build"),
    ],
)
def test_a_failed_check_leaves_the_plain_launches(old, new, words, pocl, monkeypatch, caplog):
    source, model = persistent_cpu.source, engine.load("shapes")
    monkeypatch.setattr(persistent_cpu, "source", lambda *given: replaced(source(*given), old, new))
    with engine.compile(model, pocl) as network:
        assert network.parts[0].persistent is None and words in caplog.text
        assert relative_error(network.run(X)[0], evaluate(model.graph, X)[0]) < 1e-4


def test_int8_kernels_can_be_stages(pocl):
    net = Integers()
    x = net.codes(1, 8, 5, 6)
    for groups in 1, 8, 1, 8:
        x = net.rounded(net.conv(x, 8, 3, groups=groups))
    model = Model("int8", simplified(net.build([x.name])))
    with engine.compile(model, pocl) as network:
        assert network.parts[0].persistent and network.steps[1].dtype == "int8"
        (y,) = network.run(*net.given)
    assert np.abs(y - x.real).max() <= 1.01 * x.scale


@pytest.mark.parametrize(("layers", "builds"), [(4, 0), (70, 1)])
def test_two_cores_build_one_kernel_where_launches_are_costly(layers, builds):
    net = Net(1, 8, 32, 32)
    x = net.x
    for layer in range(layers):
        x = net.unary("leakyrelu", net.conv(x, 8), layer % 10 / 10)
    plan = make_plan(net.model(x), CPU)
    steps = [
        bind(plan, index, step, [mock.Mock(max_group=1)] * len(step.launches))
        for index, step in enumerate(plan.steps)
    ]
    run = planning.persistent_run(BoundPlan.of(plan, steps))
    assert len(run.programs if run else ()) == builds
    assert not run or len(run.calls) == 2  # The layers have more buffers than one call can take.


def test_a_thread_that_stops_waiting_costs_nothing_but_time(pocl, monkeypatch):
    source = persistent_cpu.source
    monkeypatch.setattr(
        persistent_cpu, "source", lambda *given: replaced(source(*given), "(1 << 24)", "1")
    )
    with engine.compile(engine.load("shapes"), pocl) as network:
        (part,) = network.parts
        assert part.persistent
        for x in [X, 1 - X] * 25:
            assert np.array_equal(network.run(x)[0], part.time([x], 1, False, separate=True)[1][0])


@pytest.mark.parametrize(("precision", "times"), [("fp32", 1), ("fp16", 1), ("fp32", 40)])
def test_a_gpus_persistent_run_is_right_again_and_again(precision, times, gpu):
    """With more work-groups than the device holds at once, those that come late must stay out."""
    if not is_nvidia(gpu):
        pytest.skip("it needs NVIDIA's signals, which test_oclgrind.py emulates")
    gpu = replace(gpu, compute_units=gpu.compute_units * times)
    assert_persistent_matches_reference(blocks.short_steps(), gpu, runs=50, precision=precision)


def test_a_gpu_leaves_long_launches_separate(gpu, monkeypatch):
    with engine.compile(blocks.short_steps(), gpu, brief=True) as network:
        bound = network.parts[0].bound
    times = sorted(step.candidate.predicted_us for step in bound.plan.steps)
    monkeypatch.setattr(persistent_gpu, "MAX_STAGE_US", times[-1] - 1e-6)
    slowest = max(bound.steps, key=lambda each: each.step.candidate.predicted_us)
    assert slowest.calls[0] in persistent.persistent_run(bound).calls


def test_the_launches_that_start_on_each_wave_stay_separate(gpu, monkeypatch):
    monkeypatch.setattr(overlap, "early_steps", lambda *given: 2)
    monkeypatch.setattr(persistent, "_launches_are_costly", lambda plan: True)
    with engine.compile(blocks.short_steps(), gpu, batch=4, brief=True) as network:
        bound = network.parts[0].bound
    calls, early = persistent.persistent_run(bound).calls, len(bound.commands.waves[0])
    assert tuple(calls[:early]) == bound.commands.calls[:early] and len(calls) > early > 0


def test_a_gpu_with_work_enough_uses_no_persistent_kernel(gpu):
    batch = 64 * gpu.compute_units
    with engine.compile(blocks.short_steps(), gpu, batch=batch, brief=True) as network:
        assert persistent.persistent_run(network.parts[0].bound) is None


def test_pocl_has_a_thread_for_each_core_that_may_be_used(pocl):
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from engine.devices import select; print(select('pocl').compute_units)"
    )
    assert python("-c", code).stdout.strip() == "1"
