"""Time a whole pipeline, and how its latency grows with the number of objects in an image."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import Self

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Model, Selection
from engine.progress import Progress
from engine.quantities import Amount, Count, Positive
from engine.runtime.network import Network
from engine.runtime.prediction.predicting import run_samples
from engine.runtime.prediction.stages import prepared_sample, with_next_stage
from engine.timing import relative_margin, time_in_turns
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.parts import Finding, Keypoints, OrientedBoxes
from engine.vision.predictions import Prediction
from engine.vision.results import Result
from engine.vision.stages.crops import findings_to_crop

MAX_OBJECTS = 1000
_COUNTS = (0, 1, 2, 5, 10, 20)
_USUAL_MAX_RUNS = 100
_NOISE_SIZE = 640, 480
_MADE_UP_HEIGHT = 0.25
"""The height of a synthetic detection, as a fraction of the image's height."""
_MADE_UP_TILT = 0.2
"""Its rotation in radians. An aligned crop costs more than an upright one, and should be timed."""


@dataclass(frozen=True)
class Load:
    """The median times for one image with a number of objects."""

    objects: Count
    total_ms: Positive
    """The time from the decoded image to the last stage's results."""
    first_ms: Amount
    """The time in the first network."""
    then_ms: Amount
    """The time in the later networks."""
    margin: Amount = 0.0
    """The fraction by which `total_ms` could differ in another measurement."""

    @property
    def host_ms(self) -> float:
        """The time around the networks: resizing, cropping and decoding their outputs."""
        return max(self.total_ms - self.first_ms - self.then_ms, 0)


@dataclass(frozen=True)
class PipelineTimes:
    """A pipeline's latency for several numbers of objects."""

    loads: tuple[Load, ...]
    objects: Count
    """The number of objects for which the pipeline's latency is stated."""
    is_found: bool
    """Whether that is the number which the first stage finds in the input."""
    has_real_crops: bool
    """Whether the crops are the input's own detections, repeated as needed, and not synthetic."""

    def __post_init__(self) -> None:
        if self.objects not in (load.objects for load in self.loads):
            raise ValueError("its pipeline lacks the time for its own number of objects")

    @property
    def stated(self) -> Load:
        return next(load for load in self.loads if load.objects == self.objects)

    @property
    def ms_per_object(self) -> float | None:
        """The slope of the least-squares line through the times, if there are several."""
        if len({load.objects for load in self.loads}) < 2:
            return None
        counts, times = zip(*((load.objects, load.total_ms) for load in self.loads), strict=True)
        return max(float(np.polyfit(counts, times, 1)[0]), 0)


def time_pipeline(
    network: Network,
    sample: Sample,
    objects: int | None,
    seconds: float,
    max_runs: int | None,
    progress: Progress,
) -> PipelineTimes:
    """Time the pipeline on the sample's image, or on noise, with several numbers of objects.

    The latency is stated for `objects`, or else for those in the image, or else for one. Larger
    numbers are left out if one run of them would take more than `seconds`.
    """
    scene = _Scene.of(network, sample)
    is_found = objects is None and sample.image is not None and not network.model.timing_only
    if is_found:
        objects = min(len(scene.findings), MAX_OBJECTS) if scene.is_real else 0
    elif objects is None:
        objects = 1
    assert objects is not None
    progress("Timing the pipeline", None)
    scene.run(1)
    _, first_ms, crop_ms = scene.run(1)
    affordable = (n for n in _COUNTS if n <= 1 or first_ms + n * crop_ms <= 1000 * seconds)
    counts = sorted({objects, *affordable})
    runs: dict[int, list[tuple[float, float, float]]] = {count: [] for count in counts}

    def contender(count: int, repeats: int) -> list[float]:
        runs[count] += [scene.run(count) for _ in range(repeats)]
        return [total_ms for total_ms, _, _ in runs[count][-repeats:]]

    contenders = [partial(contender, count) for count in counts]
    times = time_in_turns(
        contenders,
        seconds,
        max_runs=max_runs or _USUAL_MAX_RUNS,
        progress=progress,
        message="Timing the pipeline",
    )
    loads = []
    for count, timed in zip(counts, times, strict=True):
        counted = [run for run in runs[count] if run[0] in timed.run_ms]  # This skips warm-ups.
        total_ms, first_ms, then_ms = map(median, zip(*counted, strict=True))
        loads.append(Load(count, total_ms, first_ms, then_ms, relative_margin(timed.run_ms)))
    return PipelineTimes(tuple(loads), objects, is_found, scene.is_real)


