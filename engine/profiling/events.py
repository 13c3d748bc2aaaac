"""Summarise the device's events from several runs as step times, stage times and a timeline."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array
from engine.planning.plan import Step
from engine.profiling.clock import Readings
from engine.profiling.timings import LaunchFacts, Span, Stages, TimedStep
from engine.runtime.execution.records import Trace


def step_run_ms(traces: Sequence[Trace], readings: Readings, index: int) -> Array:
    """Return a step's time in each run that has valid times for all of its launches."""
    is_own = [event.role == "kernel" and event.step == index for event in traces[0].events]
    return _totals(readings, np.array(is_own, bool))


def timed_step(step: Step, run_ms: Array, readings: Readings, is_second_device: bool) -> TimedStep:
    """Return a step's record, given its time in each run."""
    record = replace(untimed_step(step), device=step.device.label if is_second_device else None)
    if not run_ms.size:
        return record
    p95_ms = float(np.percentile(run_ms, 95))
    return replace(record, ms=readings.typical(run_ms), min_ms=float(run_ms.min()), p95_ms=p95_ms)


def untimed_step(step: Step) -> TimedStep:
    """Return the part of a step's record that is known without running it."""
    return TimedStep(
        name=step.name,
        kind=step.kind,
        source_layers=tuple(step.layers),
        shape=step.shape,
        kernel=step.candidate.label,
        launches=tuple(LaunchFacts(x.kernel, x.global_size, x.local_size) for x in step.launches),
        flops=step.flops,
        device_flops=step.device_flops,
        bytes=step.bytes,
        weight_bytes=step.weight_bytes,
        ms=None,
        min_ms=None,
        p95_ms=None,
        tensor_cores=step.tensor_cores,
        device=None,
        dtype=step.dtype,
        plain_rate=step.plain_rate,
    )


def device_stages(traces: Sequence[Trace], readings: Readings) -> Stages:
    """Return the times of the copies, and of the gaps between and around the commands."""
    roles = np.array([event.role for event in traces[0].events])

    def typical_ms(role: str) -> float | None:
        totals = _totals(readings, roles == role)
        return readings.typical(totals) if totals.size else None

    wall_ms = np.array([trace.wall_ms for trace in traces])
    tail_ms = np.array([trace.host_tail_ms for trace in traces])
    gaps_ms = None
    waiting_ms = None
    # Only a run in which every kernel was timed tells what lies between and around them.
    is_complete = ~np.isnan(readings.lengths[:, roles == "kernel"]).any(axis=1)
    if is_complete.any():
        ends = np.fmax.reduce(readings.starts + readings.lengths, axis=1, initial=0)
        gaps = ends - np.nansum(readings.lengths, axis=1)
        waits = wall_ms - tail_ms - ends
        gaps_ms = max(readings.typical(gaps[is_complete]), 0)
        waiting_ms = max(readings.typical(waits[is_complete]), 0)
    return Stages(
        upload_ms=typical_ms("upload"),
        transfer_ms=typical_ms("transfer"),
        gaps_ms=gaps_ms,
        download_ms=typical_ms("download"),
        tail_ms=float(np.median(tail_ms)),
        waiting_ms=waiting_ms,
        profiled_ms=float(np.median(wall_ms)),
    )


def typical_timeline(traces: Sequence[Trace], readings: Readings) -> tuple[Span, ...]:
    """Return the commands of the run nearest the median, among those with most valid events."""
    wall_ms = np.array([trace.wall_ms for trace in traces])
    invalid_events = np.isnan(readings.lengths).sum(axis=1)
    run = np.lexsort((abs(wall_ms - np.median(wall_ms)), invalid_events))[0]
    starts = readings.starts[run].tolist()
    lengths = readings.lengths[run].tolist()
    spans = [
        Span(event.role, event.name, event.step, start_ms, ms)
        for event, start_ms, ms in zip(traces[run].events, starts, lengths, strict=True)
        if not math.isnan(ms)
    ]
    return tuple(sorted(spans, key=lambda span: span.start_ms))


def _totals(readings: Readings, is_chosen: Array) -> Array:
    """Return the chosen events' total in each run that has valid times for all of them."""
    totals = readings.lengths[:, is_chosen].sum(axis=1)
    return totals[~np.isnan(totals)]
