import pytest

from engine.kernels.target import takes_vectors
from tests.engine.kernels.harness import as_gpu


@pytest.fixture(params=["own", "gpu"])
def target(request, device):
    """The device with its own kernel families and, if it is a CPU, with the GPU's too."""
    if request.param == "gpu" and not takes_vectors(device):
        pytest.skip("a GPU's own families are the GPU's")
    return device if request.param == "own" else as_gpu(device)


@pytest.fixture
def others(exhaustive):
    """How many candidates to try beside the planned one."""
    return None if exhaustive else 1
