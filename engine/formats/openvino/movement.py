"""OpenVINO's layers that move elements, choose them, or read a shape."""

import math

import numpy as np

from engine.formats.foreign import words
from engine.formats.foreign.words import call, call_all, constant, shaped
from engine.formats.onnx.importers.selection import gather
from engine.formats.onnx.layer import Value, reshape, transpose
from engine.formats.openvino.layer import Layer, Meaning, numpy_type
from engine.graph.ops.base import require


def _int64(n: Layer, index: int, role: str) -> Value:
    return np.array(n.whole(index, role), np.int64)


def _reshape(n: Layer) -> Value:
    target = n.whole(1, "shape")
    if n.flag("special_zero"):
        target = [length or n.x.shape[axis] for axis, length in enumerate(target)]
    if -1 in target:
        target[target.index(-1)] = math.prod(n.x.shape) // -math.prod(target)
    return shaped(n.x, target)


def _squeeze(n: Layer) -> Value:
    named = [] if n.optional(1) is None else n.whole(1, "axes")
    axes = [axis % max(n.x.ndim, 1) for axis in named] or range(n.x.ndim)
    return shaped(
        n.x, [size for axis, size in enumerate(n.x.shape) if size != 1 or axis not in axes]
    )


def _split(n: Layer) -> list[Value]:
    (axis,) = n.whole(1, "axis")
    length = n.x.shape[axis]
    sizes = [length // n.outputs] * n.outputs if n.optional(2) is None else n.whole(2, "sizes")
    sizes = [length - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return call_all("Split", n.x, sizes, outputs=len(sizes), axis=axis)


def _slice(n: Layer) -> Value:
    axes = None if n.optional(4) is None else _int64(n, 4, "axes")
    return call(
        "Slice", n.x, _int64(n, 1, "bounds"), _int64(n, 2, "bounds"), axes, _int64(n, 3, "steps")
    )


def _strided_slice(n: Layer) -> Value:
    starts, stops = n.whole(1, "bounds"), n.whole(2, "bounds")
    steps = [1] * len(starts) if n.optional(3) is None else n.whole(3, "steps")
    names = "begin", "end", "new_axis", "shrink_axis", "ellipsis"
    masks = [
        sum(bool(bit) << at for at, bit in enumerate(n.integers(f"{name}_mask"))) for name in names
    ]
    return words.strided_slice(n.x, (starts, stops, steps), *masks)


def _gather(n: Layer) -> Value:
    axis, shared = range(n.x.ndim)[n.whole(2, "axis")[0]], n.integer("batch_dims")
    if shared:
        return gather(n.x, n[1], axis, shared)
    return call("Gather", n.x, n[1], axis=axis)


def _broadcast(n: Layer) -> Value:
    x, target = n.x, n.whole(1, "shape")
    if n.text("mode") == "explicit":
        lengths = dict(zip(n.whole(2, "axes"), x.shape, strict=True))
        x = shaped(x, [lengths.get(axis, 1) for axis in range(len(target))])
    return call("Expand", x, target) if target else x


def _tile(n: Layer) -> Value:
    repeats = n.whole(1, "repeats")
    x = shaped(n.x, (1,) * (len(repeats) - n.x.ndim) + n.x.shape)
    return call("Tile", x, [1] * (x.ndim - len(repeats)) + repeats)


def _pad(n: Layer) -> Value:
    pads, mode = n.whole(1, "padding") + n.whole(2, "padding"), n.text("pad_mode", "constant")
    require(
        mode != "symmetric" or max(pads) <= 1, "symmetric padding of over one cell is not supported"
    )
    return call("Pad", n.x, pads, n.optional(3), mode="edge" if mode == "symmetric" else mode)


def _shuffle(n: Layer) -> Value:
    axis, groups = range(n.x.ndim)[n.integer("axis", 1)], n.integer("group", 1)
    before, (length, *after) = n.x.shape[:axis], n.x.shape[axis:]
    y = reshape(n.x, (*before, groups, length // groups, *after))
    return reshape(
        transpose(y, (*range(axis), axis + 1, axis, *range(axis + 2, y.ndim))), n.x.shape
    )


def _blocks(operator: str) -> Meaning:
    return lambda n: call(
        operator,
        n.x,
        blocksize=n.integer("block_size", 1),
        mode="CRD" if n.text("mode") == "depth_first" else "DCR",
    )


def _roll(n: Layer) -> Value:
    x, axes = n.x, n.whole(2, "axes")
    for axis, shift in zip(axes, np.broadcast_to(n.whole(1, "shifts"), len(axes)), strict=True):
        if cut := int(-shift % x.shape[axis]):
            x = call(
                "Concat",
                call("Slice", x, [cut], [2**31], [axis]),
                call("Slice", x, [0], [cut], [axis]),
                axis=axis,
            )
    return x


def _top_k(n: Layer) -> list[Value]:
    (k,) = n.whole(1, "k")
    require(k == 1 or n.text("sort") != "index", "sorting by index is not supported")
    return call_all(
        "TopK", n.x, [k], outputs=2, axis=n.integer("axis"), largest=int(n.text("mode") == "max")
    )


def _patches(n: Layer) -> Value:
    """As YOLOv2's reorg comes from TensorFlow."""
    size = n.integers("sizes")
    apart = size == n.integers("strides") == size[::-1] and n.integers("rates") == [1, 1]
    require(apart, "only square patches side by side are supported")
    return call("SpaceToDepth", n.x, blocksize=size[0])


def _reorg(n: Layer) -> Value:
    (batch, channels, height, width), side = n.x.shape, n.integer("stride")
    y = reshape(n.x, (batch, channels // side**2, height, side, width, side))
    return reshape(
        transpose(y, (0, 3, 5, 1, 2, 4)), (batch, channels * side**2, height // side, width // side)
    )


def _range(n: Layer) -> Value:
    dtype = numpy_type(n.text("output_type")) if n.text("output_type") else None
    return call("Range", *(np.asarray(constant(x, "bounds").reshape(()), dtype) for x in n.all()))


def _scatter(n: Layer) -> Value:
    """Exporters use it on shapes."""
    y, places, updates, axis = (constant(x, "inputs") for x in n.all())
    y = y.copy()
    np.moveaxis(y, axis.item(), 0)[places] = updates
    return y


def _ends(n: Layer) -> list[list[int]]:
    return [n.whole(at, "blocks and padding")[1:] for at in (1, 2, 3)]


MEANINGS: dict[str, Meaning] = {
    "BatchToSpace": lambda n: words.batch_to_space(n.x, *_ends(n)),
    "Broadcast": _broadcast,
    "Concat": lambda n: call("Concat", *n.all(), axis=n.integer("axis")),
    "DepthToSpace": _blocks("DepthToSpace"),
    "ExtractImagePatches": _patches,
    "Gather": _gather,
    "GatherElements": lambda n: call("GatherElements", n.x, n[1], axis=n.integer("axis")),
    "GatherND": lambda n: call("GatherND", n.x, n[1], batch_dims=n.integer("batch_dims")),
    "Pad": _pad,
    "Range": _range,
    "ReorgYolo": _reorg,
    "Reshape": _reshape,
    "Roll": _roll,
    "ScatterElementsUpdate": lambda n: call(
        "ScatterElements", n.x, n[1], n[2], axis=n.whole(3, "axis")[0]
    ),
    "ScatterNDUpdate": lambda n: call("ScatterND", *n.all()),
    "ScatterUpdate": _scatter,
    "ShapeOf": lambda n: np.array(n.x.shape, np.int64),
    "ShuffleChannels": _shuffle,
    "Slice": _slice,
    "SpaceToBatch": lambda n: words.space_to_batch(n.x, *_ends(n)),
    "SpaceToDepth": _blocks("SpaceToDepth"),
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "TopK": _top_k,
    "Transpose": lambda n: words.turned(n.x, n.whole(1, "order") or range(n.x.ndim)[::-1]),
    "Unsqueeze": lambda n: call("Unsqueeze", n.x, _int64(n, 1, "axes")),
    "VariadicSplit": _split,
}
