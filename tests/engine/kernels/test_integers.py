"""The 8-bit kernels against sums of whole numbers."""

from dataclasses import replace
from pathlib import Path

import pytest

from engine.kernels import sources
from engine.kernels.target import PORTABLE
from engine.runtime.findings import instruction_checks, stored
from tests.engine.kernels.harness import as_gpu
from tests.engine.kernels.integers import CASES

EXTENSIONS = {
    "khronos": "cl_khr_integer_dot_product",
    "arm": "cl_arm_integer_dot_product_accumulate_int8",
    "arm_plain": "cl_arm_integer_dot_product_int8",
    "qualcomm": "cl_qcom_dot_product8",
}
WITH_SUMS = "odd", "zero points", "depthwise", "matmul"


@pytest.mark.rotating(8)
@pytest.mark.parametrize("name", CASES)
def test_within_a_step(name, target, others):
    plan = CASES[name]().assert_exact(target, others)
    assert any(step.dtype == "int8" for step in plan.steps)
    assert all(
        step.task.integer for step in plan.steps if "conv" in step.kind or "dense" in step.kind
    )


@pytest.mark.rotating(2)
@pytest.mark.parametrize("name", ["residual", "swish", "interleaved"])
def test_fp16_leaves_the_integers_alone(name, target):
    assert any(
        step.task.integer for step in CASES[name]().assert_exact(target, precision="fp16").steps
    )


@pytest.mark.parametrize("name", WITH_SUMS)
def test_the_portable_path(name, device, monkeypatch):
    monkeypatch.setattr(stored, "stored_dot_instructions", lambda device: PORTABLE)
    assert CASES[name]().assert_exact(device, 1).target.dot_instructions == PORTABLE


@pytest.mark.rotating(1)
@pytest.mark.parametrize("name", [*EXTENSIONS, "amd"])
def test_an_emulated_extension_is_checked_and_used(name, device, monkeypatch, own_cache):
    emulated, real = Path(__file__).with_name("dots_emulated.cl").read_text(), sources.kernel_text
    monkeypatch.setattr(
        sources, "kernel_text", lambda file: emulated * (file == "dots") + real(file)
    )
    gpu = as_gpu(device, "amd-rdna" if name == "amd" else "mali-g610")
    board = replace(gpu, extensions=(EXTENSIONS.get(name, ""),))
    for case in "odd", "zero points":
        assert CASES[case]().assert_exact(board).target.dot_instructions == name


def test_an_extension_that_does_not_work_is_passed_over(device, monkeypatch, own_cache):
    real = sources.kernel_text
    wrong = "#define cl_qcom_dot_product8 1\n#define qcom_dot8_acc(a, b, sum) (sum + 1)\n"
    monkeypatch.setattr(sources, "kernel_text", lambda file: wrong * (file == "dots") + real(file))
    board = replace(as_gpu(device), extensions=(EXTENSIONS["qualcomm"],))
    assert not instruction_checks.dots_work(board, "qualcomm")
    assert CASES["odd"]().assert_exact(board).target.dot_instructions == PORTABLE
