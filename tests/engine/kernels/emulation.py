"""NVIDIA's own instructions on any device."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from engine.kernels import sources
from engine.kernels.persistent import gpu as persistent_gpu
from engine.runtime import persistent_trial
from tests.engine.kernels.harness import as_gpu


def replaced(text, old, new):
    """Return a patched source, and fail if the patch no longer matches."""
    assert old in text, f"the source no longer contains {old!r}"
    return text.replace(old, new)


def patched(name, old, new):
    """While this holds, NAME.cl has `new` in place of `old`."""
    real = sources.kernel_text
    text = replaced(real(name), old, new)
    return mock.patch.object(sources, "kernel_text", lambda n: text if n == name else real(n))


def emulated(name):
    """While this holds, NAME_emulated.cl stands in for NAME.cl."""
    real, text = sources.kernel_text, Path(__file__).with_name(f"{name}_emulated.cl").read_text()
    return mock.patch.object(sources, "kernel_text", lambda n: text if n == name else real(n))


@contextmanager
def persistent_gpu_device(device):
    """Yield a GPU that uses persistent kernels, whether or not they are faster.

    Except on NVIDIA, launches that need a barrier for a part of a work-group stay separate.
    """

    def can_be_stage(launch, *rest, real=persistent_gpu.can_be_stage):
        whole = launch.group == persistent_gpu.WORKER_ITEMS or not launch.local_bytes
        return whole and real(launch, *rest)

    with mock.patch.object(persistent_trial, "is_faster", lambda executor: True):
        if device.capability:
            yield device
            return
        with emulated("signals"), mock.patch.object(persistent_gpu, "can_be_stage", can_be_stage):
            yield replace(as_gpu(device), capability=7, shares_host_memory=False)
