"""Infer from a graph's first layers which range of pixel values the network was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.graph.reference import evaluate
from engine.model import Model
from engine.origins import Clue, Origin
from engine.vision.preprocessing.presets import PRESETS

PixelRange = Literal["0-1", "0-255", "centred 0-255"]

_RANGE_TOLERANCE = 0.06
"""A calibrated range may miss the ends of a preset's range by this fraction of its width."""
_ACTIVATIONS = {"relu", "relu6", "leakyrelu", "prelu", "clip", "silu", "hardswish", "sigmoid"}

# These are the statistics of photos with values from 0 to 1, rounded from those of ImageNet.
_PIXEL_STD = 0.25
_NEIGHBOUR_CORRELATION = 0.9
_CHANNEL_CORRELATION = 0.9

_WEAKEST_RESPONSE = 0.025
"""A first layer that responds less than this to photos from 0 to 1 was trained on 0 to 255.

YuNet and YOLOX, which take 0 to 255, measure 0.002 and 0.016. Thirty other networks measure
from 0.07 up.
"""
_STRONG_RESPONSE = 0.4
"""Networks trained on 0 to 1 respond at least this much, since nothing scaled their input up."""
_CLEAR_CORRELATION = -0.55
"""Biases that follow the filters' sums this closely were learned to cancel the mean pixel."""
_MIN_FILTERS_FOR_CORRELATION = 8
_MIN_BYTE_MEAN = 40
"""Photos from 0 to 255 have a mean of about 115, so a lower cancelled mean shows centred pixels."""
_UNIT_MEAN_RANGE = (0.2, 0.6)
"""Photos from 0 to 1 have a mean of about 0.45."""

_NORMALISED_SPAN_RANGE = (0.9, 12)
"""Normalised white minus black is 1 for 0 to 1, about 4.4 for ImageNet, and more for a low std."""
_BYTE_SPAN_TOLERANCE = 2
_SUBTRACTED_MEAN_RANGE = (0.2, 0.7)
"""A mean that is subtracted from the pixels lies in this range, as a fraction of white."""
_MIN_RED_EXCESS = 0.03
"""ImageNet's mean is 0.08 higher for red than for blue. A smaller gap than this shows no order."""


@dataclass(frozen=True)
class _Affine:
    """A run of layers that computes `gain * x + shift` for each channel."""

    gain: Array
    shift: Array
    output: str
    reorders_channels: bool

    @property
    def is_identity(self) -> bool:
        return bool((self.gain == 1).all() and not self.shift.any())


def graph_clues(model: Model) -> Iterator[Clue]:
    """Yield what the layers ahead of the first convolution prove about the input."""
    if not model.image_shape:
        return
    graph = model.graph
    front = _affine_after(graph, graph.inputs[0], model.image_shape[2])
    if not front.is_identity:
        yield from _normalising_clue(graph, front)
        return
    quantiser = next((node.op for node in _readers(graph, front.output)), None)
    preset = _preset_in_range(graph, quantiser) if isinstance(quantiser, ops.Quantize) else None
    if preset:
        yield Clue(preset, Origin("evidence", "the range of its input quantiser"))


def quantised_input_clue(graph: Graph) -> Clue:
    """Return the normalisation for an input that is stored in 8 bits with one scale."""
    input_type = graph.type(graph.inputs[0])
    scale = input_type.scale[0]
    zero_point = input_type.unsigned.zero[0]
    # Unless the range is a known one, the bytes of an image are the quantised values.
    values = {"scale": (scale,), "mean": (zero_point * scale,), "std": (1.0,)}
    preset = _preset_in_range(graph, ops.Quantize.to(input_type))
    if preset and len(preset["mean"]) > 1:
        values = preset
    return Clue(values, Origin("evidence", "the range of its quantised input"))


