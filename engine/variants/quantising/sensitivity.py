"""Measure how much each layer suffers in int8, and choose the layers that stay in float."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.devices import Device
from engine.graph.passes.quantising.layers import Product
from engine.graph.passes.quantising.rewriting import switchable
from engine.graph.passes.quantising.scheme import Scheme
from engine.model import Model
from engine.progress import Progress
from engine.runtime.compiling import compile
from engine.vision.inputs.samples import Sample

RUINOUS_ERROR = 0.25
"""A layer with a larger error stays in float, whatever that costs."""
HARMFUL_ERROR = 0.03
"""A layer with a larger error, which is also twice the median, stays in float if there is room."""
FLOAT_BUDGET = 0.17
"""The room for those layers, as a fraction of the arithmetic of all layers with weights."""
NOTICEABLE_ERROR = 0.02
TINY_LAYER = 0.002
"""A layer with less than this fraction of the arithmetic stays in float at a noticeable error."""


@dataclass(frozen=True)
class Sensitivity:
    """The harm that one layer does if it alone runs in int8."""

    name: str
    kind: str
    flops: int
    error: float
    """The error in the outputs of the last layers with weights, over their standard deviation.

    It is measured before any decoding, because a detector's coordinates would drown its scores.
    """


def measure_sensitivities(
    model: Model,
    device: Device,
    found: Sequence[Product],
    scheme: Scheme,
    samples: Sequence[Sample],
    progress: Progress,
) -> tuple[Sensitivity, ...]:
    """Run each product in int8 by itself, with one build for all. Return the most harmful first."""
    count = len(found)
    probe = Model(model.name, switchable(model.graph, found, scheme))
    squared_errors = np.zeros(count)
    with compile(probe, device, brief=True, progress=progress) as network:
        for number, sample in enumerate(samples):
            arrays = sample.arrays(model)
            exact = network.run(*arrays, np.zeros(count, np.float32))
            variances = [max(float(y.var()) or float(np.square(y).mean()), 1e-30) for y in exact]
            for index, switches in enumerate(np.eye(count, dtype=np.float32)):
                done = (number + index / count) / len(samples)
                progress("Measuring each layer's sensitivity", done)
                outputs = zip(network.run(*arrays, switches), exact, variances, strict=True)
                squared_errors[index] += np.mean(
                    [np.square(y - expected).mean() / variance for y, expected, variance in outputs]
                )
    errors = np.sqrt(squared_errors / len(samples)).tolist()
    layers = [
        Sensitivity(each.node.name, each.node.op.kind, model.graph.flops(each.node), error)
        for each, error in zip(found, errors, strict=True)
    ]
    return tuple(sorted(layers, key=lambda layer: -layer.error))


def default_float_layers(layers: Sequence[Sensitivity]) -> set[str]:
    """Return the layers that do far more harm than their speed in int8 is worth.

    Errors add up as squares, so little is gained from a layer that is not well above the median.
    """
    total_flops = sum(layer.flops for layer in layers)
    harmful = max(HARMFUL_ERROR, 2 * float(np.median([layer.error for layer in layers])))
    chosen = [layer for layer in layers if layer.error > RUINOUS_ERROR]
    room = FLOAT_BUDGET * total_flops - sum(layer.flops for layer in chosen)
    for layer in _by_harm_per_flop(layers):
        limit = NOTICEABLE_ERROR if layer.flops < TINY_LAYER * total_flops else harmful
        if layer not in chosen and layer.error > limit and layer.flops <= room:
            chosen.append(layer)
            room -= layer.flops
    if len(chosen) == len(layers):  # The result must still be a quantised model.
        chosen.remove(min(chosen, key=lambda layer: layer.error))
    return {layer.name for layer in chosen}


def growing_float_sets(layers: Sequence[Sensitivity], first: Collection[str]) -> Iterator[set[str]]:
    """Yield `first`, and then ever larger sets, as long as some layer is left in int8.

    Each set removes at least half of the squared error that the one before it leaves.
    """
    chosen = set(first)
    remaining = [layer for layer in _by_harm_per_flop(layers) if layer.name not in chosen]
    while remaining:
        yield set(chosen)
        goal = _squared_error(remaining) / 2
        chosen.add(remaining.pop(0).name)
        while len(remaining) > 1 and _squared_error(remaining) > goal:
            chosen.add(remaining.pop(0).name)


def _by_harm_per_flop(layers: Sequence[Sensitivity]) -> list[Sensitivity]:
    return sorted(layers, key=lambda layer: -(layer.error**2) / layer.flops)


def _squared_error(layers: Sequence[Sensitivity]) -> float:
    return sum(layer.error**2 for layer in layers)
