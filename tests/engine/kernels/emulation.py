"""NVIDIA's own instructions on any device."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from engine.kernels import sources
from engine.kernels.persistent import gpu as persistent_gpu
from engine.runtime import executor
from tests.engine.kernels.harness import as_gpu


def emulated(name):
    """While this holds, NAME_emulated.cl stands in for NAME.cl."""
    real, text = sources.kernel_text, Path(__file__).with_name(f"{name}_emulated.cl").read_text()
    return mock.patch.object(sources, "kernel_text", lambda n: text if n == name else real(n))


@contextmanager
def joining_gpu(device):
    """A GPU that joins launches, faster or not. Elsewhere than on NVIDIA, it leaves apart those
    that need a barrier for a part of a work-group."""

    def can_join(launch, *rest, real=persistent_gpu.can_join):
        whole = launch.group == persistent_gpu.WORKER_ITEMS or not launch.local_bytes
        return whole and real(launch, *rest)

    with mock.patch.object(executor.Executor, "_joining_is_faster", lambda self: True):
        if device.capability:
            yield device
            return
        with emulated("signals"), mock.patch.object(persistent_gpu, "can_join", can_join):
            yield replace(as_gpu(device), capability=7, shares_host_memory=False)
