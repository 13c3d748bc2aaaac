"""Turn what a caller gives as an input, or nothing, into the arrays that a network takes."""

from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.model import Model
from engine.runtime.network import Network
from engine.vision.inputs.samples import Sample, load_sample, takes_pixels
from engine.vision.inputs.sources import Source, find_sources
from engine.vision.preprocessing.fitting import FittedImage

InputLike = str | Path | Source | Sample | np.ndarray | None
"""An input as the command line names it, an array in the model's layout, or None for noise."""


def first_source(name: str | Path) -> Source:
    """Return the first input that a file, folder or list stands for."""
    return find_sources([name])[0]


def sample_of(model: Model, given: InputLike) -> Sample:
    """Load an input for a model. A folder, a list or a video gives only its first image."""
    if given is None:
        return _seeded_noise(model)
    if isinstance(given, Sample):
        return given
    if isinstance(given, np.ndarray):
        return Sample(Source(Path("the array"), "tensor"), tensors=(given,))
    return load_sample(model, given if isinstance(given, Source) else first_source(given))


def arrays_for(network: Network, sample: Sample, *, floats: bool = False) -> list[Array]:
    """Return the arguments of `network.run`, with the sample repeated to fill the batch.

    With `floats`, an image is normalised here even if the network takes bytes.
    """
    batch = network.graph.input_shape[:1]
    return sample.arrays(network.model, network.options.pixels and not floats, *batch)


def _seeded_noise(model: Model) -> Sample:
    source = Source(Path("noise"), "tensor")
    random = np.random.default_rng(0)
    graph = model.graph
    if model.image_shape and takes_pixels(model):
        width, height, channels = model.image_shape
        pixels = random.integers(0, 256, (height, width, channels), np.uint8)
        return Sample(source, fitted=FittedImage.of_input(pixels, model))
    tensors = (random.random(graph.shapes[name], np.float32) for name in graph.inputs)
    return Sample(source, tensors=tuple(map(np.asarray, tensors)))