def range_in_first_weights(graph: Graph, channels: int) -> PixelRange | None:
    """Return the range of pixels for which the first convolution's weights are scaled.

    Training, and batch norm above all, scales a layer to give values of about 1 and sets its
    biases to cancel the mean pixel. None means that the weights do not tell.
    """
    convolution = next((node for node in graph.nodes if isinstance(node.op, ops.Conv)), None)
    if not convolution or not _affine_after(graph, graph.inputs[0], channels).is_identity:
        return None
    op = convolution.op
    assert isinstance(op, ops.Conv)
    after = _affine_after(graph, convolution.output, len(op.weight))
    following = {node.op.kind for node in _readers(graph, after.output)}
    if not following & (_ACTIVATIONS | {"quantize"}):
        return None  # A later norm may undo any scale.

    weight = op.weight * after.gain.reshape(-1, 1, 1, 1)
    bias = after.shift + (0 if op.bias is None else op.bias * after.gain)
    response = _response_to_photos(weight)
    mean_pixel = _cancelled_mean(weight, bias)
    if 0 < response < _WEAKEST_RESPONSE:
        return "0-255" if mean_pixel > _MIN_BYTE_MEAN else "centred 0-255"
    return "0-1" if response > _STRONG_RESPONSE and _within(mean_pixel, _UNIT_MEAN_RANGE) else None


def _within(values: Array | float, bounds: tuple[float, float]) -> Any:
    """Return whether each value lies strictly between the bounds."""
    return (values > bounds[0]) & (values < bounds[1])


def _readers(graph: Graph, tensor: str) -> list[Node]:
    return [node for node in graph.nodes if tensor in node.inputs]


def _affine_after(graph: Graph, tensor: str, channels: int) -> _Affine:
    """Follow a tensor through the layers that only move it, or scale and shift its channels."""
    gain = np.ones(channels)
    shift = np.zeros(channels)
    reorders = False
    for node in graph.nodes:
        if tensor not in node.inputs:
            continue
        if isinstance(node.op, Movement) or node.op.kind == "identity":
            reorders |= not isinstance(node.op, ops.Transpose | ops.Reshape | ops.Unary)
        else:
            operands = _scale_and_shift(graph, node, tensor)
            if not operands or any(values.size not in (1, channels) for values in operands):
                break
            factor, addend = operands
            gain = gain * factor
            shift = shift * factor + addend
        tensor = node.output
    return _Affine(gain, shift, tensor, reorders)


def _scale_and_shift(graph: Graph, node: Node, tensor: str) -> tuple[Array, Array] | None:
    """Return what a layer multiplies `tensor` by and then adds, if that is all that it does."""
    op = node.op
    one = np.ones(1)
    zero = np.zeros(1)
    if isinstance(op, ops.BatchNorm):
        factor = op.gamma / np.sqrt(op.variance + op.eps)
        return factor, op.beta - op.mean * factor
    others = [graph.constants.get(name) for name in node.inputs if name != tensor]
    if not isinstance(op, ops.Binary) or len(others) != 1 or others[0] is None:
        return None
    value = others[0].ravel()
    comes_first = node.inputs[0] == tensor
    if op.kind == "add":
        return one, value
    if op.kind == "sub" and comes_first:
        return one, -value
    if op.kind == "mul" and value.all():
        return value, zero
    if op.kind == "div" and comes_first and value.all():
        return 1 / value, zero
    return None


def _normalising_clue(graph: Graph, front: _Affine) -> Iterator[Clue]:
    """Yield the range of pixels that the first layers turn into a usual normalised range."""
    for white, preset in (255.0, "0-255"), (1.0, "0-1"):
        with np.errstate(all="ignore"):
            span = front.gain * white
            subtracted = -front.shift / span  # This is a fraction of white.
        usual_span = _within(span, _NORMALISED_SPAN_RANGE) | (
            abs(span - 255) < _BYTE_SPAN_TOLERANCE
        )
        usual_centre = (abs(subtracted) < 1e-6) | _within(subtracted, _SUBTRACTED_MEAN_RANGE)
        if usual_span.all() and usual_centre.all():
            values = dict(PRESETS[preset])
            # Photos hold more red than blue, so a mean for each channel shows their order.
            excess = subtracted[0] - subtracted[-1]
            shows_order = len(subtracted) == 3 and abs(excess) > _MIN_RED_EXCESS
            first_channel = _first_channel_after(graph, front) if shows_order else None
            if first_channel in (0, 2):
                values["channels"] = "rgb" if (excess > 0) == (first_channel == 0) else "bgr"
            yield Clue(values, Origin("evidence", "its first layers, which normalise the pixels"))
            return


