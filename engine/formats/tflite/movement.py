"""Importers of TFLite's operators that move elements or make constants."""

import numpy as np

from engine.formats.importing.operators import blocks, movement
from engine.formats.importing.operators.indexing import gather, gather_nd
from engine.formats.importing.operators.movement import Pads
from engine.formats.importing.values import Symbol, Value, positive_axis, reshape
from engine.formats.tflite.layer import Importer, TfliteLayer
from engine.formats.tflite.layout import (
    NCHW_AXES,
    Axes,
    in_graph_layout,
    is_held_as_nchw,
    reordered,
    to_nchw,
    to_nhwc,
)
from engine.graph.ops.base import require

_REFLECT = 0
_SYMMETRIC = 1


def _reshape(layer: TfliteLayer) -> Value:
    """Import a RESHAPE.

    The new shape is an input, or in older files an option, or else only the output's.
    """
    given = layer.optional(1)
    option = layer.option("new_shape", None)
    if given is not None and given.ndim == 1:
        return movement.reshape_to(layer.x, layer.integer_input(1, "shape"))
    if option == [0]:  # That is how those files write a scalar's shape.
        return reshape(layer.x, ())
    return movement.reshape_to(layer.x, option or layer.output.shape)


def _concat(layer: TfliteLayer) -> Value:
    parts = [layer.finished(x, layer.output) for x in layer.all()]
    axis = layer.option("axis")
    return in_graph_layout(lambda axes, *xs: movement.concat(xs, axes[axis]), *parts)


def _pack(layer: TfliteLayer) -> Value:
    axis = layer.option("axis")
    return movement.concat([movement.unsqueeze(x, [axis]) for x in layer.all()], axis)


