"""Measure a change: its gain, and its effect on the answers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph.ops import Array, Size
from engine.graph.reference import relative_error
from engine.model import Model
from engine.profiling.changes import QUANTISE, Change, Tried
from engine.progress import Progress, silent
from engine.runtime.compiling import compile
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.runtime.predicting import run_sample
from engine.runtime.tuning import USUAL_SECONDS, TuningResult, tune
from engine.timing import noise_percent, relative_margin
from engine.tolerances import OTHER_VARIANT
from engine.variants.quantising import Quantisation, quantise
from engine.vision.agreement import Agreement, compare_answers
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.results import Result
from engine.wording import counted

SECONDS = 2.0
ROUNDS = 4
MOST_INPUTS = 32
LEAST_RETAINED = 0.8
"""A quantised model that keeps less than this fraction of the confident answers is ruined."""
FEWEST_LOST = 3
"""Losing fewer answers than this may be chance, whichever fraction they are."""


def try_change(
    network: Network,
    change: Change,
    inputs: Sequence[InputLike],
    at_size: Callable[[Size], Model],
    progress: Progress = silent,
    file: Path | None = None,
) -> Tried:
    """Time the network and its changed twin in turns. `at_size` reads the model again.

    Nothing lasts except a quantised model's `file`, if one is named.
    """
    model = network.model
    if change.quantise:
        with TemporaryDirectory(prefix="layerscope-") as folder:
            made = quantise(
                model, network.device, inputs, file or Path(folder, "int8.onnx"), True, progress
            )
        return try_quantised(network, made, progress)
    if change.tune:
        return try_tuning(network, change, inputs, progress)[0]
    changed = at_size(change.input_size) if change.input_size else model
    return _against(network, changed, change, inputs, progress)


def try_tuning(
    network: Network, change: Change, inputs: Sequence[InputLike], progress: Progress = silent
) -> tuple[Tried, TuningResult]:
    """Tune the network, and measure a twin that has the chosen kernels. Nothing is stored."""
    tuning = tune(network, USUAL_SECONDS, progress)
    tuned = replace(network.model, pins=tuning.pins)
    return _against(network, tuned, change, inputs, progress), tuning


def try_quantised(network: Network, made: Quantisation, progress: Progress = silent) -> Tried:
    tried = _against(network, made.model, QUANTISE, made.samples, progress)
    return replace(tried, account=" ".join([tried.account, *made.sentences()]).strip())


def _against(
    network: Network,
    changed: Model,
    change: Change,
    inputs: Sequence[InputLike],
    progress: Progress,
) -> Tried:
    model = network.model
    if _code(changed) != _code(model):
        raise ModelError(f"The kernels of {model.name} have changed on disk. Open it again.")
    options = asdict(network.options)
    options["fuse"] |= change.fuse
    options |= {key: value for key in ("precision", "batch") if (value := getattr(change, key))}
    device, options["host"] = change.device or network.device, network.device.host
    changed = replace(changed, selection=model.selection)
    with compile(changed, device, **options, progress=progress) as twin:
        for each in network, twin:
            each.use_persistent_kernels(progress)
        before, after = _in_turns((network, twin), progress)
        pairs = _answers(network, twin, inputs[:MOST_INPUTS], progress)
        account = _distance(network, twin, inputs[0]) if change.quantise else ""
    compared = (
        (a.source.path.name, compare_answers(a, b, OTHER_VARIANT, model.selection))
        for a, b in pairs
    )
    found = [(name, how) for name, how in compared if how is not None]
    ruined = _ruin([how for _, how in found]) if change.quantise else ""
    differing = tuple(
        f"{name}: {', '.join(how.differences[:3])}" for name, how in found if how.differences
    )
    medians = float(np.median(before)), float(np.median(after))
    noise = noise_percent(relative_margin(before), relative_margin(after))
    return Tried(change, *medians, noise, len(found), differing, account, ruined)


def _distance(a: Network, b: Network, given: InputLike) -> str:
    if a.graph.tail or a.model.timing_only:
        return ""
    sample = sample_of(a.model, given)
    exact, rough = (each.run_unchecked(*arrays_for(each, sample)) for each in (a, b))
    error = max(map(relative_error, rough, exact))
    return f"On {sample.source.path.name} the outputs differ by {error:.1%} (relative L2)."


def _code(model: Model) -> list[bytes]:
    return [op.code for op in model.graph.custom.values()]


def _in_turns(networks: Sequence[Network], progress: Progress) -> list[list[float]]:
    """Each one's milliseconds for an image."""
    arrays = [arrays_for(each, sample_of(each.model, None)) for each in networks]
    times: list[list[float]] = [[] for _ in networks]
    for turn in range(ROUNDS * len(networks)):
        progress("Timing before and after", turn / ROUNDS / len(networks))
        n = turn % len(networks)
        _time(networks[n], arrays[n], times[n], SECONDS / ROUNDS / len(networks))
    return times


def _time(network: Network, arrays: Sequence[Array], times: list[float], seconds: float) -> None:
    network.run_unchecked(*arrays)
    end, now = perf_counter() + seconds, 0.0
    while now < end:
        count = max(int(100 * seconds / times[-1] / network.options.batch), 1) if times else 1
        times += [ms / network.options.batch for ms in network.time(arrays, count)]
        now = perf_counter()


def _answers(
    a: Network, b: Network, inputs: Iterable[InputLike], progress: Progress
) -> list[tuple[Result, Result]]:
    """Return both networks' results for each input that can be read."""

    def answer(network: Network, given: InputLike) -> Result:
        if isinstance(given, Sample) and given.image is not None:
            given = image_sample(network.model, given.source, given.image)
        return run_sample(network, sample_of(network.model, given))

    pairs = []
    for given in () if a.model.timing_only else inputs:
        progress("Comparing the answers", None)
        with suppress(InputError):
            pairs.append((answer(a, given), answer(b, given)))
    return pairs


def _ruin(agreements: Sequence[Agreement]) -> str:
    """Return a sentence that says why the quantised model is unusable, or "" if it is not."""
    counts = [(each.retained, each.confident) for each in agreements]
    kept, total = sum(count[0] for count in counts), sum(count[1] for count in counts)
    if kept >= LEAST_RETAINED * total or total - kept < min(FEWEST_LOST, total):
        return ""
    return (
        f"The int8 model is not usable: it keeps only {kept:,} of the float model's "
        f"{counted(total, 'confident answer')}."
    )
