"""Time the work around a network: decoding, preprocessing, postprocessing and an agent's link."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.profiling.timings import LimitingStage, Stages
from engine.progress import Progress
from engine.runtime.inputs import sample_of
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.runtime.prediction.given import source_samples
from engine.vision.inputs.samples import DECODING_THREADS, Sample
from engine.vision.inputs.sources import Source
from engine.vision.preprocessing.fitting import FittedImage

_WARM_UPS = 2
"""A detector's candidates are gathered on the device from its third image on."""
_MIN_REPEATS = 2
_MAX_REPEATS = 5
_MAX_RATE_BATCHES = 64


class _Pass(NamedTuple):
    """The milliseconds that one batch takes at each stage, with nothing overlapped."""

    decode_ms: float
    preprocess_ms: float
    head_ms: float
    link_ms: float
    end_to_end_ms: float


def link_ms(network: Network, arrays: Sequence[Array], budget_ms: float) -> float:
    """Return the median time that a run's data spends on its way to an agent and back."""
    times: list[float] = []
    while len(times) < _MAX_REPEATS and sum(times) < budget_ms:
        before = network.link_ms
        network.run_unchecked(*arrays)
        times.append(network.link_ms - before)
    return float(np.median(times))


def with_host_stages(
    stages: Stages,
    network: Network,
    sample: Sample,
    latency_ms: float,
    budget_ms: float,
    progress: Progress,
) -> Stages:
    """Add the times of a whole batch of the sample's image, from its file to its predictions.

    The images take the path of `layerscope run`, with whatever the device does for them there.
    """
    progress("Timing the host's work", None)
    if network.frames:
        network.frames.stop_waiting()
    passes = [_time_pass(network, sample)]
    spent_ms = 0.0
    while len(passes) < _WARM_UPS + _MIN_REPEATS or (
        len(passes) < _WARM_UPS + _MAX_REPEATS and spent_ms < budget_ms
    ):
        progress("Timing the host's work", None)
        passes.append(_time_pass(network, sample))
        spent_ms += passes[-1].end_to_end_ms

    times = _Pass(*np.median(passes[_WARM_UPS:], axis=0).tolist())
    stages = replace(
        stages,
        decode_ms=times.decode_ms if sample.source.kind == "picture" else None,
        preprocess_ms=times.preprocess_ms,
        head_ms=times.head_ms or None,
        link_ms=times.link_ms if network.in_agent else None,
        end_to_end_ms=times.end_to_end_ms,
    )
    if stages.decode_ms is None:
        return stages
    batch_count = min(max(int(budget_ms / times.end_to_end_ms), _MIN_REPEATS), _MAX_RATE_BATCHES)
    return replace(
        stages,
        images_per_s=_images_per_s(network, sample.source, batch_count * _batch(network)),
        limited_by=_limiting_stage(network, times, latency_ms),
    )


def _batch(network: Network) -> int:
    return network.options.batch if network.model.can_share_a_run else 1


def _time_pass(network: Network, sample: Sample) -> _Pass:
    """Take a batch from its files to its predictions, and then time its preprocessing alone."""
    model = network.model
    selection = model.selection

    def load_again() -> Sample:
        if sample.source.kind == "picture":
            return sample_of(model, sample.source)
        return with_image(sample)  # Decoding one frame of a video would time the seek.

    def with_image(loaded: Sample) -> Sample:
        assert loaded.image is not None
        return replace(loaded, fitted=FittedImage.of(loaded.image, model))

    started, link_before = _now_ms(), network.link_ms
    samples = [load_again() for _ in range(_batch(network))]
    results = list(run_batches(network, samples, selection.floor))
    ran = _now_ms()
    for result in results:
        result.findings(selection)
    ended = _now_ms()
    link_ms = network.link_ms - link_before
    head_ms = sum(result.head_ms for result in results) + ended - ran

    unprepared = list(map(with_image, samples))
    start = network.clock_ms()
    if not network.preprocess([each.fitted for each in unprepared if each.fitted]):
        for each in unprepared:
            each.arrays(model, network.options.pixels)
    return _Pass(
        decode_ms=sum(each.decode_ms for each in samples),
        preprocess_ms=network.clock_ms() - start,
        head_ms=head_ms if results[0].prediction else 0.0,
        link_ms=link_ms,
        end_to_end_ms=ended - started,
    )


def _images_per_s(network: Network, source: Source, count: int) -> float:
    """Return the rate at which copies of a file become predictions, with the stages overlapped."""
    selection = network.model.selection
    started = perf_counter()
    with closing(source_samples(network, [source] * count)) as samples:
        for result in run_batches(network, samples, selection.floor):
            result.findings(selection)
    return count / (perf_counter() - started)


def _limiting_stage(network: Network, times: _Pass, latency_ms: float) -> LimitingStage:
    """Return the stage that takes longest for each batch. A GPU leaves every core for decoding."""
    is_on_own_cores = network.device.kind == "cpu" and not network.device.board
    costs: dict[LimitingStage, float] = {
        "network": latency_ms,
        "decoding": times.decode_ms / (1 if is_on_own_cores else DECODING_THREADS),
        "preprocessing": times.preprocess_ms,
        "link": times.link_ms,
        "postprocessing": times.head_ms,
    }
    return max(costs, key=costs.__getitem__)


def _now_ms() -> float:
    return perf_counter() * 1000
