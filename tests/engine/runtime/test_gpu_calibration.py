"""The device has the last word on a GPU's kernels: through a race, and through its builds."""

from dataclasses import replace

import numpy as np
import pytest

import engine
from engine.devices.opencl.driver import OpenCLDriver
from engine.graph.reference import evaluate, relative_error
from engine.planning.findings import GpuCalibration
from engine.runtime import forget_tuning, tune
from engine.runtime.findings import gpu_calibration
from engine.runtime.findings.gpu_calibration_store import store_calibration, stored_calibration
from tests.engine.kernels.emulation import patched
from tests.engine.kernels.harness import Net
from tests.engine.kernels.mobile import posing_as


@pytest.fixture
def mali(device, own_cache):
    """The device under test, which is recognised by its vendor as a real Mali would be."""
    return replace(posing_as(device, "unknown"), architecture="", vendor="ARM Mali-G610")


def small_model():
    net = Net(1, 3, 12, 12)
    return net.model(net.conv(net.conv(net.x, 16, 3), 16))


def assert_correct(network):
    x = np.random.default_rng(0).random((1, 3, 12, 12), np.float32)
    assert relative_error(network.run(x)[0], evaluate(network.model.graph, x)[0]) < 1e-4


def report_of_builds(monkeypatch, change):
    """Alter what the driver says of each kernel. The kernels themselves are built and run."""
    build = OpenCLDriver.build

    def altered(self, programs, *rest):
        return [
            built._replace(kernels={k: change(program.code, v) for k, v in built.kernels.items()})
            for program, built in zip(programs, build(self, programs, *rest), strict=True)
        ]

    monkeypatch.setattr(OpenCLDriver, "build", altered)


def test_the_first_use_races_the_families_and_leaves_out_a_wrong_one(mali, monkeypatch):
    monkeypatch.setattr(gpu_calibration, "MAX_SECONDS", 600)
    monkeypatch.setattr(gpu_calibration, "_TYPICAL_INPUT", (1, 32, 12, 12))
    monkeypatch.setattr(gpu_calibration, "_TYPICAL_LAYERS", ((16, 3, 2),))
    messages = []
    with patched("pieces", "(int)((uint)(t##_offset + (at)) / 4) +", "1 + (at) / 4 / 2 +"):
        engine.compile(small_model(), mali, progress=lambda text, _: messages.append(text)).close()
        calibration = stored_calibration(mali)
        assert calibration.failed == ("image",)
        assert {"direct", "tiled"} <= set(calibration.ms) and calibration.winner in calibration.ms
        assert any("suit this GPU" in text for text in messages)

        monkeypatch.setattr(gpu_calibration, "race_families", None)  # It must not run again.
        with engine.compile(small_model(), mali) as network:
            assert_correct(network)
            assert "image" not in {c.family for step in network.steps for c in step.candidates}
        forget_tuning(mali)
        assert stored_calibration(mali) is None


def test_without_time_the_race_chooses_a_family_that_needs_no_check(mali):
    adreno = replace(mali, vendor="QUALCOMM Adreno(TM) 740")
    assert gpu_calibration.race_families(adreno, seconds=0) == GpuCalibration("direct", {})


def test_a_candidate_that_spills_is_passed_over(mali, monkeypatch):
    store_calibration(mali, GpuCalibration("direct", {}))
    with engine.compile(small_model(), replace(mali, architecture="mali-g610")) as network:
        planned = network.steps[1].candidate
    source = planned.launches[0].source
    report_of_builds(
        monkeypatch,
        lambda code, kernel: kernel._replace(private_bytes=96 if code == source else 32),
    )
    with engine.compile(small_model(), mali) as network:
        assert network.steps[1].candidate.label != planned.label
        assert_correct(network)


def test_a_kernel_is_built_again_for_the_work_groups_that_it_allows(mali, monkeypatch):
    store_calibration(mali, GpuCalibration("direct", {}))
    report_of_builds(
        monkeypatch, lambda code, kernel: kernel._replace(max_group=32, private_bytes=0)
    )
    with engine.compile(small_model(), mali) as network:
        assert {launch.group for step in network.steps for launch in step.launches} == {32}
        assert network.steps[1].candidate.family == "direct"
        assert_correct(network)


def test_tuning_tries_every_family_and_other_work_group_sizes(device, monkeypatch):
    monkeypatch.setattr("engine.runtime.kernel_search.MAX_PREDICTED_SLOWDOWN", 1)
    monkeypatch.setattr("engine.runtime.kernel_search._GROUP_SIZES", (32,))
    net = Net(1, 3, 12, 12)
    with engine.compile(
        net.model(net.conv(net.x, 4, 3)), posing_as(device, "mali-g610")
    ) as network:
        ((_, timings),) = tune(network, 600).timings
    labels = max(timings.times.values(), key=len)
    assert {"direct", "tiled"} <= {label.split()[0] for label in labels}
    assert any(label.endswith("group=32") for label in labels)
