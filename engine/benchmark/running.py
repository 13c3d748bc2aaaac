"""Run the benchmark: measure the peaks, check and time the networks, and compare the families."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from functools import partial

from engine.benchmark import networks
from engine.benchmark.report import Benchmark, Entry
from engine.checking.verification import verify
from engine.devices import Device, Peaks, facts, measure_peaks
from engine.errors import DeviceError, InputError, ModelError
from engine.examples import EXAMPLES
from engine.graph.reference import evaluate
from engine.kernels.architectures import is_nvidia
from engine.kernels.launch import Candidate
from engine.model import Model, Precision
from engine.planning.limits import obstacle
from engine.planning.targets import gpu_title, has_half_arithmetic
from engine.progress import Progress, silent
from engine.runtime.compiling import compile
from engine.runtime.findings.gpu_calibration import calibrate_on_first_use
from engine.runtime.findings.gpu_calibration_store import stored_calibration
from engine.runtime.findings.instruction_checks import reraise_unless_kernel_failed
from engine.runtime.network import Network
from engine.timing import Contender, time_in_turns
from engine.tolerances import compare_step_outputs
from engine.variants import calibrate
from engine.version import VERSION

log = logging.getLogger(__name__)

USUAL_SECONDS = 120
_NETWORK_SECONDS = 1.0
_FAMILY_SECONDS = 0.3
_MAX_RUNS = 200
_PRIVATE_FACTS = "Host", "Number", "Driver library"
"""These facts describe the user's machine and not the device, so no report has them."""


def benchmark(
    device: Device, seconds: float = USUAL_SECONDS, progress: Progress = silent
) -> Benchmark:
    """Verify and time the built-in networks in each precision, and compare the kernel families.

    Nothing starts after `seconds`, and what is left is listed as out of time.
    """
    started = time.perf_counter()
    peaks = measure_peaks(device, progress)
    calibrate_on_first_use(device, progress)
    precisions = _precisions(device)
    models = networks.mobile_net(), networks.residual_net(), networks.transformer()

    # Each job comes with the entry that stands for it if it gives none. The first matter most.
    jobs: list[tuple[Entry, Callable[[Progress], list[Entry]]]] = []
    for precision in precisions:
        for model in models:
            job = partial(_network_entries, model, device, precision)
            jobs.append((Entry(model.name, precision, "failed"), job))
        if precision == "fp32" or precision == precisions[-1]:
            job = partial(_family_entries, device, precision)
            jobs.append((Entry("3x3 and 1x1", precision, "failed"), job))
    for model in models[:2]:
        jobs.append((Entry(model.name, "int8", "failed"), partial(_int8_entries, model, device)))

    entries: list[Entry] = []
    for number, (placeholder, run) in enumerate(jobs):
        if time.perf_counter() - started > seconds:
            entries.append(replace(placeholder, outcome="out of time"))
            continue
        message = f"Benchmarking {placeholder.subject} in {placeholder.precision}"
        try:
            entries += run(partial(_report, progress, message, number / len(jobs)))
        except (DeviceError, ModelError) as error:
            if isinstance(error, DeviceError):
                reraise_unless_kernel_failed(error)
            log.warning("%s failed. %s", message, error)
            entries.append(placeholder)
    return _result(device, peaks, entries, [model.name for model in models])


def _report(progress: Progress, message: str, fraction: float, *ignored: object) -> None:
    progress(message, fraction)


def _precisions(device: Device) -> list[Precision]:
    """Return the precisions that give the device different kernels. The fastest is the last."""
    if is_nvidia(device):
        return ["fp32", "tf32", "fp16"]
    return ["fp32", "fp16", "fp16-fast"] if has_half_arithmetic(device) else ["fp32", "fp16"]


def _network_entries(
    model: Model, device: Device, precision: Precision, progress: Progress
) -> list[Entry]:
    with compile(model, device, precision, progress=progress) as network:
        entry = Entry(model.name, precision, "wrong")
        if not verify(network, progress=progress).passed:
            return [entry]
        contender = partial(network.time, network.parts[0].staging.noise())
        flops = sum(step.flops for step in network.steps)
        return [_timed(entry, contender, flops, _NETWORK_SECONDS)]


def _int8_entries(model: Model, device: Device, progress: Progress) -> list[Entry]:
    calibration = calibrate(model, device, EXAMPLES["shapes"].samples[:1], progress=progress)
    quantised = replace(calibration.apply(model, ()), name=model.name)
    return [
        replace(x, precision="int8") for x in _network_entries(quantised, device, "fp32", progress)
    ]


def _family_entries(device: Device, precision: Precision, progress: Progress) -> list[Entry]:
    model = networks.two_convolutions()
    with compile(model, device, precision, brief=True, progress=progress) as network:
        return list(_each_family(network, progress))


def _each_family(network: Network, progress: Progress) -> Iterator[Entry]:
    """Check and time each family's likeliest kernel on each of the network's convolutions."""
    (executor,) = network.parts
    precision = network.options.precision
    inputs = executor.staging.noise()
    (expected,) = evaluate(network.model.graph, *inputs)

    def time_step(index: int, count: int) -> list[float]:
        timings = executor.time_steps([executor.bound.steps[index]], count)
        return [(timing.events[-1][1] - timing.events[0][0]) / 1e6 for timing in timings]

    for index, step in enumerate(network.steps):
        if not step.flops:
            continue
        likeliest: dict[str, Candidate] = {}
        for candidate in step.candidates:
            if not obstacle(candidate):
                likeliest.setdefault(candidate.family, candidate)
        planned = executor.bound.steps
        for candidate in likeliest.values():
            progress(candidate.label, None)
            entry = Entry(step.name, precision, "wrong", candidate.label)
            try:
                network.use(index, candidate.label)
                (actual,) = network.run_unchecked(*inputs)
            except (DeviceError, InputError) as error:
                log.info("%s: %s", candidate.label, error)
                yield replace(entry, outcome="failed")
                continue
            if compare_step_outputs(actual, expected, precision).passed:
                entry = _timed(entry, partial(time_step, index), step.flops, _FAMILY_SECONDS)
            yield entry
        executor.adopt(planned)


def _timed(entry: Entry, contender: Contender, flops: int, seconds: float) -> Entry:
    (times,) = time_in_turns([contender], seconds, max_runs=_MAX_RUNS)
    if times.median_ms <= 0:  # Some drivers record no times.
        return replace(entry, outcome="correct")
    gflops = flops / times.median_ms / 1e6
    return replace(entry, outcome="correct", ms=times.median_ms, margin=times.margin, gflops=gflops)


def _result(device: Device, peaks: Peaks, entries: list[Entry], names: list[str]) -> Benchmark:
    entries = [
        replace(entry, peak_fraction=entry.gflops and entry.gflops / peaks.gflops)
        for entry in entries
    ]
    of_networks = sorted(
        (entry for entry in entries if entry.subject in names),
        key=lambda entry: names.index(entry.subject),
    )
    rows = {name: value for name, value in facts(device).items() if name not in _PRIVATE_FACTS}
    calibration = stored_calibration(device)
    if title := gpu_title(device):
        rows["Planned as"] = title
    if calibration:
        rows["Calibration's winner"] = calibration.winner
    return Benchmark(
        version=VERSION,
        date=date.today().isoformat(),
        device=rows,
        extensions=device.extensions,
        peaks=peaks,
        calibration_ms=dict(calibration.ms) if calibration else {},
        networks=tuple(of_networks),
        families=tuple(entry for entry in entries if entry.subject not in names),
    )