def _split(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    return in_graph_layout(lambda axes, x: movement.split(x, axes[axis], sizes), x)


def _split_evenly(layer: TfliteLayer) -> list[Value]:
    (axis,) = layer.integer_input(0, "axis")
    count = len(layer.output_tensors)
    return _split(layer[1], axis, [layer[1].shape[axis] // count] * count)


def _split_by_sizes(layer: TfliteLayer) -> list[Value]:
    (axis,) = layer.integer_input(2, "axis")
    return _split(layer.x, axis, layer.integer_input(1, "sizes"))


def _unpack(layer: TfliteLayer) -> list[Value]:
    axis = layer.option("axis")
    parts = _split(layer.x, axis, [1] * len(layer.output_tensors))
    return [movement.squeeze(part, [axis]) for part in parts]


def _slice(layer: TfliteLayer) -> Value:
    starts = layer.integer_input(1, "start")
    sizes = layer.integer_input(2, "size")
    stops = [
        length if size < 0 else start + size
        for start, size, length in zip(starts, sizes, layer.x.shape, strict=True)
    ]
    steps = [1] * len(starts)
    return in_graph_layout(
        lambda axes, x: movement.slice_axes(x, starts, stops, axes, steps), layer.x
    )


def _strided_slice(layer: TfliteLayer) -> Value:
    starts, stops, steps = (layer.integer_input(index, "bounds") for index in (1, 2, 3))
    if layer.option("offset"):
        stops = [start + length for start, length in zip(starts, stops, strict=True)]
    masks = {name: layer.option(f"{name}_mask") for name in movement.MASKS}
    entries = movement.strided_axes(starts, stops, steps, masks)
    if len(entries) != layer.x.ndim or any(entry.role != "slice" for entry in entries):
        return movement.strided_slice(layer.x, entries)
    return in_graph_layout(
        lambda axes, x: movement.strided_slice(x, reordered(entries, axes)), layer.x
    )


def _pads(layer: TfliteLayer, index: int = 1) -> list[list[int]]:
    return np.reshape(layer.integer_input(index, "padding"), (-1, 2)).tolist()


def _pad(layer: TfliteLayer, mode: movement.PadMode = "constant") -> Value:
    pads = _pads(layer)
    value = 0.0 if layer.optional(2) is None else layer.scalar_input(2, "value")

    def pad(axes: Axes, x: Value) -> Value:
        return movement.pad(x, reordered(pads, axes), mode, value)

    if layer.x.ndim == 4 and not any(pads[0] + pads[3]):
        # Such padding is for a convolution, which can merge it if it is applied in NCHW.
        return to_nhwc(pad(NCHW_AXES, to_nchw(layer.x)))
    return in_graph_layout(pad, layer.x)


def _mirror_pad(layer: TfliteLayer) -> Value:
    mode = layer.option("mode")
    if mode == _REFLECT:
        return _pad(layer, "reflect")
    require(mode == _SYMMETRIC, f"its mode {mode} is not supported")
    pads = _pads(layer)
    return in_graph_layout(
        lambda axes, x: movement.symmetric_pad(x, reordered(pads, axes)), layer.x
    )


def _gather(layer: TfliteLayer) -> Value:
    x = layer.x
    indices = layer[1]
    axis = positive_axis(layer.option("axis"), x.ndim)
    batch_axes = layer.option("batch_dims")
    if is_held_as_nchw(x) and indices.ndim == 1 and not batch_axes:
        return to_nhwc(gather(to_nchw(x), indices, NCHW_AXES[axis]))
    return gather(x, indices, axis, batch_axes)


def _reverse(layer: TfliteLayer) -> Value:
    chosen = layer.integer_input(1, "axes")
    return in_graph_layout(
        lambda axes, x: movement.reverse(x, [axes[axis] for axis in chosen]), layer.x
    )


def _tile(layer: TfliteLayer) -> Value:
    repeats = layer.integer_input(1, "repeats")
    return in_graph_layout(lambda axes, x: movement.tile(x, reordered(repeats, axes)), layer.x)


def _transpose(layer: TfliteLayer) -> Value:
    order = [positive_axis(axis, layer.x.ndim) for axis in layer.integer_input(1, "order")]
    return movement.merged_transpose(layer.x, order)


def _blocks_and_pads(layer: TfliteLayer) -> tuple[list[int], Pads]:
    """Return a block size and the padding for every axis after the batch."""
    sizes = layer.integer_input(1, "blocks")
    rest = layer.x.ndim - 1 - len(sizes)
    return sizes + [1] * rest, _pads(layer, 2) + [[0, 0]] * rest


def _depth_to_space(layer: TfliteLayer) -> Value:
    return to_nhwc(blocks.depth_to_space(to_nchw(layer.x), layer.option("block_size")))


def _space_to_depth(layer: TfliteLayer) -> Value:
    return to_nhwc(blocks.space_to_depth(to_nchw(layer.x), layer.option("block_size")))


def _broadcast_shapes(layer: TfliteLayer) -> Value:
    shapes = layer.integer_input(0, "shape"), layer.integer_input(1, "shape")
    return np.array(np.broadcast_shapes(*shapes))


def _zeros_like(layer: TfliteLayer) -> Value:
    x = layer.x
    return movement.broadcast(
        np.zeros((), np.float32 if isinstance(x, Symbol) else x.dtype), x.shape
    )


def _range(layer: TfliteLayer) -> Value:
    return movement.arange(*(layer.constant(index, "bounds") for index in range(3)))


IMPORTERS: dict[str, Importer] = {
    "BATCH_TO_SPACE_ND": lambda layer: blocks.batch_to_space(layer.x, *_blocks_and_pads(layer)),
    "BROADCAST_ARGS": _broadcast_shapes,
    "BROADCAST_TO": lambda layer: movement.broadcast(layer.x, layer.integer_input(1, "shape")),
    "CONCATENATION": _concat,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EXPAND_DIMS": lambda layer: movement.unsqueeze(layer.x, layer.integer_input(1, "axis")),
    "FILL": lambda layer: movement.broadcast(layer[1], layer.integer_input(0, "shape")),
    "GATHER": _gather,
    "GATHER_ND": lambda layer: gather_nd(layer.x, layer[1]),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "RANK": lambda layer: np.array(layer.x.ndim, np.int32),
    "RESHAPE": _reshape,
    "REVERSE_V2": _reverse,
    "SHAPE": lambda layer: np.array(layer.x.shape, layer.output.dtype),
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": lambda layer: blocks.space_to_batch(layer.x, *_blocks_and_pads(layer)),
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPLIT": _split_evenly,
    "SPLIT_V": _split_by_sizes,
    "SQUEEZE": lambda layer: movement.squeeze(layer.x, layer.option("squeeze_dims", [])),
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}
