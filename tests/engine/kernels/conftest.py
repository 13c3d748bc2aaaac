import pytest

from engine.kernels.target import uses_cpu_kernels
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from tests.engine.kernels import harness


@pytest.fixture(params=["own", "gpu"])
def target(request, device):
    """The device with its own kernel families and, if it is a CPU, with the GPU's too."""
    if request.param == "gpu" and not uses_cpu_kernels(device):
        pytest.skip("a GPU's own families are the GPU's")
    return device if request.param == "own" else harness.as_gpu(device)


@pytest.fixture
def others(exhaustive):
    """How many candidates to try beside the planned one."""
    return None if exhaustive else 1


@pytest.fixture(scope="session")
def kernels_run():
    return set()


@pytest.fixture(autouse=True)
def _each_kernel_once(request, monkeypatch, kernels_run):
    """With --each-kernel-once, skip a case that would give the compiler nothing new.

    A kernel counts once for each precision, kind of device, and use of images.
    The elementwise kernel counts once
    for each function, because every driver has its own mathematical library.
    """
    if not request.config.getoption("--each-kernel-once"):
        return

    def skip_unless_new(model, device, options):
        precision = options.get("precision", "fp32")
        kernels = {
            (
                launch.kernel,
                precision,
                device.kind,
                bool(launch.images),
                launch.kernel == "elementwise" and step.kind,
            )
            for step in make_plan(model, device, Options(precision)).steps
            for launch in step.launches
        }
        if kernels <= kernels_run:
            pytest.skip("its kernels have run")
        kernels_run.update(kernels)

    monkeypatch.setattr(harness, "before_compiling", skip_unless_new)
