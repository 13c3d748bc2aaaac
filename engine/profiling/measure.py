"""Time a network: whole runs by the wall clock, and steps by the device's events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from engine.checking.reference_runtimes.timing import HostRun, time_baselines
from engine.devices import measure_peaks, stored_peaks
from engine.errors import DeviceError, InputError
from engine.graph.ops import Array
from engine.profiling import provenance
from engine.profiling.clock import Readings, read_events
from engine.profiling.other_load import OtherLoad
from engine.profiling.records import LaunchFacts, Profile, Span, Spread, Stages, TimedStep
from engine.profiling.roofline import outran_peaks
from engine.profiling.sustained import MOST_SECONDS, sustain, throttling
from engine.progress import Progress, silent
from engine.runtime.inputs import Given, arrays_for, sample_of
from engine.runtime.network import Network
from engine.runtime.records import Trace
from engine.timing import UNSTEADY_MARGIN
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.results import interpret

MAX_RUNS = 100_000
MAX_TRACES = 200
AUTOMATIC_RUNS = (3, 200)
ROUNDS = 4
"""Plain and profiled runs take turns, so that a change of load or clock speed touches both."""
CALL_MS = 250
"""Of runs between two looks at whether to go on."""
HOST_REPEATS = 5
NOISY, NOISE_MS = 2.0, 1.0
"""How far p95 must lie above the fastest run for a warning, as a ratio and in time."""


def profile(
    network: Network,
    given: Given = None,
    *,
    runs: int | None = None,
    seconds: float = 4.0,
    sustained: float | None = None,
    baseline: bool = False,
    limits: bool = True,
    progress: Progress = silent,
) -> Profile:
    """Measure a network on a picture, a tensor file, an array or, by default, seeded noise.

    Without `runs`, it makes as many as take about `seconds`, up to 200. `sustained` runs for
    that many seconds, and records their course. `baseline` also times the model without OpenCL.
    `limits` measures the device's peaks, in a few seconds, unless they are known.
    """
    if runs is not None and not 1 <= runs <= MAX_RUNS:
        raise InputError(f"The number of runs must be between 1 and {MAX_RUNS:,}, not {runs:,}.")
    if sustained is not None and (runs or not 0 < sustained <= MOST_SECONDS):
        raise InputError(f"Give a number of runs, or seconds above 0 and up to {MOST_SECONDS:,}.")
    sample = sample_of(network.model, given)
    arrays = arrays_for(network, sample)
    network.join(progress)
    progress("Warming up", None)
    outputs = network.run_unchecked(*arrays)
    overflow = None if network.model.timing_only else network.overflow(*arrays)
    (warm_up,) = network.traces(arrays, 1)
    if runs is None:
        runs = int(np.clip(seconds * 500 / warm_up.wall_ms, *AUTOMATIC_RUNS))
    lasting, course = sustain(network, arrays, sustained, progress) if sustained else ([], ())
    load = OtherLoad(network)
    run_ms, traced = _time_runs(network, arrays, runs, warm_up.wall_ms, progress)
    other_load = load.fraction()
    run_ms = lasting or run_ms

    readings = read_events([warm_up, *traced], network.device.timer_ns)
    readings = replace(readings, starts=readings.starts[1:], lengths=readings.lengths[1:])
    latency, stages = Spread.of(run_ms), _stages(traced, readings)
    if (first := network.parts[0]).joined:
        count = min(runs, max(int(CALL_MS / latency.median), 3))
        apart, joined = (
            np.median([t.ms for t in first.time(arrays, count, False, each)[0]])
            for each in (True, False)
        )
        launches = len(first.bound.commands.calls), len(first.joined.calls)
        stages = replace(stages, joining=(*launches, float(apart - joined)))
    if network.in_agent:
        stages = replace(stages, link_ms=_link_ms(network, arrays, 250 * seconds))
    if sample.image is not None:
        stages = _with_host_stages(stages, network, sample, 500 * seconds, progress)
    warnings = readings.warnings + (throttling(course) or _unsteady(latency, other_load))
    warnings += (overflow,) if overflow else ()
    measured = Profile(
        **provenance.describe(network),
        latency_ms=latency,
        stages=stages,
        layers=_steps(network, traced, readings),
        timeline=_timeline(traced, readings),
        run_ms=tuple(run_ms),
        peaks=stored_peaks(network.device),
        baselines=_baselines(network, sample, outputs, runs, progress) if baseline else (),
        warnings=warnings,
        course=course,
        other_load=other_load,
    )
    if limits and network.device.has_compiler and (not measured.peaks or outran_peaks(measured)):
        try:
            return replace(measured, peaks=measure_peaks(network.device, progress))
        except DeviceError as error:
            warnings += (f"The device's limits could not be measured. {error}",)
    return replace(measured, warnings=warnings)


def _now_ms() -> float:
    return perf_counter() * 1000


def _time_runs(
    network: Network, arrays: Sequence[Array], runs: int, about_ms: float, progress: Progress
) -> tuple[list[float], list[Trace]]:
    run_ms: list[float] = []
    traced: list[Trace] = []
    rounds, together = min(ROUNDS, math.ceil(runs / 10)), max(int(CALL_MS / about_ms), 1)

    def counts(total: int, start: float) -> Iterator[int]:
        for done in range(0, total, together):
            progress("Timing runs", start + done / 2 / runs)
            yield min(together, total - done)

    for turn in np.array_split(np.arange(runs), rounds):
        for number, count in enumerate(counts(len(turn), turn[0] / runs)):
            # The first run after a change of queue, or a wait for the link, is not a typical one.
            extra = int(number == 0 or (network.in_agent and together > 1))
            run_ms += network.time(arrays, extra + count)[extra:]
        for count in counts(min(len(turn), MAX_TRACES // rounds), (turn[0] + len(turn) / 2) / runs):
            traced += network.traces(arrays, count)
    return run_ms, traced


def _link_ms(network: Network, arrays: Sequence[Array], most_ms: float) -> float:
    times: list[float] = []
    while len(times) < HOST_REPEATS and sum(times) < most_ms:
        before = network.link_ms
        network.run_unchecked(*arrays)
        times.append(network.link_ms - before)
    return float(np.median(times))


def _sums(readings: Readings, chosen: Sequence[bool]) -> Array:
    """The chosen events' total in each run that timed them all."""
    sums = readings.lengths[:, np.array(chosen, bool)].sum(axis=1)
    return sums[~np.isnan(sums)]


