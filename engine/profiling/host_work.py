"""Time the work around a network: decoding, preprocessing, postprocessing and an agent's link."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from engine.graph.ops import Array
from engine.profiling.timings import Stages
from engine.progress import Progress
from engine.runtime.inputs import sample_of
from engine.runtime.network import Network
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.results import interpret

_MIN_REPEATS = 2
_MAX_REPEATS = 5


def link_ms(network: Network, arrays: Sequence[Array], budget_ms: float) -> float:
    """Return the median time that a run's data spends on its way to an agent and back."""
    times: list[float] = []
    while len(times) < _MAX_REPEATS and sum(times) < budget_ms:
        before = network.link_ms
        network.run_unchecked(*arrays)
        times.append(network.link_ms - before)
    return float(np.median(times))


def with_host_stages(
    stages: Stages, network: Network, sample: Sample, budget_ms: float, progress: Progress
) -> Stages:
    """Add the times of a whole batch of the sample's image, from its file to its predictions."""
    model = network.model
    shape = network.graph.input_shape
    batch = (
        1 if shape == (model.image_shape or ())[::-1] else shape[0]
    )  # It may have no batch axis.
    is_file = sample.source.kind == "picture"

    def load_again() -> Sample:
        if is_file:
            return sample_of(model, sample.source)
        assert sample.image is not None  # Decoding one frame of a video would time the seek.
        return image_sample(model, sample.source, sample.image)

    rows: list[tuple[float, float, float, float]] = []
    spent_ms = 0.0
    while len(rows) < _MIN_REPEATS or (len(rows) < _MAX_REPEATS and spent_ms < budget_ms):
        progress("Timing the host's work", None)
        started = _now_ms()
        samples = [load_again() for _ in range(batch)]
        items = [each.arrays(model, network.options.pixels, 1) for each in samples]
        inputs = items[0] if batch == 1 else list(map(np.concatenate, zip(*items, strict=True)))
        prepared = _now_ms()
        outputs = network.run_unchecked(*inputs)
        ran = _now_ms()
        for item, each in enumerate(samples):
            own_outputs = [y[item : item + 1] if batch > 1 else y for y in outputs]
            result = interpret(model, each, own_outputs, model.selection.floor)
            result.findings(model.selection)
        ended = _now_ms()
        decoding = sum(each.decode_ms for each in samples)
        rows.append((decoding, prepared - started - decoding, ended - ran, ended - started))
        spent_ms += ended - started

    decode_ms, preprocess_ms, head_ms, end_to_end_ms = np.median(rows, axis=0).tolist()
    return replace(
        stages,
        decode_ms=decode_ms if is_file else None,
        preprocess_ms=preprocess_ms,
        head_ms=head_ms if result.prediction else None,
        end_to_end_ms=end_to_end_ms,
    )


def _now_ms() -> float:
    return perf_counter() * 1000
