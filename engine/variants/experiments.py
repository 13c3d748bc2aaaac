"""Try a change: time the changed variant in turns with the present one, and compare answers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.checking.scoring import score_network
from engine.errors import InputError
from engine.graph.reference import relative_error
from engine.profiling.changes import QUANTISE, Change, ScoreChange, Tried
from engine.progress import Progress, silent
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.runtime.prediction.predicting import run_sample
from engine.runtime.tuning import USUAL_SECONDS, tune
from engine.timing import Contender, noise_percent, time_in_turns
from engine.tolerances import OTHER_VARIANT
from engine.variants.changing import apply_change, quantised, tuned
from engine.variants.quantising import Quantisation, quantise
from engine.variants.variant import LoadedVariant, Variant
from engine.vision.agreement import Agreement, compare_answers
from engine.vision.datasets.dataset import Dataset
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.results import Result
from engine.wording import counted

SECONDS = 2.0
"""The time in which the two networks are timed."""
MAX_COMPARED_INPUTS = 32
MAX_SCORED_IMAGES = 100
MIN_RETAINED = 0.8
"""A quantised model that keeps less than this fraction of the confident answers is ruined."""
MIN_LOST = 3
"""Losing fewer answers than this may be chance, whichever fraction they are."""
_MAX_DIFFERENCES_NAMED = 3


@dataclass(frozen=True)
class Experiment:
    """What a change did, and the variant that it made."""

    tried: Tried
    variant: Variant


def try_change(
    loaded: LoadedVariant,
    network: Network,
    change: Change,
    inputs: Sequence[InputLike],
    progress: Progress = silent,
    *,
    dataset: Dataset | None = None,
) -> Experiment:
    """Measure a change to `loaded`, whose compiled network is `network`.

    With a `dataset`, both variants are also scored. Nothing is stored, so a quantised model's file
    is gone afterwards.
    """
    if change.quantise:
        with TemporaryDirectory(prefix="layerscope-") as folder:
            file = Path(folder, "int8.onnx")
            made = quantise(loaded.model, loaded.device, inputs, file, True, progress)
        tried = try_quantised(network, made, progress, dataset)
        in_int8 = quantised(loaded.variant, file).with_stage_of(made.model)
        return Experiment(tried, in_int8.as_read(made.model))

    variant = apply_change(loaded.variant, change)
    if change.tune:
        variant = tuned(variant, tune(network, USUAL_SECONDS, progress))
    changed = loaded.derive(variant, progress)
    with changed.compile(progress, pixels=network.options.pixels) as changed_network:
        tried = _compare(network, changed_network, change, inputs, dataset, progress)
    return Experiment(tried, changed.variant)


def try_quantised(
    network: Network,
    made: Quantisation,
    progress: Progress = silent,
    dataset: Dataset | None = None,
) -> Tried:
    """Measure a quantised model against the float network, on its calibration images."""
    variant = Variant(made.model.name, options=network.options)
    with LoadedVariant(variant, made.model, network.device).compile(progress) as in_int8:
        tried = _compare(network, in_int8, QUANTISE, made.samples, dataset, progress)
        sentences = [_output_distance(network, in_int8, made.samples[0]), *made.sentences()]
    return replace(tried, account=" ".join(sentences).strip())


def image_timer(network: Network) -> Contender:
    """Return a contender for `time_in_turns` that gives the milliseconds for one image."""
    arrays = arrays_for(network, sample_of(network.model, None))
    batch = network.options.batch
    return lambda count: [ms / batch for ms in network.time(arrays, count)]


def _compare(
    before: Network,
    after: Network,
    change: Change,
    inputs: Sequence[InputLike],
    dataset: Dataset | None,
    progress: Progress,
) -> Tried:
    before.use_persistent_kernels(progress)
    timers = [image_timer(before), image_timer(after)]
    before_times, after_times = time_in_turns(
        timers, SECONDS, progress=progress, message="Timing before and after"
    )

    agreements = []
    differing = []
    for expected, actual in _result_pairs(before, after, inputs[:MAX_COMPARED_INPUTS], progress):
        agreement = compare_answers(expected, actual, OTHER_VARIANT, before.model.selection)
        if agreement is None:
            continue
        agreements.append(agreement)
        if agreement.differences:
            named = ", ".join(agreement.differences[:_MAX_DIFFERENCES_NAMED])
            differing.append(f"{expected.source.path.name}: {named}")
    return Tried(
        change=change,
        before_ms=before_times.median_ms,
        after_ms=after_times.median_ms,
        noise=noise_percent(before_times.margin, after_times.margin),
        compared=len(agreements),
        differing=tuple(differing),
        ruined=_why_unusable(agreements) if change.quantise else "",
        score=_score_change(before, after, dataset, progress) if dataset else None,
        first_stage_only=bool(before.model.then),
    )


def _score_change(
    before: Network, after: Network, dataset: Dataset, progress: Progress
) -> ScoreChange:
    images = dataset.sampled(MAX_SCORED_IMAGES)
    old = score_network(before, images, "Scoring the present variant", progress).score
    new = score_network(after, images, "Scoring the changed variant", progress).score
    return ScoreChange(old.dataset, old.images, old.metric, old.value, new.value, new.margin(old))


def _output_distance(exact: Network, rounded: Network, given: InputLike) -> str:
    """Return a sentence on how far the two networks' raw outputs are apart for one input."""
    if exact.graph.tail or exact.model.timing_only:
        return ""
    sample = sample_of(exact.model, given)
    expected = exact.run_unchecked(*arrays_for(exact, sample))
    actual = rounded.run_unchecked(*arrays_for(rounded, sample))
    error = max(map(relative_error, actual, expected))
    return f"On {sample.source.path.name} the outputs differ by {error:.1%} (relative L2)."


def _result_pairs(
    before: Network, after: Network, inputs: Iterable[InputLike], progress: Progress
) -> list[tuple[Result, Result]]:
    """Return both networks' results for each input that can be read."""
    if before.model.timing_only:
        return []
    pairs = []
    for given in inputs:
        progress("Comparing the answers", None)
        with suppress(InputError):
            pairs.append((_result(before, given), _result(after, given)))
    return pairs


def _result(network: Network, given: InputLike) -> Result:
    if isinstance(given, Sample) and given.image is not None:
        # The sample may have been preprocessed for another input size.
        given = image_sample(network.model, given.source, given.image)
    return run_sample(network, sample_of(network.model, given))


def _why_unusable(agreements: Sequence[Agreement]) -> str:
    """Return a sentence that says why the quantised model is unusable, or "" if it is not."""
    retained = sum(each.retained for each in agreements)
    confident = sum(each.confident for each in agreements)
    if retained >= MIN_RETAINED * confident or confident - retained < min(MIN_LOST, confident):
        return ""
    return (
        f"The int8 model is not usable: it keeps only {retained:,} of the float model's "
        f"{counted(confident, 'confident answer')}."
    )
