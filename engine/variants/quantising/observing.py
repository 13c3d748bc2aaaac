"""Run a float model on the device, and collect the statistics of its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.devices import Device
from engine.errors import ModelError
from engine.graph.passes.quantising.statistics import Statistics
from engine.model import Model
from engine.progress import Progress
from engine.runtime.compiling import compile
from engine.vision.inputs.samples import Sample

SAMPLED_VALUES = 2**18
"""The values that are kept of each tensor, over all images. They take a megabyte."""


def observe(
    model: Model,
    device: Device,
    channel_axes: Mapping[str, int | None],
    samples: Sequence[Sample],
    progress: Progress,
) -> dict[str, Statistics]:
    """Return the statistics of the tensors that `channel_axes` names."""
    graph = model.graph
    inner = tuple(name for name in channel_axes if name not in graph.inputs)
    probe = Model(model.name, replace(graph, outputs=inner or graph.outputs, tail=None))
    origins = [id(sample.source) for sample in samples]  # A crop shares its image's source.
    random = np.random.default_rng(0)
    sample_size = SAMPLED_VALUES // len(samples)
    by_image: dict[str, list[Statistics]] = {name: [] for name in channel_axes}
    with compile(probe, device, brief=True, progress=progress) as network:
        for number, sample in enumerate(samples):
            progress("Calibrating", number / len(samples))
            arrays = sample.arrays(model)
            tensors = dict(zip(graph.inputs, arrays, strict=True))
            tensors.update(zip(probe.graph.outputs, network.run(*arrays), strict=True))
            for name, axis in channel_axes.items():
                tensor = np.asarray(tensors[name], np.float32)
                statistics = Statistics.of(tensor, axis, sample_size, random)
                if not np.isfinite(statistics.peaks).all():
                    raise ModelError(
                        f"'{name}' is not finite on {sample.source.name}, so it has no range."
                    )
                by_image[name].append(statistics)
    return {name: Statistics.combine(by_image.pop(name), origins) for name in channel_axes}
