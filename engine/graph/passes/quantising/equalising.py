"""Equalise the channels of a tensor across layers, so that one scale suits them all.

Each channel is divided by a factor, and the weights that read it are multiplied by the same
factor. The float result does not change. This is the cross-layer equalisation of Nagel et al.
(2019), with factors taken from the activations, as in SmoothQuant (Xiao et al., 2022).
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from engine.graph import ops
from engine.graph.graph import Graph, Node
from engine.graph.ops import Array
from engine.graph.passes.editing import builder_like
from engine.graph.passes.quantising.layers import readers_of
from engine.graph.passes.quantising.ranges import ROUNDING_VARIANCE, relative_noise
from engine.graph.passes.quantising.statistics import Statistics

MIN_GAIN = 1.5
"""Equalising must divide the predicted noise by this, since it leaves channels less headroom."""
MIN_NOISE = 0.02
"""Below this predicted noise, a tensor is left as it is."""
MIN_NOISE_FOR_MULTIPLY = 0.05
"""Below this predicted noise, equalising is not worth a multiplication at run time."""
CLIPPING_PENALTY = 4.0
"""Clipping counts this much more than rounding, because it hits the strongest features."""
_SETTINGS = tuple(product((0.25, 0.5, 0.75, 1.0), (0.25, 1.0, 4.0)))
"""The pairs of a strength and a margin that are tried.