@dataclass(frozen=True)
class _Scene:
    """An image, with the detections whose crops go to the next stage."""

    network: Network
    first_stage: Network
    result: Result
    findings: Sequence[Finding]
    is_real: bool

    @classmethod
    def of(cls, network: Network, sample: Sample) -> Self:
        model = network.model
        image = sample.image
        if image is None:
            image = np.random.default_rng(0).integers(0, 256, (*_NOISE_SIZE[::-1], 3), np.uint8)
        first_stage = network.view(replace(model, then=None, track=False))
        own_sample = image_sample(model, replace(sample.source, kind="picture"), image)
        result = next(run_samples(first_stage, [own_sample], model.selection.floor))
        findings = findings_to_crop(result.findings(model.selection), model)
        if findings and sample.image is not None:
            return cls(network, first_stage, result, findings, is_real=True)
        prediction = _made_up_detection(model, (image.shape[1], image.shape[0]))
        result = Result(own_sample.source, prediction=prediction, sample=own_sample)
        any_class = network.view(replace(model, cropping=replace(model.cropping, classes=())))
        return cls(any_class, first_stage, result, prediction.select(Selection()), is_real=False)

    def run(self, objects: int) -> tuple[float, float, float]:
        """Return one image's total time, its first network's time and the later networks' time."""
        model = self.network.model
        batch = self.network.options.batch
        assert self.result.sample and self.result.sample.image is not None
        image = self.result.sample.image
        findings = list(islice(cycle(self.findings), objects))
        before = replace(self.result, network_ms=0.0)

        start_ms = self.network.clock_ms()
        samples = [prepared_sample(model, before.source, image) for _ in range(batch)]
        first_ms = 0.0
        for result in run_samples(self.first_stage, samples, model.selection.floor):
            result.findings(model.selection)
            first_ms += result.network_ms
        middle_ms = self.network.clock_ms()
        then_ms = with_next_stage(self.network, before, findings).network_ms
        total_ms = (middle_ms - start_ms) / batch + self.network.clock_ms() - middle_ms
        return total_ms, first_ms / batch, then_ms


def _made_up_detection(model: Model, size: Size) -> Prediction:
    """Return one object in the middle of an image, in the shape of the next stage's input."""
    assert model.then and model.then.model.image_shape
    input_width, input_height, _ = model.then.model.image_shape
    height = _MADE_UP_HEIGHT * min(size[1], size[0] * input_height / input_width)
    extent = complex(height * input_width / input_height, height)
    centre = complex(*size) / 2

    def points(fractions: Sequence[tuple[float, float]]) -> Array:
        offsets = np.array([complex(x, y) for x, y in np.subtract(fractions, 0.5)])
        offsets = offsets.real * extent.real + 1j * offsets.imag * extent.imag
        placed = centre + offsets * cmath.exp(1j * _MADE_UP_TILT)
        return np.column_stack([placed.real, placed.imag, np.ones(len(placed))])[None]

    top_left, bottom_right = centre - extent / 2, centre + extent / 2
    box = np.array([[top_left.real, top_left.imag, bottom_right.real, bottom_right.imag]])
    corners = points([(0, 0), (1, 0), (1, 1), (0, 1)])[..., :2]
    boxes = OrientedBoxes((), np.zeros(1, np.int32), np.ones(1), box, size, corners=corners)
    in_a_row = [(x, 0.5) for x in np.linspace(0, 1, max(model.cropping.keypoints) + 1)]
    return Prediction((boxes, Keypoints(points(model.cropping.template or in_a_row))))
