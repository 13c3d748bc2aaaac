"""Run inputs through a network. The commands, the window and `engine.predict` all use this."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph.ops import Array, show
from engine.runtime.batches import run_batches
from engine.runtime.network import Network
from engine.runtime.stages import run_next_stage
from engine.vision.inputs.grouping import group_sources
from engine.vision.inputs.samples import Sample, image_sample, stream_samples
from engine.vision.inputs.sources import Source, find_sources
from engine.vision.results import FLOOR, Result
from engine.vision.selecting import selection_for


def predict(
    network: Network,
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]] | Array,
    *,
    top: int | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    classes: Iterable[str | int] | None = None,
    agnostic: bool | None = None,
) -> Iterator[Result]:
    """Yield what the network finds in each input, with the model's own preprocessing and head.

    `inputs` are named as for `layerscope run`, or are one RGB uint8 array. An input that cannot be
    read gives a result with an `error`. The keywords are `run`'s flags.
    """
    model = network.model
    selection = selection_for(
        model, top=top, threshold=threshold, iou=iou, classes=classes, agnostic=agnostic
    )
    if model.undecided:
        raise ModelError(model.undecided)
    if model.then:  # Its next stage runs on the detections that these keywords select.
        network = network.view(replace(model, selection=selection))
    if isinstance(inputs, np.ndarray):
        if inputs.dtype != np.uint8 or inputs.shape[2:] != (3,) or not inputs.size:
            given = f"{inputs.dtype} of {show(inputs.shape)}"
            raise InputError(f"An image is RGB uint8 of height x width x 3, and this is {given}.")
        sample = image_sample(model, Source(Path("array")), np.ascontiguousarray(inputs))
        results: Iterable[Result] = [run_sample(network, sample, selection.floor)]
    else:
        names = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
        if not all(isinstance(name, str | PathLike) for name in names):
            raise InputError("Give a path, several paths, or one array at a time.")
        sources = group_sources(model, find_sources(map(str, names)))
        results = run_sources(network, sources, selection.floor)
    return (replace(result, selection=selection) for result in results)


def run_sources(
    network: Network, sources: Iterable[Source], floor: float = FLOOR
) -> Generator[Result, None, None]:
    """Yield a result for every image, frame and item, in order. Decoding overlaps the runs."""
    with closing(stream_samples(network.model, sources)) as samples:
        yield from run_samples(network, samples, floor)


def sample_results(network: Network, sources: Iterable[Source], most: int = 4) -> list[Result]:
    """Return the results of the first few inputs, with the model's selection, for a report."""
    selection = network.model.selection
    with closing(run_sources(network, islice(sources, most), selection.floor)) as results:
        return [replace(result, selection=selection) for result in islice(results, most)]


def run_samples(
    network: Network, samples: Iterable[Sample], floor: float = FLOOR
) -> Iterator[Result]:
    """Yield each sample's result, in order.

    A failure of the device or of a custom kernel raises. Any other is the result's `error`.
    """
    results = _run_first_stage(network, samples, floor)
    return run_next_stage(network, results) if network.model.then else results


def _run_first_stage(network: Network, samples: Iterable[Sample], floor: float) -> Iterator[Result]:
    """Yield the results of the network itself, with the model's tiles and tracks."""
    return run_batches(network, samples, floor)


def run_sample(network: Network, sample: Sample, floor: float = FLOOR) -> Result:
    """Return the result of one sample."""
    return next(run_samples(network, [sample], floor))