A channel's factor is (its peak + margin x the median peak) to the power of the strength.
"""
_SCALE_INVARIANT = ("relu", "leakyrelu")
"""For these activations, f(a x) = a f(x) if a is positive."""


def equalised_name(tensor: str) -> str:
    return f"{tensor}/equalised"


def choose_factors(statistics: Statistics, readers: Sequence[Node], is_free: bool) -> Array | None:
    """Return the factors with which the readers of a tensor are least noisy, or None for none.

    Stronger equalisation evens out the tensor, but makes the weights uneven and leaves a quiet
    channel less room to grow on new images. So the noise from all three is predicted. `is_free`
    says whether the layer that makes the tensor can absorb the factors.
    """
    layers = [node.op for node in readers if isinstance(node.op, ops.Conv | ops.Dense)]
    if len(layers) < len(readers) or not statistics.second_peaks.any():
        return None
    peaks = statistics.peaks
    second_peaks = statistics.second_peaks
    variances = statistics.variances
    magnitudes = np.abs(statistics.sample)
    lows = np.minimum(statistics.lows.min(axis=1), 0)
    highs = np.maximum(statistics.highs.max(axis=1), 0)
    models = [_NoiseModel(layer, variances) for layer in layers]

    def predicted_noise(strength: float, margin: float) -> float:
        factors = _factors(peaks, strength, margin)
        scale = ((highs / factors).max() - (lows / factors).min()) / 255
        rounding = ROUNDING_VARIANCE * np.square(scale * factors)
        # To estimate the clipping on new images, each channel's strongest image is taken as new.
        blind_factors = _factors(second_peaks, strength, margin)
        limits = blind_factors * (second_peaks / blind_factors).max()
        clipping = np.square(np.maximum(magnitudes - limits[:, None], 0)).mean(axis=1)
        input_noise = rounding + CLIPPING_PENALTY * clipping
        return max(model.output_noise(input_noise, factors) for model in models)

    plain_noise = predicted_noise(0, 1)
    if plain_noise < (MIN_NOISE if is_free else MIN_NOISE_FOR_MULTIPLY):
        return None
    noise, setting = min((predicted_noise(*setting), setting) for setting in _SETTINGS)
    return _factors(peaks, *setting) if MIN_GAIN * noise < plain_noise else None


def _factors(peaks: Array, strength: float, margin: float) -> Array:
    raised = peaks + margin * np.median(peaks[peaks > 0])
    return ((raised / raised.max()) ** strength).astype(np.float32)


def absorbing_layers(graph: Graph, readers: Collection[str]) -> dict[str, Node]:
    """Map tensors to the earlier layer whose filters can be divided in their place.

    That needs a tensor which only the layers named in `readers` read, and which a convolution or
    dense layer makes either directly or through an activation such as ReLU.
    """
    readers_by_tensor = readers_of(graph)
    found = {}
    for node in graph.nodes:
        if not isinstance(node.op, ops.Conv | ops.Dense) or node.output in graph.outputs:
            continue
        tensor = node.output
        after = readers_by_tensor[tensor]
        if len(after) == 1 and after[0].op.kind in _SCALE_INVARIANT:
            tensor = after[0].output
        rank = len(graph.shapes[tensor])
        if tensor not in graph.outputs and all(
            reader.name in readers and reader.op.channel_axis(rank) == node.op.channel_axis(rank)
            for reader in readers_by_tensor[tensor]
        ):
            found[tensor] = node
    return found


def equalised(graph: Graph, layers: Collection[str], factors: Mapping[str, Array]) -> Graph:
    """Return an equivalent float graph, in which the named layers read equalised tensors.

    `factors` has the channels' factors for each tensor to equalise. The equalised tensor is named
    by `equalised_name`. Other layers go on reading the original.
    """
    axes = {
        node.inputs[0]: node.op.channel_axis(len(graph.shapes[node.inputs[0]]))
        for node in graph.nodes
        if node.name in layers and node.inputs[0] in factors
    }
    absorbed = {x: node for x, node in absorbing_layers(graph, layers).items() if x in axes}
    divisors = {node.name: factors[tensor] for tensor, node in absorbed.items()}
    builder = builder_like(graph)
    for node in graph.nodes:
        op = node.op
        inputs = node.inputs
        if node.name in layers and inputs[0] in axes:
            op = with_inputs_multiplied(op, factors[inputs[0]])
            inputs = (equalised_name(inputs[0]),)
        if node.name in divisors:
            op = _with_filters_divided(op, divisors[node.name])
        outputs = [equalised_name(x) if x in absorbed else x for x in node.outputs]
        builder.layer(node.name, op, inputs, outputs)
        for tensor in outputs:
            if tensor in axes:
                inverse = along_axis(1 / factors[tensor], axes[tensor], len(graph.shapes[tensor]))
                constant = builder.constant(f"{tensor}/factors", inverse)
                name = f"{node.name}/equalise"
                builder.add(
                    name, ops.Binary("mul"), tensor, constant, output=equalised_name(tensor)
                )
    return replace(builder.build(graph.outputs, graph.tail), declared=graph.declared)


def along_axis(vector: Array, axis: int | None, rank: int) -> Array:
    """Reshape a vector so that it broadcasts along one axis of a tensor of this rank."""
    assert axis is not None
    return vector.reshape(-1, *[1] * (rank - 1 - axis))


def with_inputs_multiplied(op: ops.Op, factors: Array) -> ops.Op:
    """Multiply the weights of each input channel by its factor."""
    assert isinstance(op, ops.Conv | ops.Dense)
    weight = grouped_weight(op)
    scaled = weight * factors.reshape(len(weight), 1, -1, 1)
    return replace(op, weight=scaled.reshape(op.weight.shape))


def grouped_weight(op: ops.Conv | ops.Dense) -> Array:
    """Return the weights as [group][filter of the group][channel of the group][tap]."""
    groups = op.groups if isinstance(op, ops.Conv) else 1
    return op.weight.reshape(groups, len(op.weight) // groups, op.weight.shape[1], -1)


def _with_filters_divided(op: ops.Op, factors: Array) -> ops.Op:
    assert isinstance(op, ops.Conv | ops.Dense)
    bias = None if op.bias is None else op.bias / factors
    return replace(op, weight=op.weight / along_axis(factors, 0, op.weight.ndim), bias=bias)


class _NoiseModel:
    """Predicts the relative noise in a layer's output, taking its inputs to be independent."""

    def __init__(self, op: ops.Conv | ops.Dense, input_variances: Array) -> None:
        weight = grouped_weight(op)
        self._taps = weight.shape[3]
        self._energies = np.square(weight).sum(axis=3)
        self._largest = np.abs(weight).max(axis=3)
        self._variances = self._by_group(input_variances)
        self._signal = self._through_weights(input_variances)

    def output_noise(self, input_noise: Array, factors: Array) -> float:
        """`input_noise` is each channel's variance of error, before it is divided by its factor."""
        grouped_factors = self._by_group(factors)
        weight_scales = (self._largest * grouped_factors).max(axis=2) / 127
        input_power = self._taps * (self._variances / np.square(grouped_factors)).sum(axis=2)
        from_weights = ROUNDING_VARIANCE * np.square(weight_scales) * input_power
        return relative_noise(self._through_weights(input_noise) + from_weights, self._signal)

    def _by_group(self, vector: Array) -> Array:
        return vector.reshape(len(self._energies), 1, -1)

    def _through_weights(self, variances: Array) -> Array:
        return np.einsum("gfc,gc->gf", self._energies, self._by_group(variances)[:, 0])
