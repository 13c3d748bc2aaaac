import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

import engine
from engine.devices.opencl.driver import OpenCLDriver
from engine.devices.status import failed
from engine.errors import Cancelled, DeviceError, InputError
from engine.graph.reference import evaluate, evaluate_layers, relative_error
from engine.input_settings import Preprocessing
from engine.planning import binding
from tests.engine.kernels.harness import Net, as_gpu, assert_matches_reference

NET = Net(1, 3, 8, 9)
MODEL = NET.model(NET.unary("relu", NET.batchnorm(NET.conv(NET.x, 16, 3))))
NEGATION = NET.model(NET.unary("neg", NET.x))
X = NET.normal(1, 3, 8, 9)
(Y,) = evaluate(MODEL.graph, X)


@pytest.fixture
def network(device):
    with engine.compile(MODEL, device) as network:
        yield network


def test_any_array_of_the_right_shape_will_do(network):
    network.input[...] = X
    for given in (network.input, np.asfortranarray(X), X.astype(np.float64), X.tolist()):
        (y,) = network.run(given)
        assert relative_error(y, Y) < 1e-4 and y.dtype == np.float32 and y.flags.c_contiguous


def test_outputs_outlive_later_runs_and_the_network(network):
    (y,), pinned = network.run(X), network.input
    network.run(-X)
    network.close()
    gc.collect()
    assert relative_error(y, Y) < 1e-4 and np.array_equal(pinned, -X)
    with pytest.raises(engine.Error, match="closed"):
        network.run(X)


def test_wrong_inputs_are_named(network):
    with pytest.raises(InputError, match="The input is 3x8x9; the model takes 1x3x8x9"):
        network.run(X[0])
    with pytest.raises(InputError, match="complex64"):
        network.run(X.astype(np.complex64))
    with pytest.raises(InputError, match=r"takes 1 array \(x\), not 2"):
        network.run(X, X)


def test_wrong_arguments_are_named(device):
    with pytest.raises(InputError, match=r"what `engine\.load` returns"):
        engine.compile("net.onnx", device)
    with pytest.raises(InputError, match="whole number"):
        engine.compile(MODEL, device, batch=1.5)


def test_a_batch_gives_each_item_its_own_result(device):
    items = np.concatenate([X, -X, 2 * X])
    expected = np.concatenate([evaluate(MODEL.graph, x[None])[0] for x in items])
    with engine.compile(MODEL, device, batch=3) as network:
        assert relative_error(network.run(items)[0], expected) < 1e-4


def test_the_device_normalises_pixels(device):
    mean, std = (0.1, 0.5, 0.7), (0.2, 0.3, 0.4)
    model = replace(MODEL, preprocessing=Preprocessing(mean=mean, std=std))
    pixels = np.random.default_rng(0).integers(0, 256, (1, 8, 9, 3), np.uint8)
    expected = evaluate(MODEL.graph, ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2))
    with engine.compile(model, device, pixels=True) as network:
        assert relative_error(network.run(pixels)[0], expected[0]) < 1e-4


def test_a_view_has_other_settings_and_the_same_kernels(network):
    other = replace(MODEL, preprocessing=Preprocessing(mean=(0.5,)))
    view = network.view(other)
    assert view.model is other and network.model is MODEL and view.parts == network.parts
    assert relative_error(view.run(X)[0], Y) < 1e-4
    view.close()
    with pytest.raises(engine.Error, match="closed"):
        network.run(X)


def test_a_view_cannot_change_what_is_compiled_in(device):
    with engine.compile(MODEL, device, pixels=True) as network:
        assert network.view(replace(MODEL, preprocessing=Preprocessing(resize="crop")))
        with pytest.raises(InputError, match="mean and std are compiled in"):
            network.view(replace(MODEL, preprocessing=Preprocessing(mean=(0.5,))))
        for other in NEGATION, replace(MODEL, pins={"conv2d": "planar"}):
            with pytest.raises(InputError, match="another graph or other pinned kernels"):
                network.view(other)


def test_a_fused_layer_can_be_kept(device):
    expected = dict(evaluate_layers(MODEL.graph, X))
    with engine.compile(MODEL, device, keep=["batchnorm"]) as network:
        assert relative_error(network.run(X)[0], Y) < 1e-4
        assert relative_error(network.kept["batchnorm"], expected["batchnorm"]) < 1e-4


def test_a_work_group_size_is_taken_or_refused_with_the_limit(network):
    last = len(network.steps) - 1
    network.use(last, "elementwise group=8")
    assert network.steps[last].launches[0].local_size == (8,)
    assert relative_error(network.run(X)[0], Y) < 1e-4
    with pytest.raises(InputError, match=f"the limit is {network.parts[0].plan.target.max_group}"):
        network.use(last, "elementwise group=1000000")


@pytest.mark.parametrize("limit", [64, 1])
def test_a_limit_known_only_after_the_build_is_kept(device, monkeypatch, limit):
    def limited(*arguments, build=OpenCLDriver.build):
        return [
            built._replace(
                kernels={name: k._replace(max_group=limit) for name, k in built.kernels.items()}
            )
            for built in build(*arguments)
        ]

    monkeypatch.setattr(OpenCLDriver, "build", limited)
    net = Net(1, 8, 5, 5)
    model = net.model(net.conv(net.conv(net.x, 8, 3, groups=8), 8))
    plan = assert_matches_reference(model, replace(as_gpu(device), max_work_group=128))
    launches = [launch for step in plan.steps for launch in step.launches]
    assert all(launch.any_group or launch.group <= limit for launch in launches)


