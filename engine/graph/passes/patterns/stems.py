"""Recognise a first layer that stacks blocks of pixels as channels, and then convolves those.

That is one convolution with a larger window and stride, which reads the image as it is. YOLOX and
early YOLOv5 spell the stacking as slices and a concat, and others as reshapes and a transpose.
"""

import math
from dataclasses import replace

import numpy as np

from engine.graph import ops
from engine.graph.graph import Node
from engine.graph.ops import Array
from engine.graph.passes.patterns.matching import Matcher

_MOVEMENTS = (ops.Concat, ops.Reshape, ops.Slice, ops.Transpose)
_BLOCK = 2
"""The width of a block. Larger ones give enough channels to fill a vector."""
_MOST_CHANNELS = 4
_MOST_LAYERS = 12
_LARGEST_WINDOW = 7


def space_to_depth(matcher: Matcher, last: Node) -> tuple[ops.Op, list[str]] | None:
    """Match by running the layers before a convolution on the indices of the image's elements."""
    graph = matcher.graph
    conv = last.op
    if not isinstance(conv, ops.Conv) or conv.groups > 1 or graph.quantised:
        return None
    window = conv.window
    batch, stacked, height, width = graph.shapes[last.inputs[0]]
    channels, remainder = divmod(stacked, _BLOCK**2)
    if remainder or channels > _MOST_CHANNELS or window.dilation != (1, 1):
        return None
    if max(*window.size, *window.stride) > _LARGEST_WINDOW:
        return None
    shape = batch, channels, height * _BLOCK, width * _BLOCK
    indices = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    sources: set[str] = set()

    def moved(name: str) -> Array | None:
        if graph.shapes[name] == shape:
            sources.add(name)
            return indices
        node = matcher.makers.get(name)
        if not (node and isinstance(node.op, _MOVEMENTS)) or len(matcher.nodes) > _MOST_LAYERS:
            return None
        matcher.nodes.append(node)
        inputs = [x for x in map(moved, node.inputs) if x is not None]
        return node.op.reference(*inputs) if len(inputs) == len(node.inputs) else None

    actual = moved(last.inputs[0])
    if actual is None or len(sources) != 1:
        return None
    _, planes, rows, columns = np.unravel_index(actual[0, :, 0, 0], shape)
    if max(*rows, *columns) >= _BLOCK:
        return None
    weight = np.zeros((len(conv.weight), channels, *(_BLOCK * n for n in window.size)), np.float32)
    for channel, (plane, row, column) in enumerate(zip(planes, rows, columns, strict=True)):
        if not np.array_equal(actual[:, channel], indices[:, plane, row::_BLOCK, column::_BLOCK]):
            return None
        weight[:, plane, row::_BLOCK, column::_BLOCK] += conv.weight[:, channel]
    top, left, bottom, right = (_BLOCK * n for n in window.pads)
    stride = _BLOCK * window.stride[0], _BLOCK * window.stride[1]
    larger = ops.Window((weight.shape[2], weight.shape[3]), stride, (top, left, bottom, right))
    return replace(conv, weight=weight, window=larger), [*sources]