def _steps(network: Network, traced: Sequence[Trace], readings: Readings) -> tuple[TimedStep, ...]:
    owners = np.array([e.step if e.role == "kernel" else -1 for e in traced[0].events])
    steps = []
    for index, step in enumerate(network.steps):
        ms = min_ms = p95_ms = None
        if (sums := _sums(readings, owners == index)).size:
            ms, (min_ms, p95_ms) = readings.typical(sums), np.percentile(sums, (0, 95)).tolist()
        launches = tuple(LaunchFacts(a.kernel, a.global_size, a.local_size) for a in step.launches)
        steps.append(
            TimedStep(
                step.name, step.kind, tuple(step.layers), step.shape, step.candidate.label,
                launches, step.flops, step.device_flops, step.bytes, step.weight_bytes,
                ms, min_ms, p95_ms, step.tensor_cores,
                None if step.device == network.device else step.device.label, step.dtype,
                step.plain_rate,
            )
        )  # fmt: skip
    return tuple(steps)


def _stages(traced: Sequence[Trace], readings: Readings) -> Stages:
    roles = np.array([event.role for event in traced[0].events])
    sums = (_sums(readings, roles == role) for role in ("upload", "transfer", "download"))
    upload, transfer, download = (readings.typical(each) if each.size else None for each in sums)
    walls, tails = np.array([(run.wall_ms, run.host_tail_ms) for run in traced]).T
    gaps_ms = waiting_ms = None
    # Only a run in which every kernel was timed tells what lies between and around them.
    if (whole := ~np.isnan(readings.lengths[:, roles == "kernel"]).any(axis=1)).any():
        ends = np.fmax.reduce(readings.starts + readings.lengths, axis=1, initial=0)
        gaps, waits = ends - np.nansum(readings.lengths, axis=1), walls - tails - ends
        gaps_ms, waiting_ms = (max(readings.typical(each[whole]), 0) for each in (gaps, waits))
    tail_ms, wall_ms = np.median([tails, walls], axis=1).tolist()
    return Stages(upload, transfer, gaps_ms, download, tail_ms, waiting_ms, wall_ms)


