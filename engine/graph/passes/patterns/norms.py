"""Recognise normalisations in the various forms that exporters write."""

import math
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.ops import Array, Shape
from engine.graph.passes.patterns.matching import Matcher, both_orders

_MEANS = ("reducemean", "globalavg")
_LONGEST_ROW = 8192
"""Longer rows are too large for one work-group."""
_TO_CHANNELS_LAST = (0, 2, 3, 1)


class _Norm(NamedTuple):
    """A normalisation of the tensor `source`, followed by a product and a sum with constants."""

    source: str
    axes: tuple[int, ...]
    eps: float
    gamma: Array
    beta: Array

    def vectors(self, shape: Shape, axes: tuple[int, ...]) -> tuple[Array, Array] | None:
        """Return gamma and beta for each index of `axes`, unless they vary along another axis."""
        along = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
        if np.broadcast_shapes(along, self.gamma.shape, self.beta.shape) != along:
            return None
        gamma, beta = (np.broadcast_to(v, along).ravel() for v in (self.gamma, self.beta))
        return gamma.astype(np.float32), beta.astype(np.float32)


def layer_norm(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match a norm over one axis, with any product and sum with vectors along that axis."""
    norm = _norm(matcher, last)
    if not norm or len(norm.axes) != 1:
        return None
    (axis,) = norm.axes
    shape = matcher.graph.shapes[norm.source]
    vectors = norm.vectors(shape, norm.axes)
    if not (vectors and 1 < shape[axis] <= _LONGEST_ROW):
        return None
    return ops.LayerNorm(axis, *vectors, norm.eps), [norm.source]


def group_norm(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match a norm over the pixels of each group of channels, with or without reshapes around."""
    if not isinstance(last.op, ops.Reshape):
        return _instance_norm(matcher, last)
    shapes = matcher.graph.shapes
    inner = matcher.through(last.inputs[0], "add", "mul", "normalize")
    norm = inner and _norm(matcher, inner)
    reshape = norm and matcher.through(norm.source, "reshape")
    if not (norm and reshape):
        return None
    (source,) = reshape.inputs
    shape = shapes[source]
    grouped = shapes[norm.source]
    rank = len(grouped)
    if shape != shapes[last.output] or min(len(shape), rank) < 3 or shape[0] != grouped[0]:
        return None
    if norm.axes == tuple(range(2, rank)) and shape[1] % grouped[1] == 0:
        axis = 1
        groups = grouped[1]
        channel_axes = (1, 2) if grouped[1] * grouped[2] == shape[1] else (1,)
    elif norm.axes == (*range(1, rank - 2), rank - 1) and math.prod(grouped[-2:]) == shape[-1]:
        axis = len(shape) - 1
        groups = grouped[-2]
        channel_axes = (rank - 2, rank - 1)
    else:
        return None
    if not (vectors := norm.vectors(grouped, channel_axes)):
        return None
    gamma, beta = (vector.repeat(shape[axis] // len(vector)) for vector in vectors)
    return ops.GroupNorm(axis, groups, gamma, beta, norm.eps), [source]


def _instance_norm(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match a norm over each plane of an image, or over all of an image, which is one group."""
    norm = _norm(matcher, last)
    shape = matcher.graph.shapes[last.output]
    if not norm or len(shape) != 4 or min(shape[1:]) == 1:
        return None
    axes = norm.axes[1:] if norm.axes[0] == 0 and shape[0] == 1 else norm.axes
    axis = _channel_axis(matcher, norm.source)
    if axis is None or not (vectors := norm.vectors(shape, (axis,))):
        return None
    if axes == (1, 2, 3):
        return ops.GroupNorm(axis, 1, *vectors, norm.eps), [norm.source]
    if {*axes, axis} == {1, 2, 3}:
        return ops.GroupNorm(axis, shape[axis], *vectors, norm.eps), [norm.source]
    return None


def _channel_axis(matcher: Matcher, name: str) -> int | None:
    """Return the axis of an image that will be innermost, or None if that is not known."""
    shapes = matcher.graph.shapes
    while node := matcher.makers.get(name):
        if isinstance(node.op, ops.Transpose):
            return 3 if node.op.order == _TO_CHANNELS_LAST else 1
        if axis := node.op.channel_axis(4):
            return axis
        images = [each for each in node.inputs if len(shapes[each]) == 4]
        if not images or isinstance(node.op, ops.Reshape):
            return None
        name = max(images, key=lambda each: math.prod(shapes[each]))
    return None


def _norm(matcher: Matcher, last: Node) -> _Norm | None:
    """Match a `Normalize` with any product and sum with constants, or TensorFlow's form of that."""
    constants = matcher.graph.constants
    if last.op.kind == "add" and constants.keys().isdisjoint(last.inputs):
        norm = _folded_norm(matcher, last)
    else:
        node: Node | None = last
        affine = {"mul": np.ones(()), "add": np.zeros(())}
        for kind in "add", "mul":
            if node and node.op.kind == kind:
                if not (pair := _with_constant(matcher, node)):
                    return None
                affine[kind] = pair[1]
                node = matcher.through(pair[0], "mul", "normalize")
        if not (node and isinstance(node.op, ops.Normalize) and node.op.axes):
            return None
        axes = tuple(sorted(node.op.axes))
        norm = _Norm(node.inputs[0], axes, node.op.eps, affine["mul"], affine["add"])
    shapes = matcher.graph.shapes
    return norm if norm and shapes[norm.source] == shapes[last.output] else None


def _folded_norm(matcher: Matcher, last: Node) -> _Norm | None:
    """Match x * factor + (beta - mean * factor), where factor is gamma / sqrt(variance + eps)."""
    kinds = {matcher.makers[x].op.kind: x for x in last.inputs if x in matcher.makers}
    product = matcher.through(kinds.get("mul", ""), "mul")
    shift = matcher.through(kinds.get("sub", ""), "sub")
    scaled_mean = shift and matcher.through(shift.inputs[1], "mul")
    if not (product and shift and scaled_mean and shift.inputs[0] in matcher.graph.constants):
        return None
    shared = set(product.inputs) & set(scaled_mean.inputs)
    if len(shared) != 1 or len({*product.inputs, *scaled_mean.inputs}) != 3:
        return None
    (factor,) = shared
    (source,) = set(product.inputs) - shared
    (mean,) = set(scaled_mean.inputs) - shared
    gamma = np.ones(())
    if (scaling := matcher.through(factor, "mul")) and (pair := _with_constant(matcher, scaling)):
        factor, gamma = pair
    spread = _spread(matcher, _inverse_root(matcher, factor))
    if not spread or spread[0] != source or _mean(matcher, mean) != spread[:2]:
        return None
    return _Norm(*spread, gamma, matcher.graph.constants[shift.inputs[0]])


def _with_constant(matcher: Matcher, node: Node) -> tuple[str, Array] | None:
    constants = matcher.graph.constants
    return next(((x, constants[c]) for x, c in both_orders(node) if c in constants), None)


def normalize(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match (x - mean) / sqrt(variance + eps)."""
    if last.op.kind == "div":
        centred = last.inputs[0]
        spread = _root(matcher, last.inputs[1])
    elif last.op.kind == "mul":
        pairs = ((a, _inverse_root(matcher, b)) for a, b in both_orders(last))
        centred, spread = next((pair for pair in pairs if pair[1]), ("", None))
    else:
        return None
    found = _spread(matcher, spread)
    if found and _centred(matcher, centred) == found[:2]:
        return ops.Normalize(found[1], found[2]), [found[0]]
    return None


def _spread(matcher: Matcher, name: str | None) -> tuple[str, tuple[int, ...], float] | None:
    """Match a variance plus eps, and return the tensor, the variance's axes and eps."""
    padded = matcher.with_number(name, "add") if name else None
    variance = padded and _mean(matcher, padded[0])
    square = variance and matcher.through(variance[0], "mul")
    if not (padded and variance and square and square.inputs[0] == square.inputs[1]):
        return None
    found = _centred(matcher, square.inputs[0])
    return (*found, padded[1]) if found and found[1] == variance[1] else None


def _mean(matcher: Matcher, name: str) -> tuple[str, tuple[int, ...]] | None:
    """Match a mean that keeps its axes, and return the tensor and those axes."""
    mean = matcher.through(name, *_MEANS)
    if mean and isinstance(mean.op, ops.Reduce) and mean.op.keep:
        return mean.inputs[0], tuple(sorted(mean.op.axes))
    return None


def _root(matcher: Matcher, name: str) -> str | None:
    node = matcher.through(name, "sqrt")
    return node.inputs[0] if node else None


def _inverse_root(matcher: Matcher, name: str) -> str | None:
    if power := matcher.with_number(name, "pow"):
        return power[0] if power[1] == -0.5 else None
    node = matcher.through(name, "reciprocal", "div")
    inverts = node and (node.op.kind == "reciprocal" or matcher.number(node.inputs[0]) == 1)
    return _root(matcher, node.inputs[-1]) if node and inverts else None


def _centred(matcher: Matcher, name: str) -> tuple[str, tuple[int, ...]] | None:
    """Match a tensor minus its mean, and return that tensor and the axes of the mean."""
    # tf2onnx subtracts the mean of a whole tensor before the transpose that the mean reads.
    transpose = matcher.through(name, "transpose")
    difference = matcher.through(transpose.inputs[0] if transpose else name, "sub")
    mean = difference and _mean(matcher, difference.inputs[1])
    if not (difference and mean):
        return None
    if not transpose:
        return mean if mean[0] == difference.inputs[0] else None
    twin = matcher.makers.get(mean[0])
    same = twin and twin.op.kind == "transpose" and twin.op.settings == transpose.op.settings
    is_number = math.prod(matcher.graph.shapes[difference.inputs[1]]) == 1
    return mean if twin and same and is_number and twin.inputs == difference.inputs[:1] else None
