"""Profile a network: time whole runs by the wall clock, and its steps by the device's events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from engine.checking.reference_runtimes import speed
from engine.devices import measure_peaks, stored_peaks
from engine.errors import DeviceError, InputError
from engine.graph.ops import Array
from engine.profiling import provenance
from engine.profiling.clock import read_events
from engine.profiling.events import device_stages, step_run_ms, timed_step, typical_timeline
from engine.profiling.host_work import link_ms, with_host_stages
from engine.profiling.other_load import OtherLoad
from engine.profiling.pipeline import MAX_OBJECTS, time_pipeline
from engine.profiling.profile import Profile
from engine.profiling.roofline import outran_peaks
from engine.profiling.sustained import MAX_SECONDS, run_sustained, throttling_warnings
from engine.profiling.tiled import time_tiled_image
from engine.profiling.timings import Interval, Spread
from engine.progress import Progress, silent
from engine.runtime.execution.records import Trace
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.timing import UNSTEADY_MARGIN, time_in_turns

MAX_RUNS = 100_000
MAX_TRACES = 200
"""No more runs than this are made with profiling on."""
_AUTOMATIC_RUNS_RANGE = (3, 200)
_MAX_ROUNDS = 4
_RUNS_PER_ROUND = 10
"""A profile with few runs has fewer rounds, so that each has about this many runs."""
_CALL_MS = 250
"""Runs are grouped into calls of about this length, between which the user can cancel."""
_UNSTEADY_RATIO = 2.0
_UNSTEADY_MS = 1.0
"""Runs get a warning if their p95 is above the fastest run by both this time and that ratio."""


def profile(
    network: Network,
    given: InputLike = None,
    *,
    runs: int | None = None,
    seconds: float = 4.0,
    sustained: float | None = None,
    baseline: bool = False,
    limits: bool = True,
    objects: int | None = None,
    progress: Progress = silent,
) -> Profile:
    """Measure a network on an image, a tensor file, an array or, by default, seeded noise.

    Without `runs`, it makes as many runs as take about `seconds`, up to 200. `sustained` runs for
    that many seconds, and records how the latency develops. `baseline` also times the model without
    OpenCL. `limits` measures the device's peaks, in a few seconds, unless they are known.

    For a pipeline, it measures each stage, and then all stages with several numbers of objects. Its
    latency is that for `objects`, or else for the objects in the image, or else for one.
    """
    if objects is not None and not (network.model.then and 0 <= objects <= MAX_OBJECTS):
        raise InputError(f"A number of objects needs a second stage, and is 0 to {MAX_OBJECTS:,}.")
    if runs is not None and not 1 <= runs <= MAX_RUNS:
        raise InputError(f"The number of runs must be between 1 and {MAX_RUNS:,}, not {runs:,}.")
    if sustained is not None and (runs or not 0 < sustained <= MAX_SECONDS):
        raise InputError(f"Give a number of runs, or seconds above 0 and up to {MAX_SECONDS:,}.")
    model = network.model
    sample = sample_of(model, given)
    arrays = arrays_for(network, sample)
    network.use_persistent_kernels(progress)
    progress("Warming up", None)
    outputs = network.run_unchecked(*arrays)
    overflow = None if model.timing_only else network.overflow(*arrays)
    (warm_up,) = network.traces(arrays, 1)

    budget_ms = 1000 * seconds
    asked_runs = runs
    if runs is None:  # Half of the time goes to plain runs, and half to runs with profiling on.
        runs = int(np.clip(budget_ms / 2 / warm_up.wall_ms, *_AUTOMATIC_RUNS_RANGE))
    sustained_ms: list[float] = []
    intervals: tuple[Interval, ...] = ()
    if sustained:
        sustained_ms, intervals = run_sustained(network, arrays, sustained, progress)
    load = OtherLoad(network)
    plain_ms, traces = _time_runs(network, arrays, runs, warm_up.wall_ms, progress)
    other_load = load.fraction()
    run_ms = sustained_ms or plain_ms
    latency = Spread.of(run_ms)

    # The warm-up lengthens the stretch over which the clock is checked, but is not counted.
    readings = read_events([warm_up, *traces], network.device.timer_ns)
    readings = replace(readings, starts=readings.starts[1:], lengths=readings.lengths[1:])
    steps = tuple(
        timed_step(step, step_run_ms(traces, readings, i), readings, step.device != network.device)
        for i, step in enumerate(network.steps)
    )
    stages = replace(device_stages(traces, readings), joining=_joining(network, arrays, runs))
    if sample.image is not None:
        stages = with_host_stages(stages, network, sample, latency.median, budget_ms / 4, progress)
    elif network.in_agent:
        stages = replace(stages, link_ms=link_ms(network, arrays, budget_ms / 4))

    baselines: tuple[speed.HostRun, ...] = ()
    if baseline:
        baselines = speed.time_baselines(
            model,
            arrays_for(network, sample, floats=True),
            outputs,
            precision=network.options.precision,
            runs=min(runs, speed.MAX_RUNS),
            progress=progress,
        )
    warnings = [*readings.warnings]
    warnings += throttling_warnings(intervals) or _unsteady_warnings(latency, other_load)
    if overflow:
        warnings.append(overflow)
    measured = Profile(
        **provenance.describe(network),
        latency_ms=latency,
        stages=stages,
        layers=steps,
        timeline=typical_timeline(traces, readings),
        run_ms=tuple(run_ms),
        peaks=stored_peaks(network.device),
        baselines=baselines,
        warnings=tuple(warnings),
        course=intervals,
        other_load=other_load,
        tiled=time_tiled_image(network, sample, latency.median, 2 * budget_ms, progress),
    )
    if limits:
        measured = _with_peaks(measured, network, progress)
    if model.then and network.then:
        second = network.then.network(model.then.model, 1)
        then = profile(
            second, runs=asked_runs, seconds=seconds / 2, limits=False, progress=progress
        )
        pipeline = time_pipeline(network, sample, objects, seconds, asked_runs, progress)
        measured = replace(measured, then=then, pipeline=pipeline)
    return measured


def _time_runs(
    network: Network, arrays: Sequence[Array], runs: int, estimate_ms: float, progress: Progress
) -> tuple[list[float], list[Trace]]:
    """Return the times of exactly `runs` plain runs, and the traces of runs with profiling on.

    The two kinds alternate in rounds, so that a change of load or clock speed affects both.
    """
    rounds = min(_MAX_ROUNDS, math.ceil(runs / _RUNS_PER_ROUND))
    runs_per_call = max(int(_CALL_MS / estimate_ms), 1)
    run_ms: list[float] = []
    traces: list[Trace] = []

    def call_sizes(total: int, fraction_before: float) -> Iterator[int]:
        for done in range(0, total, runs_per_call):
            progress("Timing runs", fraction_before + done / 2 / runs)
            yield min(runs_per_call, total - done)

    for indices in np.array_split(np.arange(runs), rounds):
        fraction = indices[0] / runs
        for call, count in enumerate(call_sizes(len(indices), fraction)):
            # The first run after a change of queue, or after a wait for the link, is not typical.
            is_cold = call == 0 or (network.in_agent and runs_per_call > 1)
            skipped = 1 if is_cold else 0
            run_ms += network.time(arrays, skipped + count)[skipped:]
        trace_count = min(len(indices), MAX_TRACES // rounds)
        for count in call_sizes(trace_count, fraction + len(indices) / 2 / runs):
            traces += network.traces(arrays, count)
    return run_ms, traces


def _joining(network: Network, arrays: Sequence[Array], runs: int) -> tuple[int, int, float] | None:
    """Return the launch counts without and with persistent kernels, and the time saved in ms."""
    executor = network.parts[0]
    if not executor.persistent:
        return None

    def run(separate: bool, count: int) -> list[float]:
        timings, _ = executor.time(arrays, count, events=False, separate=separate)
        return [timing.ms for timing in timings]

    contenders = [partial(run, True), partial(run, False)]
    apart, joined = time_in_turns(contenders, 2 * _CALL_MS / 1000, rounds=2, max_runs=runs)
    saved_ms = apart.median_ms - joined.median_ms
    return len(executor.bound.commands.calls), len(executor.persistent.calls), saved_ms


def _with_peaks(measured: Profile, network: Network, progress: Progress) -> Profile:
    """Measure the device's peaks if they are unknown, or if the profile shows them to be wrong."""
    if not network.device.has_compiler or (measured.peaks and not outran_peaks(measured)):
        return measured
    try:
        return replace(measured, peaks=measure_peaks(network.device, progress))
    except DeviceError as error:
        warning = f"The device's limits could not be measured. {error}"
        return replace(measured, warnings=(*measured.warnings, warning))


def _unsteady_warnings(latency: Spread, other_load: float) -> list[str]:
    if other_load > UNSTEADY_MARGIN:
        return [
            f"Other programs used {other_load:.0%} of the CPU during the runs, so the times may "
            "be too long."
        ]
    if latency.p95 < max(_UNSTEADY_RATIO * latency.min, latency.min + _UNSTEADY_MS):
        return []
    return [
        f"The runs were unsteady: p95 is {latency.p95 / latency.min:.1f} times the fastest. "
        "Something else may be using the device."
    ]
