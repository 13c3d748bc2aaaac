"""Run a pipeline's next stage on the crop of each detection, in batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from engine.errors import InputError
from engine.graph.ops import Array
from engine.model import Model
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.runtime.stage_networks import StageNetworks
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.inputs.sources import Source
from engine.vision.parts import Finding
from engine.vision.results import Result
from engine.vision.stages.crops import (
    CropTransform,
    Region,
    cropped_classes,
    cut_out,
    findings_to_crop,
    region_of,
)
from engine.vision.stages.part import CropResult, NextStage, stage_selection
from engine.wording import counted

_CROPS_AT_ONCE = 64
"""No more crops than this are held at a time, however many objects an image has."""
_WIDTH_FACTORS = (1, 2, 4, 8)
"""A long line of text gets an input that is this many times as wide as the recogniser's usual."""
_MAX_SQUEEZE = 1.1
"""A line is squeezed by up to this factor before it gets a wider input."""


def run_next_stage(
    network: Network, results: Iterable[Result], progress: Progress = silent
) -> Iterator[Result]:
    """Yield each result with the next stage's results for the detections that the model selects."""
    for result in results:
        yield with_next_stage(network, result, result.findings(network.model.selection), progress)


def with_next_stage(
    network: Network, result: Result, findings: Sequence[Finding], progress: Progress = silent
) -> Result:
    """Run the next stage on those of these detections for which the result has no answer yet.

    A crop that fails gets an error.
    """
    model = network.model
    if not (network.then and result.prediction):
        return result
    image = result.sample.image if result.sample else None
    if image is None:
        warning = f"{network.then.stage.model.name} did not run: a tensor cannot be cropped."
        return replace(result, warning=" ".join(filter(None, (result.warning, warning))))

    start_ms = network.clock_ms()
    earlier = result.prediction.part(NextStage)
    known = earlier.crops if earlier else {}
    to_crop = findings_to_crop(findings, model)
    wanted = [finding for finding in to_crop if finding.candidate not in known]
    crops: list[CropResult] = []
    for first in range(0, len(wanted), _CROPS_AT_ONCE):
        if first:
            progress("Running the crops", first / len(wanted))
        some = wanted[first : first + _CROPS_AT_ONCE]
        crops += _run_crops(network.then, model, result, image, some)
    network_ms = sum(crop.result.network_ms for crop in crops)

    added = dict(zip((finding.candidate for finding in wanted), crops, strict=True))
    part = NextStage({**known, **added}, cropped_classes(model))
    return replace(
        result,
        prediction=result.prediction.with_part(part),
        warning=" ".join(filter(None, (result.warning, _failures(crops)))) or None,
        network_ms=result.network_ms + network_ms,
        head_ms=result.head_ms + max(network.clock_ms() - start_ms - network_ms, 0),
    )


def prepared_sample(model: Model, source: Source, image: Array) -> Sample:
    """Return an image's sample, resized here unless its filter is one that a device runs faster.

    It is never marked as live, since a frame's crops exist all at once and can share a batch.
    """
    sample = image_sample(model, source, image)
    if sample.fitted and not sample.fitted.has_slow_filter:
        sample.fitted.resize()
    return replace(sample, is_live=False) if sample.is_live else sample


def _run_crops(
    networks: StageNetworks[Network],
    model: Model,
    result: Result,
    image: Array,
    findings: Sequence[Finding],
) -> list[CropResult]:
    """Return the result for each finding's crop, in their order."""
    assert result.prediction
    source = result.source
    crops: dict[int, CropResult] = {}
    regions: dict[Model, dict[int, Region]] = defaultdict(dict)
    for position, finding in enumerate(findings):
        try:
            region = region_of(result.prediction, finding, model.cropping)
        except InputError as error:
            crops[position] = CropResult(Result(source, error=str(error)))
        else:
            regions[_model_for(networks, region)][position] = region

    for second, by_position in regions.items():
        selection = stage_selection(model, second)
        prepared = (_prepared(second, source, image, region) for region in by_position.values())
        samples, transforms = zip(*prepared, strict=True)
        waiting = iter(samples)
        results: list[Result] = []
        for network, count in networks.runs(second, len(samples)):
            ran = run_batches(network, islice(waiting, count), selection.floor)
            results += run_next_stage(network, ran) if network.then else ran
        for position, each, transform in zip(by_position, results, transforms, strict=True):
            light = replace(each, sample=None, outputs={}, selection=selection)
            crops[position] = CropResult(light, transform)
    return [crops[position] for position in range(len(findings))]


def _prepared(
    model: Model, source: Source, image: Array, region: Region
) -> tuple[Sample, CropTransform | None]:
    try:
        pixels, transform = cut_out(image, region, model)
        return prepared_sample(model, source, pixels), transform
    except InputError as error:
        return Sample(source, error=str(error)), None


def _model_for(networks: StageNetworks[Network], region: Region) -> Model:
    """Return the stage's model, with an input that is wide enough if the region is a long line."""
    model = networks.stage.model
    if not (networks.stage.widen and model.image_shape):
        return model
    width, height, _ = model.image_shape
    needed = region.width / max(region.height, 1) * height / width / _MAX_SQUEEZE
    return networks.widened(next((n for n in _WIDTH_FACTORS if n >= needed), _WIDTH_FACTORS[-1]))


def _failures(crops: Sequence[CropResult]) -> str:
    errors = [crop.result.error for crop in crops if crop.result.error]
    if not errors:
        return ""
    return f"{len(errors):,} of {counted(len(crops), 'crop')} failed. {errors[0]}"
