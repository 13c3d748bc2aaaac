"""On a GPU's first use, time the convolution families on a few typical layers.

An architecture's description rests on open compilers and on what other engines do. So it is checked
on the device: each family must give the reference's result, and the fastest is stored.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from engine.devices import Device
from engine.errors import DeviceError
from engine.graph import GraphBuilder, ops
from engine.graph.ops import Array
from engine.graph.reference import evaluate, relative_error
from engine.kernels.architectures import LARGE_TILES, UNKNOWN, architecture_of, is_nvidia
from engine.kernels.launch import Launch
from engine.model import Model
from engine.planning.findings import DeviceFindings, GpuCalibration
from engine.planning.plan import Options
from engine.planning.planner import make_plan
from engine.planning.targets import target_for
from engine.progress import Progress, silent
from engine.runtime.execution.executor import Executor
from engine.runtime.findings.gpu_calibration_store import store_calibration, stored_calibration
from engine.runtime.findings.instruction_checks import reraise_unless_kernel_failed
from engine.timing import time_in_turns
from engine.tolerances import TOLERANCES

log = logging.getLogger(__name__)

MAX_SECONDS = 10
_RACE_SECONDS = 1.0
_RACE_ROUNDS = 3
_MAX_RACE_RUNS = 60
_MIN_GAIN = 0.05
"""A family must be this much faster than the architecture's own, or noise would decide."""
_SIMULATOR = "Oclgrind"
"""This platform calls itself a GPU, and would take minutes for each run."""
_MESSAGE = "Finding the kernels that suit this GPU"

_TYPICAL_INPUT = (1, 32, 56, 56)
_TYPICAL_LAYERS = ((64, 3, 2), (64, 3, 1), (192, 1, 1), (192, 3, 2), (256, 1, 1))
"""Each convolution's filters, size and stride. The fourth is depthwise. They take 0.13 GFLOP."""
_DEPTHWISE_LAYER = 3

_USES_FAMILY: dict[str, Callable[[Launch], bool]] = {
    "direct": lambda launch: launch.kernel == "conv_direct" and not launch.images,
    "image": lambda launch: launch.kernel == "conv_direct" and bool(launch.images),
    "sub-group": lambda launch: launch.kernel == "conv_sub_group",
    "tiled": lambda launch: launch.kernel == "conv_tiled",
    LARGE_TILES: lambda launch: launch.kernel == "conv_tiled",
}


class _OutOfTime(Exception):
    """Ends the preparation of a contender."""


def can_be_calibrated(device: Device) -> bool:
    """Return whether the device is a GPU that is neither NVIDIA's nor given an architecture."""
    is_real_gpu = device.kind == "gpu" and device.platform != _SIMULATOR and device.has_compiler
    return is_real_gpu and not (is_nvidia(device) or device.architecture)


def calibrate_on_first_use(device: Device, progress: Progress = silent) -> None:
    if can_be_calibrated(device) and stored_calibration(device) is None:
        store_calibration(device, race_families(device, MAX_SECONDS, progress))


def race_families(device: Device, seconds: float, progress: Progress = silent) -> GpuCalibration:
    """Check and time as many families as fit in `seconds`, starting with the likeliest."""
    started = time.perf_counter()
    preparing_seconds = seconds - _RACE_SECONDS

    def report(message: str, fraction: float | None) -> None:
        elapsed = time.perf_counter() - started
        progress(_MESSAGE, min(elapsed / seconds, 1))
        if elapsed > preparing_seconds:
            raise _OutOfTime

    model = typical_layers()
    x = np.random.default_rng(0).standard_normal(_TYPICAL_INPUT, np.float32)
    (expected,) = evaluate(model.graph, x)
    executors: dict[str, Executor] = {}
    failed = []
    longest_seconds = 0.0
    with ExitStack() as stack:
        for family in _contenders(device):
            began = time.perf_counter()
            # A build cannot be interrupted, so none starts that is likely to end too late.
            if began - started + longest_seconds > preparing_seconds:
                break
            try:
                executor = stack.enter_context(closing(_prepare(model, device, family, report)))
                _check(executor, family, x, expected)
                executors[family] = executor
            except DeviceError as error:
                reraise_unless_kernel_failed(error)
                log.info("The family '%s' is not used on %s: %s", family, device.name, error)
                failed.append(family)
            except _OutOfTime:
                break
            longest_seconds = max(longest_seconds, time.perf_counter() - began)
        ms = _race(executors, x)
    winner = _winner(device, ms)
    log.info("%s runs the family '%s'. The race: %s", device.name, winner, ms)
    return GpuCalibration(winner, ms, tuple(failed))


def typical_layers() -> Model:
    """Return a few convolutions like those of MobileNets and YOLOs, with seeded weights."""
    random = np.random.default_rng(0)
    builder = GraphBuilder()
    x = builder.input("x", _TYPICAL_INPUT)
    for index, (filters, size, stride) in enumerate(_TYPICAL_LAYERS):
        groups = filters if index == _DEPTHWISE_LAYER else 1
        shape = filters, builder.shapes[x][1] // groups, size, size
        weight = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        padding = size // 2
        window = ops.Window((size, size), (stride, stride), (padding, padding, padding, padding))
        x = builder.add(f"conv{index}", ops.Conv(weight, None, window, groups), x)
        x = builder.add(f"relu{index}", ops.Unary("relu"), x)
    return Model("the calibration's layers", builder.build([x]))


def _contenders(device: Device) -> list[str]:
    architecture = architecture_of(device)
    target = target_for(device, "fp32", DeviceFindings())
    families: list[str] = [architecture.convolution, "direct"]
    if architecture is UNKNOWN:
        families.append(LARGE_TILES)
    families += ["image", "sub-group", "tiled"]
    optional = "image", "sub-group"
    return [each for each in dict.fromkeys(families) if each not in optional or target.offers(each)]


def _prepare(model: Model, device: Device, family: str, progress: Progress) -> Executor:
    findings = DeviceFindings(calibration=GpuCalibration(family, {}))
    return Executor(model, make_plan(model, device, Options(), findings), 0.0, progress)


def _check(executor: Executor, family: str, x: Array, expected: Array) -> None:
    launches = [launch for step in executor.plan.steps for launch in step.launches]
    if not any(map(_USES_FAMILY[family], launches)):
        raise DeviceError("none of its kernels builds and fits.")
    (actual,), _ = executor.run([x])
    error = relative_error(actual, expected)
    if not error < TOLERANCES["fp32"].network:
        log.warning(
            "The kernels '%s' are wrong on %s, and are left out.", family, executor.device.name
        )
        raise DeviceError(f"its relative error is {error:.1e}.")


def _race(executors: dict[str, Executor], x: Array) -> dict[str, float]:
    """Return each family's median milliseconds. They take turns."""

    def run(executor: Executor, count: int) -> list[float]:
        timings, _ = executor.time([x], count, events=False)
        return [timing.ms for timing in timings]

    if not executors:
        return {}
    contenders = [partial(run, executor) for executor in executors.values()]
    times = time_in_turns(contenders, _RACE_SECONDS, rounds=_RACE_ROUNDS, max_runs=_MAX_RACE_RUNS)
    return {family: each.median_ms for family, each in zip(executors, times, strict=True)}


def _winner(device: Device, ms: dict[str, float]) -> str:
    if not ms:
        return target_for(device, "fp32", DeviceFindings()).architecture.convolution
    likeliest = next(iter(ms))
    fastest = min(ms, key=ms.__getitem__)
    return fastest if ms[fastest] < ms[likeliest] * (1 - _MIN_GAIN) else likeliest
