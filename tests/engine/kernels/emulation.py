"""Vendors' own instructions on devices that lack them."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from engine.kernels import sources
from engine.kernels.persistent import gpu as persistent_gpu
from engine.runtime.execution import persistent_trial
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
def emulated_bf16(wrong=False):
    """While this holds, AVX2's instructions stand in for `vdpbf16ps` on registers of 8 sums.

    The rest of the tile's assembly is the real one. A bfloat16 is the upper half of a float, so
    each half of a word is shifted there. The spare register is PRODUCTS, and the tile's result
    holds the other factor meanwhile. A `wrong` emulation leaves one of the two products out.
    """

    def product(shifts):
        factors = [r'R "\\h"', "SPREAD"]
        left, right = (
            "".join(f'"{shift} $16," {source} "," PRODUCTS ";" ' for shift, source in steps)
            for steps in (zip(shifts, [factor, "PRODUCTS"], strict=False) for factor in factors)
        )
        return (
            f'{left} "vmovaps " PRODUCTS ",(%[out]);" {right} '
            r'"vfmadd231ps (%[out])," PRODUCTS "," R "\\a;" '
        )

    products = product(["vpsrld", "vpslld"]) + ("" if wrong else product(["vpslld"]))
    real = r'"vdpbf16ps " R "\\h," SPREAD "," R "\\a;"'
    with (
        patched("tile_x86", real, products),
        patched("tile_x86", "(features(1).x >> 5 & 1)", "true"),
    ):
        yield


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
