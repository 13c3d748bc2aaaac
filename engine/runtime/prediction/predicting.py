"""Run inputs through a network. The commands, the window and `engine.predict` all use this."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from engine.errors import ModelError
from engine.model import Selection
from engine.progress import Progress, silent
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.runtime.prediction.given import Given, given_samples, source_samples
from engine.runtime.prediction.stages import run_next_stage
from engine.runtime.prediction.tiles import run_tiles
from engine.vision.inputs.samples import Sample
from engine.vision.inputs.sources import Source
from engine.vision.results import FLOOR, Result
from engine.vision.selecting import selection_for
from engine.vision.tracking.tracker import Tracker, tracking_floor


def predict(
    network: Network,
    inputs: Given | Iterable[Given],
    *,
    top: int | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    classes: Iterable[str | int] | None = None,
    agnostic: bool | None = None,
) -> Iterator[Result]:
    """Yield what the network finds in each input, with the model's own preprocessing and head.

    `inputs` are named as for `layerscope run`, or are RGB uint8 arrays of NumPy or pyopencl. An
    input that cannot be read gives a result with an `error`. The keywords are `run`'s flags.
    """
    model = network.model
    selection = selection_for(
        model, top=top, threshold=threshold, iou=iou, classes=classes, agnostic=agnostic
    )
    if model.undecided:
        raise ModelError(model.undecided)
    if model.then or model.tile or model.track:  # These depend on what the keywords select.
        network = network.view(replace(model, selection=selection))
    samples = given_samples(network, inputs)
    return _with_selection(network, samples, selection)


def _with_selection(
    network: Network, samples: Generator[Sample, None, None], selection: Selection
) -> Iterator[Result]:
    with closing(samples):
        for result in run_samples(network, samples, selection.floor):
            yield replace(result, selection=selection)


def run_sources(
    network: Network,
    sources: Iterable[Source],
    floor: float = FLOOR,
    *,
    keep_outputs: bool = False,
    progress: Progress = silent,
) -> Generator[Result, None, None]:
    """Yield a result for every image, frame and item, in order. Decoding overlaps the runs."""
    with closing(source_samples(network, sources)) as samples:
        yield from run_samples(
            network, samples, floor, keep_outputs=keep_outputs, progress=progress
        )


def sample_results(network: Network, sources: Iterable[Source], most: int = 4) -> list[Result]:
    """Return the results of the first few inputs, with the model's selection, for a report."""
    selection = network.model.selection
    with closing(run_sources(network, islice(sources, most), selection.floor)) as results:
        return [replace(result, selection=selection) for result in islice(results, most)]


def run_samples(
    network: Network,
    samples: Iterable[Sample],
    floor: float = FLOOR,
    *,
    keep_outputs: bool = False,
    tracker: Tracker | None = None,
    progress: Progress = silent,
) -> Iterator[Result]:
    """Yield each sample's result, in order.

    A failure of the device or of a custom kernel raises. Any other is the result's `error`.
    Without `keep_outputs`, a detector's result may lack its raw `outputs`. A `tracker` carries a
    model's tracks on from an earlier call. `progress` follows each image's tiles and crops.
    """
    model = network.model
    if model.track:
        floor = min(floor, tracking_floor(model.selection))
    if model.tile:
        results = run_tiles(network, samples, floor, progress, keep_outputs=keep_outputs)
    else:
        results = run_batches(network, samples, floor, keep_outputs=keep_outputs)
    if model.track:
        tracker = tracker or Tracker()
        results = (tracker.follow(result, model.selection) for result in results)
    return run_next_stage(network, results, progress) if model.then else results


def run_sample(network: Network, sample: Sample, floor: float = FLOOR) -> Result:
    """Return the result of one sample, with its raw outputs."""
    return next(run_samples(network, [sample], floor, keep_outputs=True))
