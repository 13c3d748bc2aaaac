"""Check a vendor's instructions on a small convolution, before any network relies on them."""

import logging
from contextlib import closing
from functools import cache

import numpy as np

from engine.devices import CannotWrite, Device, Lost
from engine.errors import DeviceError
from engine.graph import GraphBuilder, ops
from engine.graph.reference import evaluate, relative_error
from engine.graph.types import TensorType
from engine.kernels.launch import BF16_FAMILY
from engine.kernels.target import PORTABLE
from engine.model import Model
from engine.planning.binding import BoundStep
from engine.planning.findings import DeviceFindings
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from engine.progress import Progress, silent
from engine.runtime.execution.executor import Executor
from engine.runtime.findings.dot_instructions import (
    possible_dot_instructions,
    store_bf16_speed,
    store_dot_instructions,
    stored_bf16_speed,
    stored_dot_instructions,
)
from engine.tolerances import TENSOR_CORE_CHECK_LIMIT

log = logging.getLogger(__name__)

_BF16_RACE_ROUNDS = 5
_BF16_RACE_RUNS = 8
_BF16_SPEED_STEP = 0.25
"""The measured speed is rounded to this, so that measuring again seldom changes a plan."""


@cache
def tensor_cores_work(device: Device) -> bool:
    """Say whether the tensor-core family builds here and computes a convolution correctly."""
    random = np.random.default_rng(0)
    builder = GraphBuilder()
    weight = random.standard_normal((24, 3, 3, 3), np.float32)
    x = random.standard_normal((1, 3, 9, 9), np.float32)
    conv = ops.Conv(weight, None, ops.Window((3, 3)))
    graph = builder.build([builder.add("check", conv, builder.input("x", x.shape))])
    step = make_plan(Model("check", graph), device, Options("fp16")).steps[0]
    label = next(c.label for c in step.candidates if c.family == "tensor")
    model = Model("the tensor-core check", graph, pins={step.name: label})
    try:
        plan = make_plan(model, device, Options("fp16"))
        with closing(Executor(model, plan, 0.0, silent)) as executor:
            if (
                relative_error(executor.run([x])[0][0], evaluate(graph, x)[0])
                < TENSOR_CORE_CHECK_LIMIT
            ):
                return True
    except DeviceError as error:
        reraise_unless_kernel_failed(error)
        log.info("%s", error)
    log.warning("%s has no usable tensor cores, so the portable kernels run.", device.name)
    return False


def check_dots(device: Device, progress: Progress) -> None:
    """Find, once for each driver, the fastest instructions for integers that work."""
    if stored_dot_instructions(device) is None and device.has_compiler:
        progress("Checking the device's instructions for integers", None)
        name = next(
            (name for name in possible_dot_instructions(device) if dots_work(device, name)),
            PORTABLE,
        )
        log.info("%s multiplies integers with: %s.", device.name, name)
        store_dot_instructions(device, name)


def dots_work(device: Device, name: str) -> bool:
    """Say whether the sums are exact. An agent tries it, as a compiler may abort the process."""
    random = np.random.default_rng(0)
    builder = GraphBuilder()
    values = random.integers(0, 256, (1, 4, 5, 5), np.uint8)
    weight = random.integers(-128, 128, (24, 4, 3, 3)).astype(np.float32)
    x = builder.input("x", values.shape, TensorType("uint8", (1.0,), (0,)))
    conv = ops.Conv(weight, None, ops.Window((3, 3)), scales=np.ones(24, np.float32))
    graph = builder.build([builder.add("check", conv, x)])
    options = Options(build_options="-DCHECKING")
    findings = DeviceFindings(dot_instructions=name)
    steps = make_plan(Model("check", graph), device, options, findings).steps
    step = next(step for step in steps if step.task.integer)
    label = next(c.label for c in step.candidates if ("tensor" in c.family) == (name == "mma"))
    model = Model("the check of integers", graph, pins={step.name: label})
    try:
        plan = make_plan(model, device, options, findings)
        with closing(Executor(model, plan, 0.0, silent, trusted=False)) as executor:
            return np.array_equal(
                executor.run([values])[0][0], evaluate(graph, values.astype(float))[0]
            )
    except DeviceError as error:
        reraise_unless_kernel_failed(error)
        log.info("%s: %s", name, error)
        return False


def check_bf16(device: Device, progress: Progress = silent) -> None:
    """Find, once for each driver, whether the device multiplies in bfloat16, and how fast."""
    if stored_bf16_speed(device) is None and device.has_compiler:
        progress("Checking the device's instructions for bf16", None)
        speed = bf16_speed(device)
        log.info("%s multiplies in bf16 at %.2f times the speed of fp32.", device.name, speed)
        store_bf16_speed(device, speed)


def bf16_speed(device: Device) -> float:
    """Return a layer's speed in bf16 over that in fp32, or 0 unless its sums in bf16 are exact.

    The speed is measured, because processors differ in how often they can issue the instruction.
    """
    random = np.random.default_rng(0)
    builder = GraphBuilder()
    # A bfloat16 holds these integers exactly, and a float their sums.
    values = random.integers(-127, 128, (1, 512, 16, 24)).astype(np.float32)
    weight = random.integers(-127, 128, (512, 512, 1, 1)).astype(np.float32)
    conv = ops.Conv(weight, None, ops.Window((1, 1)))
    graph = builder.build([builder.add("check", conv, builder.input("x", values.shape))])
    options = Options("bf16", build_options="-DCHECKING")
    findings = DeviceFindings(bf16_speed=2.0)
    steps = make_plan(Model("check", graph), device, options, findings).steps
    index = next(n for n, step in enumerate(steps) if step.nodes)
    in_bf16, in_fp32 = (
        next(c for c in steps[index].candidates if c.family == family)
        for family in (BF16_FAMILY, "vector")
    )
    model = Model("the check of bf16", graph, pins={steps[index].name: in_bf16.label})
    try:
        plan = make_plan(model, device, options, findings)
        with closing(Executor(model, plan, 0.0, silent, trusted=False)) as executor:
            if not np.array_equal(executor.run([values])[0][0], evaluate(graph, values)[0]):
                return 0.0
            rivals = executor.bound.steps[index], executor.prepare(index, in_fp32)
            rounds = [
                [_shortest_ns(executor, rival) for rival in rivals]
                for _ in range(_BF16_RACE_ROUNDS)
            ]
    except DeviceError as error:
        reraise_unless_kernel_failed(error)
        log.info("bf16: %s", error)
        return 0.0
    bf16_ns, fp32_ns = np.min(rounds, axis=0)
    return max(1, round(fp32_ns / bf16_ns / _BF16_SPEED_STEP)) * _BF16_SPEED_STEP


def _shortest_ns(executor: Executor, step: BoundStep) -> int:
    timings = executor.time_steps([step], _BF16_RACE_RUNS)
    return max(1, min(end - start for timing in timings for start, end in timing.events))


def reraise_unless_kernel_failed(error: DeviceError) -> None:
    """Re-raise the error of a full disk or a lost link, since the kernel is not at fault."""
    if isinstance(error, CannotWrite):
        raise error
    if isinstance(error, Lost) and not (error.is_fault or error.status == 1):
        raise error
