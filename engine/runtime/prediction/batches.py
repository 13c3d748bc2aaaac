"""Run samples through one network, as many at a time as its batch holds.

A GPU gets a thread of its own, so that it runs the next batch while the host decodes the last.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np

from engine.devices import is_device_array, to_host
from engine.errors import InputError, Overflow
from engine.graph.ops import Array
from engine.runtime.frames.path import Candidates
from engine.runtime.network import Network
from engine.vision.inputs.samples import MAX_WAITING_BYTES, Sample
from engine.vision.results import Result, interpret, interpret_candidates, of_item

_BATCHES_IN_FLIGHT = 2
"""One batch runs and one waits, so the device is never idle and little memory is held."""


class _Run(NamedTuple):
    """What the device has returned for one sample."""

    sample: Sample
    outputs: Sequence[Array] | Candidates
    item: int | None
    """The sample's index in the batch, or None if it stands for all of it."""
    kept: Mapping[str, Array]
    network_ms: float


def run_batches(
    network: Network, samples: Iterable[Sample], floor: float, *, keep_outputs: bool = False
) -> Iterator[Result]:
    """Yield each sample's result, in order. Images share a run if the network has a batch.

    Without `keep_outputs`, a detector's result may lack its `outputs`, as they stay on the device.
    A live frame is not batched with later ones, and its result is yielded before the next is read.
    """
    gather_floor = None if keep_outputs else floor
    batches = _batches(network, samples)
    if network.runs_beside_host:
        runs = _run_ahead(network, batches, gather_floor)
    else:
        runs = (_run_batch(network, batch, gather_floor) for batch in batches)
    for run in chain.from_iterable(runs):
        yield run if isinstance(run, Result) else _result(network, run, floor)


def _batches(network: Network, samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    """Group the samples into batches. A failed sample keeps its position, and takes no room."""
    size = network.options.batch if _keeps_items_apart(network) else 1
    waiting: list[Sample] = []
    for sample in samples:
        waiting.append(sample)
        is_heavy = sum(each.image_bytes for each in waiting) > MAX_WAITING_BYTES
        if sum(map(_is_image, waiting)) in (0, size) or is_heavy or not _can_wait(sample):
            yield waiting
            waiting = []
    if waiting:
        yield waiting


def _run_ahead(
    network: Network, batches: Iterator[list[Sample]], floor: float | None
) -> Iterator[list[_Run | Result]]:
    """Yield the runs of each batch, while another thread runs the next ones."""
    for batch in islice(batches, 1):  # A single batch needs no thread.
        yield _run_batch(network, batch, floor)
    in_flight: deque[Future[list[_Run | Result]]] = deque()
    pool = ThreadPoolExecutor(1, "device")
    try:
        for batch in batches:
            if _can_wait(batch[-1]):
                in_flight.append(pool.submit(_run_batch, network, batch, floor))
                if len(in_flight) > _BATCHES_IN_FLIGHT:
                    yield in_flight.popleft().result()
                continue
            while in_flight:
                yield in_flight.popleft().result()
            yield _run_batch(network, batch, floor)
        while in_flight:
            yield in_flight.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _keeps_items_apart(network: Network) -> bool:
    return network.options.batch > 1 and network.model.can_share_a_run


def _is_image(sample: Sample) -> bool:
    return sample.fitted is not None and not sample.error


def _can_wait(sample: Sample) -> bool:
    return bool(sample.error) or (_is_image(sample) and not sample.is_live)


def _run_batch(
    network: Network, samples: Sequence[Sample], floor: float | None
) -> list[_Run | Result]:
    """Run the images among the samples as one batch, and any other samples by themselves."""
    images = [sample for sample in samples if _is_image(sample)]
    runs: dict[Sample, _Run] = {}
    if len(images) > 1:
        # After a failure the images run one by one, so that only the bad one gets the error.
        with suppress(Overflow, InputError):
            runs = dict(zip(images, _run_together(network, images, floor), strict=True))
    return [runs.get(sample) or _run_alone(network, sample, floor) for sample in samples]


def _run_alone(network: Network, sample: Sample, floor: float | None) -> _Run | Result:
    """Run one sample. A failure of the device or of a custom kernel raises."""
    if sample.error:
        return Result(sample.source, error=sample.error)
    try:
        return _run_together(network, [sample], floor)[0]._replace(item=sample.item)
    except (Overflow, InputError) as error:
        return Result(sample.source, sample=sample, error=str(error))


def _run_together(network: Network, samples: Sequence[Sample], floor: float | None) -> list[_Run]:
    """Run several images, or one sample of any kind."""
    outputs: Sequence[Array] | Candidates | None = None
    images = [sample.fitted for sample in samples if sample.fitted and sample.fitted.is_rgb]
    if images and (network.options.batch == 1 or _keeps_items_apart(network)):
        further = _stacked(network, [sample.further for sample in samples])
        if network.frames:
            network.frames.resize_on_host_where_better(images)
        start_ms = network.clock_ms()
        outputs = network.run_images(images, further, floor)
    if outputs is None:
        arrays = _host_arrays(network, samples)
        start_ms = network.clock_ms()
        outputs = network.run(*arrays)
    ms = (network.clock_ms() - start_ms) / len(samples)
    return [_Run(sample, outputs, item, network.kept, ms) for item, sample in enumerate(samples)]


def _host_arrays(network: Network, samples: Sequence[Sample]) -> list[Array]:
    """Prepare the network's inputs on the host. Too few samples are repeated to fill the batch."""
    options = network.options
    for fitted in (sample.fitted for sample in samples):
        if fitted and is_device_array(fitted.image):
            fitted.image = to_host(fitted.image)
    if len(samples) == 1:
        batch = options.batch if options.batch > 1 else None
        return samples[0].arrays(network.model, options.pixels, batch)
    return _stacked(network, [sample.arrays(network.model, options.pixels) for sample in samples])


def _stacked(network: Network, items: Sequence[Sequence[Array]]) -> list[Array]:
    if network.options.batch == 1:
        return list(items[0])
    items = list(islice(cycle(items), network.options.batch))
    return [np.concatenate(arrays) for arrays in zip(*items, strict=True)]


def _result(network: Network, run: _Run, floor: float) -> Result:
    model = network.model
    sample, outputs, item = run.sample, run.outputs, run.item
    if isinstance(outputs, Candidates):
        likely = outputs.gathering.likely(outputs.rows, item or 0)
        result = interpret_candidates(model, sample, outputs.gathering.decoding, likely, floor)
        return replace(result, network_ms=run.network_ms)

    layers = of_item(run.kept, item, model)
    batch = network.options.batch
    if batch > 1 and item is not None:
        layers = {
            name: tensor[item : item + 1] if tensor.shape[:1] == (batch,) else tensor
            for name, tensor in layers.items()
        }
    in_batch = sample if item == sample.item else replace(sample, item=item)
    result = interpret(model, in_batch, outputs, floor)
    if network.frames and result.prediction and sample.fitted:
        network.frames.learn(model, list(result.outputs.values()))
    return replace(result, sample=sample, layers=layers, network_ms=run.network_ms)
