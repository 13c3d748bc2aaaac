"""Run samples through one network, as many at a time as its batch holds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from engine.errors import InputError, Overflow
from engine.graph.ops import Array
from engine.runtime.network import Network
from engine.vision.inputs.samples import Sample
from engine.vision.results import Result, interpret, of_item


def run_batches(network: Network, samples: Iterable[Sample], floor: float) -> Iterator[Result]:
    """Yield each sample's result, in order. Images share a run if the network has a batch.

    A live frame never waits for later ones to fill the batch.
    """
    batch = network.options.batch if _keeps_items_apart(network) else 1
    waiting: list[Sample] = []
    for sample in samples:
        waiting.append(sample)
        image_count = sum(map(_is_image, waiting))
        if image_count in (0, batch) or not _can_wait(sample):
            yield from _run_together(network, waiting, floor)
            waiting = []
    yield from _run_together(network, waiting, floor)


def _run_alone(network: Network, sample: Sample, floor: float) -> Result:
    """Run one sample, which is repeated if the network has a batch.

    A failure of the device or of a custom kernel raises. Any other is the result's `error`.
    """
    if sample.error:
        return Result(sample.source, error=sample.error)
    options = network.options
    batch = options.batch if options.batch > 1 else None
    try:
        outputs, ms = _timed_run(network, sample.arrays(network.model, options.pixels, batch))
    except (Overflow, InputError) as error:
        return Result(sample.source, sample=sample, error=str(error))
    return _result(network, sample, outputs, floor, ms)


def _keeps_items_apart(network: Network) -> bool:
    """Return whether the network has a batch, and each output has one row for each item."""
    if network.options.batch == 1 or network.model.own_size:
        return False
    graph = network.model.graph
    return all(shape[:1] == (1,) for shape in (graph.input_shape, *graph.results.values()))


def _is_image(sample: Sample) -> bool:
    return sample.pixels is not None and not sample.error


def _can_wait(sample: Sample) -> bool:
    return bool(sample.error) or (_is_image(sample) and sample.source.kind != "live")


def _run_together(network: Network, samples: Sequence[Sample], floor: float) -> list[Result]:
    """Run the images among the samples as one batch, and any other samples by themselves."""
    images = [sample for sample in samples if _is_image(sample)]
    results: dict[Sample, Result] = {}
    if len(images) > 1:
        # After a failure the images run one by one, so that only the bad one gets the error.
        with suppress(Overflow, InputError):
            outputs, ms = _timed_run(network, _batch_arrays(network, images))
            for item, sample in enumerate(images):
                in_batch = replace(sample, item=item)
                result = _result(network, in_batch, outputs, floor, ms / len(images))
                results[sample] = replace(result, sample=sample)
    return [results.get(sample) or _run_alone(network, sample, floor) for sample in samples]


def _batch_arrays(network: Network, images: Sequence[Sample]) -> list[Array]:
    """Stack the images' inputs. Too few images are repeated to fill the batch."""
    options = network.options
    items = [sample.arrays(network.model, options.pixels) for sample in images]
    items = list(islice(cycle(items), options.batch))
    return [np.concatenate(arrays) for arrays in zip(*items, strict=True)]


def _timed_run(network: Network, arrays: Sequence[Array]) -> tuple[list[Array], float]:
    start_ms = network.clock_ms()
    outputs = network.run(*arrays)
    return outputs, network.clock_ms() - start_ms


def _result(
    network: Network, sample: Sample, outputs: Sequence[Array], floor: float, network_ms: float
) -> Result:
    model = network.model
    layers = of_item(network.kept, sample.item, model)
    batch = network.options.batch
    if batch > 1 and sample.item is not None:
        item = slice(sample.item, sample.item + 1)
        layers = {
            name: tensor[item] if tensor.shape[:1] == (batch,) else tensor
            for name, tensor in layers.items()
        }
    return replace(interpret(model, sample, outputs, floor), layers=layers, network_ms=network_ms)
