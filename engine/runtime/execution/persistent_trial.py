"""Build an executor's persistent kernels, and keep them only if they are correct and faster.

OpenCL does not promise that a persistent kernel works, so each one is checked on the device.
"""

import logging
from functools import partial

import numpy as np

from engine.planning.persistent import persistent_run
from engine.progress import Progress
from engine.runtime.execution.executor import Executor
from engine.timing import time_in_turns
from engine.variables import number_in

log = logging.getLogger(__name__)

_MAX_RACE_RUNS = 20
_RACE_SECONDS = 1.0
# Both forms run the same arithmetic, so only a compiler's different rounding may separate them.
_RELATIVE_TOLERANCE = 1e-4
_ABSOLUTE_TOLERANCE = 1e-6


def try_persistent_kernels(executor: Executor, progress: Progress) -> None:
    """Make the executor run persistent kernels if they are faster. A second call does nothing."""
    target = executor.plan.target
    too_few_cores = target.cpu and target.units < number_in("LAYERSCOPE_PERSISTENT_CORES", 1)
    if executor.has_tried_persistent or too_few_cores:
        return
    if not (run := persistent_run(executor.bound)):
        return
    with executor.doing("building persistent kernels"):
        built = executor.driver.build(list(run.programs.values()), progress)
        executor.has_tried_persistent = True
        if failed := [program for program in built if program.failure]:
            log.warning("The persistent kernel is not used: it did not build. %s", failed[0].log)
            return
        executor.buffers.provide(run.buffers, run.constants)
        for name, size in run.buffers.items():
            executor.driver.write(name, np.zeros(size, np.uint8))
        executor.set_persistent(run)
    callers_inputs = [x.copy() for x in executor.staging.inputs]
    if not (_gives_same_outputs(executor) and is_faster(executor)):
        executor.set_persistent(None)
    executor.staging.take(callers_inputs)
    executor.buffers.take_overflow_flag(executor.plan)


def is_faster(executor: Executor) -> bool:
    """Race both forms on a GPU, where the outcome depends on how fast the host queues launches."""
    if executor.plan.target.cpu:
        return True

    def run(separate: bool, count: int) -> list[float]:
        timings, _ = executor.time(executor.staging.inputs, count, events=False, separate=separate)
        return [timing.ms for timing in timings]

    contenders = [partial(run, False), partial(run, True)]
    times = time_in_turns(contenders, _RACE_SECONDS, rounds=2, max_runs=_MAX_RACE_RUNS)
    persistent_ms, separate_ms = (min(each.run_ms) for each in times)
    log.info(
        "A run takes %.3f ms with persistent kernels, and %.3f without.", persistent_ms, separate_ms
    )
    return persistent_ms < separate_ms


def _gives_same_outputs(executor: Executor) -> bool:
    noise = executor.staging.noise()
    _, actual = executor.time(noise, 1, events=False)
    _, expected = executor.time(noise, 1, events=False, separate=True)
    same = all(
        np.allclose(a, b, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE, equal_nan=True)
        for a, b in zip(actual, expected, strict=True)
    )
    if not same:
        name = executor.device.name
        log.warning("The persistent kernel is not used: on %s it changes the outputs.", name)
    return same
