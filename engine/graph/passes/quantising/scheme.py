"""Decide how each tensor of a graph is quantised, from the statistics of calibration."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array, Shape
from engine.graph.passes.quantising.equalising import (
    absorbing_layers,
    choose_factors,
    equalised_name,
)
from engine.graph.passes.quantising.layers import Product
from engine.graph.passes.quantising.ranges import ROUNDING_VARIANCE, best_quantiser, relative_noise
from engine.graph.passes.quantising.statistics import Statistics

MAX_RESULT_NOISE = 0.05
"""A layer's result stays in float if rounding it would add more relative noise than this."""


@dataclass(frozen=True, eq=False)
class TensorScheme:
    """The quantisation of one tensor, and what bias correction needs to know about it."""

    quantiser: ops.Quantize
    means: Array
    """The mean of each channel."""
    rounding_bias: Array
    """The mean error that rounding adds to each channel."""


@dataclass(frozen=True, eq=False)
class Scheme:
    """All that is needed to quantise any choice of a graph's layers, at any input size."""

    tensors: Mapping[str, TensorScheme]
    """The quantisation of each tensor. An equalised one is listed under its `equalised_name`."""
    factors: Mapping[str, Array]
    """The factors of the channels of each tensor that is equalised."""
    float_results: frozenset[str]
    """The results that one scale does not suit.

    Their layers still multiply in integers, and the next layer's input is quantised instead.
    """
    symmetric: bool


def tensors_to_observe(graph: Graph, found: Sequence[Product]) -> dict[str, int | None]:
    """Return the tensors whose statistics `make_scheme` needs, each with its channel axis."""
    axes = {name: _vector_axis(graph.shapes[name]) for each in found for name in each.sources}
    for each in found:
        if each.result:
            axes[each.result] = each.node.op.channel_axis(len(graph.shapes[each.result]))
    for each in found:
        axes[each.input] = each.node.op.channel_axis(len(graph.shapes[each.input]))
    return axes


def make_scheme(
    graph: Graph, found: Sequence[Product], statistics: Mapping[str, Statistics], symmetric: bool
) -> Scheme:
    """Choose the equalisation and the range of every tensor around the layers in `found`."""
    observed = dict(statistics)
    for each in found:
        if each.result:
            observed[each.result] = observed[each.result].clipped(*each.bounds)
    factors = _equalisation_factors(graph, found, observed)
    for name, own in factors.items():
        observed[equalised_name(name)] = observed[name].divided(own)
    tensors = {name: _tensor_scheme(each, symmetric) for name, each in observed.items()}
    float_results = set()
    for name in filter(None, (each.result for each in found)):
        noise = ROUNDING_VARIANCE * np.square(tensors[name].quantiser.scale, dtype=np.float64)
        if name in factors or relative_noise(noise, statistics[name].variances) > MAX_RESULT_NOISE:
            float_results.add(name)
    return Scheme(tensors, factors, frozenset(float_results), symmetric)


def _vector_axis(shape: Shape) -> int | None:
    """Return the only axis that is longer than 1, or None if the tensor is not a vector."""
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    return axes[0] if len(axes) == 1 else None


def _equalisation_factors(
    graph: Graph, found: Sequence[Product], statistics: Mapping[str, Statistics]
) -> dict[str, Array]:
    readers: dict[str, list[Node]] = defaultdict(list)
    for each in found:
        readers[each.input].append(each.node)
    absorbed = absorbing_layers(graph, {each.node.name for each in found})
    factors = {}
    for name, nodes in readers.items():
        axes = {node.op.channel_axis(len(graph.shapes[name])) for node in nodes}
        if name in graph.inputs or len(axes) > 1:
            continue
        chosen = choose_factors(statistics[name], nodes, is_free=name in absorbed)
        if chosen is not None:
            factors[name] = chosen
    return factors


def _tensor_scheme(statistics: Statistics, symmetric: bool) -> TensorScheme:
    quantiser = best_quantiser(statistics, symmetric)
    sample = statistics.sample
    errors = quantiser.reference(sample) - sample
    # Clipped values are too rare for a sample to show their mean effect, so they are left out.
    errors[np.abs(errors) > quantiser.scale] = 0
    return TensorScheme(quantiser, sample.mean(axis=1), errors.mean(axis=1))
