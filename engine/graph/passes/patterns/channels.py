"""Recognise a channel shuffle: reshapes and transposes that only reorder one axis."""

import math

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.ops import Shape
from engine.graph.passes.patterns.matching import Matcher

_MOVEMENTS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Gather)
_MOST_LAYERS = 6


def shuffle(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match a run of layers that ends in a reshape, and picks the same channels in every pixel.

    Exporters order those layers in many ways, so they are run on the indices of the elements.
    """
    shapes = matcher.graph.shapes
    result = shapes[last.output]
    if len(result) != 4 or not isinstance(last.op, ops.Reshape):
        return None
    run = [last]
    while len(run) < _MOST_LAYERS:
        earlier = matcher.makers.get(run[0].inputs[0])
        if not (earlier and isinstance(earlier.op, _MOVEMENTS)):
            break
        run.insert(0, earlier)
        (source,) = earlier.inputs
        if gather := _as_gather(run, shapes[source], result):
            matcher.nodes += run
            return gather, [source]
    return None


def _as_gather(run: list[Node], source: Shape, result: Shape) -> ops.Gather | None:
    # The channels are the second axis, or the last in an export from TensorFlow.
    axes = [axis for axis in (1, 3) if _without(source, axis) == _without(result, axis)]
    transposes = any(isinstance(node.op, ops.Transpose) for node in run)
    if not (len(source) == len(result) and axes and transposes):
        return None
    indices = np.arange(math.prod(source), dtype=np.int32).reshape(source)
    moved = indices
    for node in run:
        moved = node.op.reference(moved)
    for axis in axes:
        first_pixel = np.moveaxis(moved, axis, -1)[0, 0, 0]
        channels = np.unravel_index(first_pixel, source)[axis]
        reorders = not np.array_equal(channels, np.arange(source[axis]))
        if reorders and np.array_equal(moved, indices.take(channels, axis)):
            return ops.Gather(axis, channels)
    return None


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]