def test_one_rejected_work_group_spares_the_builds_of_others_like_it(device, monkeypatch):
    asked = []

    def limited(driver, programs, *rest, build=OpenCLDriver.build):
        asked.extend(programs)
        return [
            built._replace(kernels={n: k._replace(max_group=32) for n, k in built.kernels.items()})
            for built in build(driver, programs, *rest)
        ]

    monkeypatch.setattr(OpenCLDriver, "build", limited)
    monkeypatch.setattr("engine.runtime.execution.programs.cores", lambda: 2)
    net = Net(1, 3, 12, 12)
    x = reduce(lambda x, filters: net.conv(x, filters), (8, 12, 16, 20, 24, 28), net.x)
    unknown = replace(as_gpu(device), extensions=(), capability=0)
    plan = assert_matches_reference(net.model(x), unknown)
    assert len(asked) <= len(plan.steps) + 3


def test_a_long_launch_is_cut_into_pieces(device, monkeypatch):
    monkeypatch.setattr(binding, "FLOPS_PER_UNIT", 10_000)
    slow = replace(as_gpu(device), compute_units=1, max_work_group=16)
    with engine.compile(MODEL, slow) as network:
        assert len(network.parts[0].bound.steps[0].calls) > 2
        assert relative_error(network.run(X)[0], Y) < 1e-4


def test_an_untried_driver_is_asked_how_its_last_kernel_ended(device, monkeypatch):
    monkeypatch.setattr("engine.devices.opencl.driver._REPORT_FAULTS", ())
    with engine.compile(MODEL, device) as network:
        assert relative_error(network.run(X)[0], Y) < 1e-4

        def faulted(events):
            raise failed("clWaitForEvents", -14)

        monkeypatch.setattr(network.parts[0].driver._context, "wait_for", faulted)
        with pytest.raises(DeviceError, match="ended a kernel early"):
            network.run(X)


def test_wrong_build_options_are_explained(device):
    with pytest.raises(DeviceError, match="did not build with the options '-Dvec=0'"):
        engine.compile(NEGATION, device, build_options="-Dvec=0")


def test_compiling_can_be_cancelled(device):
    def stop(message, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        engine.compile(MODEL, device, progress=stop)


def test_programs_are_cached_and_a_bad_cache_is_passed_over(device, empty_cache):
    def counts():
        with engine.compile(NEGATION, device) as network:
            assert np.array_equal(network.run(X)[0], -X)
            return network.startup.programs_built, network.startup.programs_cached

    assert [counts(), counts()] == [(1, 0), (0, 1)]
    (stored,) = (empty_cache / "programs").iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert [counts(), counts()] == [(1, 0), (0, 1)]
    stored.unlink()
    stored.parent.rmdir()
    stored.parent.write_text("not a folder")
    assert [counts(), counts()] == [(1, 0), (1, 0)]


def test_programs_share_builds_and_come_back_from_the_cache(device, empty_cache, monkeypatch):
    monkeypatch.setattr("engine.devices.opencl.building.MAX_BUILDERS", 2)
    functions = ("neg", "abs", "floor", "ceil", "sign", "relu", "round", "trunc")
    model = NET.model(*(NET.unary(function, NET.x) for function in functions))
    for counts in (8, 0), (0, 8):
        with engine.compile(model, device, brief=True) as network:
            assert np.array_equal(network.run(X), evaluate(model.graph, X))
            assert (network.startup.programs_built, network.startup.programs_cached) == counts
    files = sorted((empty_cache / "programs").iterdir(), key=lambda file: file.stat().st_size)
    assert sum(file.stat().st_size > 500 for file in files) < 8
    files[-1].write_bytes(b"")
    with engine.compile(model, device, brief=True) as network:
        assert np.array_equal(network.run(X), evaluate(model.graph, X))
        assert 0 < network.startup.programs_built < 8


def test_threads_that_share_a_network_get_their_own_answers(network):
    scales = np.arange(1, 401, dtype=np.float32)
    alone = [network.run(X * scale)[0] for scale in scales]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda scale: network.run(X * scale)[0], scales))
    assert np.array_equal(together, alone)


def test_a_bound_plan_is_a_value_that_runs_on_another_driver(network, device):
    """Pickling what we made ourselves shows that it holds no closure and no OpenCL object."""
    bound = pickle.loads(pickle.dumps(network.parts[0].bound))
    (x,), (y,), commands = bound.plan.inputs, bound.plan.outputs, bound.commands
    sent, received = (np.zeros(size, np.uint8) for _, size in commands.uploads + commands.downloads)
    x.view(sent)[...] = X
    with engine.devices.opened(device, 60, trusted=False) as driver:
        driver.build(bound.programs)
        driver.allocate(bound.buffers)
        driver.store({name: constant.packed() for name, constant in bound.constants.items()})
        driver.bind("all", commands)
        driver.run("all", [sent], [received])
    assert relative_error(y.values(received), Y) < 1e-4