def _timeline(traced: Sequence[Trace], readings: Readings) -> tuple[Span, ...]:
    """Of the run nearest the median, among those with the fewest bad events."""
    walls = np.array([run.wall_ms for run in traced])
    typical = np.lexsort((abs(walls - np.median(walls)), np.isnan(readings.lengths).sum(axis=1)))[0]
    times = zip(readings.starts[typical].tolist(), readings.lengths[typical].tolist(), strict=True)
    spans = (
        Span(event.role, event.name, event.step, start_ms, ms)
        for event, (start_ms, ms) in zip(traced[typical].events, times, strict=True)
        if not math.isnan(ms)
    )
    return tuple(sorted(spans, key=lambda span: span.start_ms))


def _with_host_stages(
    stages: Stages, network: Network, sample: Sample, most_ms: float, progress: Progress
) -> Stages:
    """Time a whole batch of the picture, from its file to its predictions."""
    model, selection, times = network.model, network.model.selection, list[tuple[float, ...]]()
    batch, is_file = network.graph.input_shape[0], sample.source.kind == "picture"
    assert sample.image is not None
    while len(times) < HOST_REPEATS and (len(times) < 2 or np.sum(times, 0)[3] < most_ms):
        progress("Timing the host's work", None)
        start = _now_ms()
        samples = [
            sample_of(model, sample.source) if is_file  # A lone frame would need a seek.
            else image_sample(model, sample.source, sample.image)
            for _ in range(batch)
        ]  # fmt: skip
        items = [each.arrays(model, network.options.pixels, 1) for each in samples]
        inputs = items[0] if batch == 1 else list(map(np.concatenate, zip(*items, strict=True)))
        prepared = _now_ms()
        outputs = network.run_unchecked(*inputs)
        ran = _now_ms()
        for item, each in enumerate(samples):
            own = [y[item : item + 1] if batch > 1 else y for y in outputs]
            result = interpret(model, each, own, selection.threshold)
            result.findings(selection)
        decode_ms, end = sum(each.decode_ms for each in samples), _now_ms()
        times.append((decode_ms, prepared - start - decode_ms, end - ran, end - start))
    decode, preprocess, head, whole = np.median(times, axis=0).tolist()
    return replace(
        stages,
        decode_ms=decode if is_file else None,
        preprocess_ms=preprocess,
        head_ms=head if result.prediction else None,
        end_to_end_ms=whole,
    )


def _baselines(
    network: Network, sample: Sample, outputs: Sequence[Array], runs: int, progress: Progress
) -> tuple[HostRun, ...]:
    arrays = arrays_for(network, sample, floats=True)
    return time_baselines(network.model, arrays, outputs, runs=min(runs, 20), progress=progress)


def _unsteady(latency: Spread, other_load: float) -> tuple[str, ...]:
    if other_load > UNSTEADY_MARGIN:
        return (
            f"Other programs used {other_load:.0%} of the CPU during the runs, so the times may "
            "be too long.",
        )
    if latency.p95 < max(NOISY * latency.min, latency.min + NOISE_MS):
        return ()
    return (
        f"The runs were unsteady: p95 is {latency.p95 / latency.min:.1f} times the fastest. "
        "Something else may be using the device.",
    )