def _first_channel_after(graph: Graph, front: _Affine) -> int | None:
    """Return the channel that an image's first one becomes, as some networks swap red and blue."""
    if not front.reorders_channels:
        return 0
    shapes = graph.input_shape, graph.shapes[front.output]
    if len(graph.inputs) > 1 or any(shape.count(3) != 1 for shape in shapes):
        return None
    needed = {front.output}
    nodes = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            nodes.append(node)
            needed.update(node.inputs)
    first_layers = replace(graph, nodes=tuple(nodes[::-1]), outputs=(front.output,), tail=None)
    black = np.zeros(graph.input_shape, np.float32)
    lit = black.copy()
    np.moveaxis(lit, shapes[0].index(3), 0)[0] = 1
    change = evaluate(first_layers, lit)[0] - evaluate(first_layers, black)[0]
    changed = np.moveaxis(change, shapes[1].index(3), 0).reshape(3, -1).any(axis=1)
    return int(changed.argmax()) if changed.sum() == 1 else None


def _preset_in_range(graph: Graph, quantiser: ops.Quantize) -> dict[str, Any] | None:
    """Return the preset whose range of values is the one for which a quantiser was calibrated."""
    if quantiser.scale.size > 1:
        return None
    ends = (np.array([quantiser.low, quantiser.high]) - quantiser.zero[0]) * quantiser.scale[0]
    symmetric = _is_quantised_symmetrically(graph)
    matches = []
    for name in "0-1", "signed", "0-255", "imagenet", "caffe":
        preset = PRESETS[name]
        black = np.min(-np.divide(preset["mean"], preset["std"]))
        white = np.max((255 * preset["scale"][0] - np.array(preset["mean"])) / preset["std"])
        expected = np.array([-white if symmetric else black, white])
        if np.abs(ends - expected).max() <= _RANGE_TOLERANCE * np.ptp(expected):
            matches.append(preset)
    # A symmetric quantiser has the same range for 0 to 1 as for -1 to 1.
    return matches[0] if len(matches) == 1 else None


def _is_quantised_symmetrically(graph: Graph) -> bool:
    """Return whether every activation's zero point lies in the middle of its range."""
    quantisers = [node.op for node in graph.nodes if isinstance(node.op, ops.Quantize)]
    centred = ((np.abs(op.zero - (op.low + op.high) / 2) <= 0.5).all() for op in quantisers)
    return len(quantisers) > 1 and all(centred)


def _response_to_photos(weight: Array) -> float:
    """Return the standard deviation of a convolution's outputs, for photos from 0 to 1.

    It is the upper quartile over the filters, because many trained filters are dead.
    """
    channels, rows, columns = (np.arange(length) for length in weight.shape[1:])
    covariances = (
        np.where(channels[:, None] == channels, 1, _CHANNEL_CORRELATION),
        _NEIGHBOUR_CORRELATION ** np.abs(rows[:, None] - rows),
        _NEIGHBOUR_CORRELATION ** np.abs(columns[:, None] - columns),
    )
    variances = np.einsum("fabc,ax,by,cz,fxyz->f", weight, *covariances, weight, optimize=True)
    return _PIXEL_STD * float(np.sqrt(np.percentile(variances, 75)))


def _cancelled_mean(weight: Array, bias: Array) -> float:
    """Return the mean pixel that the biases cancel, or 0 if they clearly cancel none."""
    sums = weight.reshape(len(weight), -1).sum(axis=1)
    if len(sums) < _MIN_FILTERS_FOR_CORRELATION or not (sums.std() and bias.std()):
        return 0.0
    correlation = np.corrcoef(sums, bias)[0, 1]
    if correlation > _CLEAR_CORRELATION:
        return 0.0
    return float(-correlation * bias.std() / sums.std())
