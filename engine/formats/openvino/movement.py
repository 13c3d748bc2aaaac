"""Importers of OpenVINO's layers that move elements or read a shape."""

from collections.abc import Sequence

import numpy as np

from engine.formats.importing.operators import blocks, movement
from engine.formats.importing.operators.movement import Pads
from engine.formats.importing.values import Symbol, Value, positive_axis, reshape, transpose
from engine.formats.openvino.layer import Importer, IrLayer, held_type
from engine.graph.ops.base import require


def _reshape(layer: IrLayer) -> Value:
    target = layer.integer_input(1, "shape")
    return movement.reshape_to(layer.x, target, zero_copies=layer.flag("special_zero"))


def _squeeze(layer: IrLayer) -> Value:
    axes = [] if layer.optional(1) is None else layer.integer_input(1, "axes")
    return movement.squeeze(layer.x, axes)


def _split(layer: IrLayer) -> list[Value]:
    (axis,) = layer.integer_input(1, "axis")
    if layer.optional(2) is None:
        sizes = [layer.x.shape[axis] // layer.output_count] * layer.output_count
    else:
        sizes = layer.integer_input(2, "sizes")
    return movement.split(layer.x, axis, sizes)


def _slice(layer: IrLayer) -> Value:
    starts, stops, steps = (layer.integer_input(index, "bounds") for index in (1, 2, 3))
    axes = range(len(starts)) if layer.optional(4) is None else layer.integer_input(4, "axes")
    return movement.slice_axes(layer.x, starts, stops, axes, steps)


def _strided_slice(layer: IrLayer) -> Value:
    starts = layer.integer_input(1, "bounds")
    stops = layer.integer_input(2, "bounds")
    steps = [1] * len(starts) if layer.optional(3) is None else layer.integer_input(3, "steps")
    masks = {name: _bits(layer.integers(f"{name}_mask")) for name in movement.MASKS}
    if not isinstance(layer.x, Symbol):  # In folding, OpenVINO takes a removed axis at its start.
        masks["begin"] &= ~masks["shrink_axis"]
    return movement.strided_slice(layer.x, movement.strided_axes(starts, stops, steps, masks))


def _bits(flags: Sequence[int]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def _broadcast(layer: IrLayer) -> Value:
    x = layer.x
    target = layer.integer_input(1, "shape")
    layer.inputs.ignore(2)  # Only the explicit mode has a use for it.
    if layer.choice("mode", "numpy", "bidirectional", "explicit") == "explicit":
        lengths = dict(zip(layer.integer_input(2, "axes"), x.shape, strict=True))
        x = reshape(x, [lengths.get(axis, 1) for axis in range(len(target))])
    return movement.broadcast(x, target)


def _tile(layer: IrLayer) -> Value:
    """Import a Tile.

    The input or the repeats are extended at the front, to the rank of the other.
    """
    repeats = layer.integer_input(1, "repeats")
    x = reshape(layer.x, (1,) * (len(repeats) - layer.x.ndim) + layer.x.shape)
    return movement.tile(x, [1] * (x.ndim - len(repeats)) + repeats)


def _pad(layer: IrLayer) -> Value:
    before = layer.integer_input(1, "padding")
    after = layer.integer_input(2, "padding")
    pads = list(zip(before, after, strict=True))
    mode = layer.choice("pad_mode", "constant", "edge", "reflect", "symmetric")
    has_value = layer.optional(3) is not None
    if mode == "constant":
        return movement.pad(
            layer.x, pads, value=layer.scalar_input(3, "value") if has_value else 0.0
        )
    # It mirrors the whole input, and cuts by negative amounts only afterwards.
    added = [(max(first, 0), max(last, 0)) for first, last in pads]
    if mode == "symmetric" and max(before + after) > 1:
        y = movement.symmetric_pad(layer.x, added)
    else:
        y = movement.pad(layer.x, added, "reflect" if mode == "reflect" else "edge")
    return movement.pad(y, [(min(first, 0), min(last, 0)) for first, last in pads])


def _shuffle_channels(layer: IrLayer) -> Value:
    x = layer.x
    axis = positive_axis(layer.integer("axis", 1), x.ndim)
    groups = layer.integer("group", 1)
    y = reshape(x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))
    return reshape(transpose(y, (*range(axis), axis + 1, axis, *range(axis + 2, y.ndim))), x.shape)


def _block_settings(layer: IrLayer) -> tuple[int, bool]:
    depth_first = layer.choice("mode", "blocks_first", "depth_first") == "depth_first"
    return layer.integer("block_size", 1), depth_first


def _roll(layer: IrLayer) -> Value:
    x = layer.x
    axes = layer.integer_input(2, "axes")
    shifts = np.broadcast_to(layer.integer_input(1, "shifts"), len(axes)).tolist()
    for axis, shift in zip(axes, shifts, strict=True):
        length = x.shape[axis]
        cut = -shift % length
        if cut:
            parts = movement.part(x, cut, length, axis), movement.part(x, 0, cut, axis)
            x = movement.concat(parts, axis)
    return x


def _image_patches(layer: IrLayer) -> Value:
    """Import the form of ExtractImagePatches in which YOLOv2's reorg comes from TensorFlow."""
    size = layer.integers("sizes")
    are_adjacent = size == layer.integers("strides") and layer.integers("rates") == [1, 1]
    require(are_adjacent and size[0] == size[1], "only square patches side by side are supported")
    divides = not any(length % size[0] for length in layer.x.shape[2:])
    require(divides, "its patches must cover its input exactly")
    layer.attributes.ignore("auto_pad")  # Such patches need no padding.
    return blocks.space_to_depth(layer.x, size[0])


def _reorg_yolo(layer: IrLayer) -> Value:
    """Import Darknet's [reorg], which mistakes its input's shape."""
    batch, channels, height, width = layer.x.shape
    stride = layer.integer("stride")
    y = reshape(layer.x, (batch, channels // stride**2, height, stride, width, stride))
    shape = batch, channels * stride**2, height // stride, width // stride
    return reshape(transpose(y, (0, 3, 5, 1, 2, 4)), shape)


def _range(layer: IrLayer) -> Value:
    bounds = [layer.constant(index, "bounds") for index in range(3)]
    if layer.text("output_type"):
        bounds = [each.astype(held_type(layer.text("output_type"))) for each in bounds]
    return movement.arange(*bounds)


def _blocks_and_pads(layer: IrLayer) -> tuple[list[int], Pads]:
    """Return a block size and the padding for every axis after the batch."""
    sizes, before, after = (layer.integer_input(n, "blocks and padding")[1:] for n in (1, 2, 3))
    return sizes, list(zip(before, after, strict=True))


def _transpose(layer: IrLayer) -> Value:
    order = layer.integer_input(1, "order") or range(layer.x.ndim)[::-1]
    return movement.merged_transpose(layer.x, order)


IMPORTERS: dict[str, Importer] = {
    "BatchToSpace": lambda layer: blocks.batch_to_space(layer.x, *_blocks_and_pads(layer)),
    "Broadcast": _broadcast,
    "Concat": lambda layer: movement.concat(layer.all(), layer.integer("axis")),
    "DepthToSpace": lambda layer: blocks.depth_to_space(layer.x, *_block_settings(layer)),
    "ExtractImagePatches": _image_patches,
    "Pad": _pad,
    "Range": _range,
    "ReorgYolo": _reorg_yolo,
    "Reshape": _reshape,
    "Roll": _roll,
    "ShapeOf": lambda layer: np.array(layer.x.shape, np.int64),
    "ShuffleChannels": _shuffle_channels,
    "Slice": _slice,
    "SpaceToBatch": lambda layer: blocks.space_to_batch(layer.x, *_blocks_and_pads(layer)),
    "SpaceToDepth": lambda layer: blocks.space_to_depth(layer.x, *_block_settings(layer)),
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": lambda layer: movement.unsqueeze(layer.x, layer.integer_input(1, "axes")),
    "VariadicSplit": _split,
}
