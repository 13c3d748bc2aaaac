"""What an analysis feeds the network: a file, a ready array, or seeded noise."""

from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.model import Model
from engine.runtime.network import Network
from engine.vision.inputs.samples import Sample, load_sample, takes_pixels
from engine.vision.inputs.sources import Source, find_sources

Given = str | Path | Source | Sample | np.ndarray | None
"""An input as the command line names it, or an array in the model's layout. None is noise."""


def first_source(name: str | Path) -> Source:
    return find_sources([name])[0]


def sample_of(model: Model, given: Given) -> Sample:
    """Of a folder, list or video, the first picture."""
    if given is None:
        return _noise(model)
    if isinstance(given, Sample):
        return given
    if isinstance(given, np.ndarray):
        return Sample(Source(Path("the array"), "tensor"), tensors=(given,))
    return load_sample(model, given if isinstance(given, Source) else first_source(given))


def arrays_for(network: Network, sample: Sample, *, floats: bool = False) -> list[Array]:
    """What the network's `run` takes; with `floats`, what its reference takes."""
    batch = network.graph.input_shape[:1]
    return sample.arrays(network.model, network.options.pixels and not floats, *batch)


def _noise(model: Model) -> Sample:
    source, random, graph = Source(Path("noise"), "tensor"), np.random.default_rng(0), model.graph
    shape = model.image_shape
    if shape and takes_pixels(model):
        width, height, channels = shape
        return Sample(source, pixels=random.integers(0, 256, (height, width, channels), np.uint8))
    tensors = (random.random(graph.shapes[name], np.float32) for name in graph.inputs)
    return Sample(source, tensors=tuple(map(np.asarray, tensors)))
