"""Convert between TFLite's NHWC images and the graph's NCHW ones.

A convolution's result is returned as a transpose to NHWC, and the next convolution undoes that
transpose. Layers in between work on the NCHW tensor too, so no transpose stays in the graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from engine.formats.importing.operators.movement import channels_first_source, merged_transpose
from engine.formats.importing.values import Value, reshape, transpose
from engine.graph.ops.base import require

T = TypeVar("T")

Axes = Sequence[int]
"""For each axis of a tensor in the file, the axis that it is in the graph."""

NCHW_AXES = (0, 2, 3, 1)


def is_held_as_nchw(x: Value) -> bool:
    return channels_first_source(x) is not None


def to_nchw(x: Value) -> Value:
    """Move the channels first, in an image or in a tensor that broadcasts against one."""
    require(x.ndim <= 4, "it needs an image of four axes")
    return merged_transpose(reshape(x, (1,) * (4 - x.ndim) + x.shape), (0, 3, 1, 2))


def to_nhwc(x: Value) -> Value:
    return transpose(x, NCHW_AXES)


def in_graph_layout(function: Callable[..., Any], *inputs: Value) -> Any:
    """Call `function(axes, *inputs)`, on NCHW tensors if one of the inputs is held as such."""
    rank = max(x.ndim for x in inputs)
    if rank != 4 or not any(map(is_held_as_nchw, inputs)):
        return function(range(rank), *inputs)
    results = function(NCHW_AXES, *(x if x.shape == () else to_nchw(x) for x in inputs))
    return [to_nhwc(y) for y in results] if isinstance(results, list) else to_nhwc(results)


def elementwise(function: Callable[..., Value], *inputs: Value) -> Value:
    """Apply an elementwise function in the layout in which its inputs are held."""
    return in_graph_layout(lambda _, *tensors: function(*tensors), *inputs)


def reordered(values: Sequence[T], axes: Axes) -> list[T]:
    """Put one value for each of the file's axes into the order of the graph's axes."""
    return [values[axes.index(axis)] for axis in range(len(values))]
