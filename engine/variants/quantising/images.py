"""Read the inputs for calibration, and make more of them by cropping."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.model import Model
from engine.progress import Progress
from engine.runtime.inputs import InputLike, sample_of
from engine.vision.inputs.samples import Sample, estimate_count, image_sample, stream_samples
from engine.vision.inputs.sources import Source

MAX_SAMPLES = 200
BLANK_CONTRAST = 3.0
"""An image whose grey levels have a smaller standard deviation than this shows nothing."""
_CROP_FRACTIONS = 0.5, 0.95
"""The smallest and the largest fraction of an image's width and height that a crop keeps."""
_MAX_KEPT_EDGE = 1280
"""A longer image is kept at this length, or at the input's if that is longer, to bound memory."""


def read_samples(
    model: Model, inputs: Sequence[InputLike], progress: Progress
) -> tuple[list[Sample], list[str]]:
    """Return the usable inputs, and a sentence about each that was left out.

    At most `MAX_SAMPLES` are read, spread evenly over the images and the frames of videos. Blank
    images would shrink every range, so they are used only if there are no others.
    """
    usable = []
    blank = []
    problems = []
    for sample in _spread_evenly(model, inputs, progress):
        if sample.error:
            problems.append(sample.error)
        elif sample.image is not None and _is_blank(sample.image):
            blank.append(replace(sample, image=None))
        else:
            usable.append(_with_smaller_image(sample))
    if usable:
        return usable, problems + [f"{sample.source.name} is blank." for sample in blank]
    if not blank:
        advice = "Quantising needs images like those that the model will see."
        raise InputError(" ".join([advice, *problems[:3]]))
    return blank, problems


def random_crops(model: Model, samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Return up to `count` crops of the samples that are images, taken from each in turn."""
    random = np.random.default_rng(seed)
    images = [(sample.source, sample.image) for sample in samples if sample.image is not None]
    order = random.permutation(len(images))
    crops = []
    for number in range(count if images else 0):
        source, image = images[order[number % len(images)]]
        fraction = random.uniform(*_CROP_FRACTIONS)
        height, width = (math.ceil(fraction * length) for length in image.shape[:2])
        top = random.integers(image.shape[0] - height + 1)
        left = random.integers(image.shape[1] - width + 1)
        crop = np.ascontiguousarray(image[top : top + height, left : left + width])
        if not _is_blank(crop):
            crops.append(replace(image_sample(model, source, crop), image=None))
    return crops


def _spread_evenly(
    model: Model, inputs: Sequence[InputLike], progress: Progress
) -> Iterator[Sample]:
    yield from (sample_of(model, each) for each in inputs if not isinstance(each, Source))
    sources = [each for each in inputs if isinstance(each, Source)]
    sources = sources[:: max(math.ceil(len(sources) / MAX_SAMPLES), 1)]
    total = max(estimate_count(sources), 1)
    stride = math.ceil(total / MAX_SAMPLES)
    with closing(stream_samples(model, sources)) as stream:
        for number, sample in enumerate(islice(stream, 0, stride * MAX_SAMPLES, stride)):
            progress("Reading the images", min(number * stride / total, 1))
            yield sample


def _is_blank(image: Array) -> bool:
    stride = max(min(image.shape[:2]) // 128, 1)
    return bool(image[::stride, ::stride].std(axis=(0, 1)).max() < BLANK_CONTRAST)


def _with_smaller_image(sample: Sample) -> Sample:
    """Shrink the decoded image that crops are taken from. The network's input stays as it is."""
    if sample.image is None or sample.fitted is None:
        return sample
    sample.fitted.resize()  # It holds the large image until then.
    factor = max(_MAX_KEPT_EDGE, *sample.fitted.placement.input_size) / max(sample.image.shape[:2])
    if factor >= 1:
        return sample
    height, width = (math.ceil(factor * length) for length in sample.image.shape[:2])
    smaller = cv2.resize(sample.image, (width, height), interpolation=cv2.INTER_AREA)
    return replace(sample, image=smaller)
