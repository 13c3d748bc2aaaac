"""OpenVINO's layers that move elements, choose them, or read a shape."""

import math

import numpy as np

from engine.formats.foreign import words
from engine.formats.foreign.words import call, call_all, constant, shaped
from engine.formats.importing.values import Symbol, Value, reshape, transpose
from engine.formats.onnx.importers.movement import scatter
from engine.formats.onnx.importers.selection import gather
from engine.formats.openvino.layer import Layer, Meaning, numpy_type
from engine.graph.ops import Array
from engine.graph.ops.base import require
from engine.graph.ops.elementwise import BINARY

_REDUCTIONS = {
    "none": "none", "copy": "none", "sum": "add", "sub": "sub", "prod": "mul", "min": "min",
    "max": "max",
}  # fmt: skip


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
    if not isinstance(n.x, Symbol):  # In folding, OpenVINO takes a removed axis at its start.
        masks[0] &= ~masks[3]
    return words.strided_slice(n.x, (starts, stops, steps), *masks)


def _gather(n: Layer) -> Value:
    axis, shared = range(n.x.ndim)[n.whole(2, "axis")[0]], n.integer("batch_dims")
    if shared:
        return gather(n.x, n[1], axis, shared)
    return call("Gather", n.x, n[1], axis=axis)


def _broadcast(n: Layer) -> Value:
    x, target = n.x, n.whole(1, "shape")
    n.inputs.ignore(2)  # Only the explicit mode has a use for it.
    if n.choice("mode", "numpy", "bidirectional", "explicit") == "explicit":
        lengths = dict(zip(n.whole(2, "axes"), x.shape, strict=True))
        x = shaped(x, [lengths.get(axis, 1) for axis in range(len(target))])
    return call("Expand", x, target) if target else x


def _tile(n: Layer) -> Value:
    repeats = n.whole(1, "repeats")
    x = shaped(n.x, (1,) * (len(repeats) - n.x.ndim) + n.x.shape)
    return call("Tile", x, [1] * (x.ndim - len(repeats)) + repeats)


def _pad(n: Layer) -> Value:
    before, after = n.whole(1, "padding"), n.whole(2, "padding")
    mode = n.choice("pad_mode", "constant", "edge", "reflect", "symmetric")
    value = n.optional(3)
    if mode == "constant":
        return call("Pad", n.x, before + after, value)
    # Unlike ONNX, it mirrors the whole input, and cuts by negative amounts afterwards.
    added = [max(amount, 0) for amount in before + after]
    if mode == "symmetric" and max(added) > 1:
        y = words.symmetric_pad(n.x, np.reshape(added, (2, -1)).T.tolist())
    else:
        y = call("Pad", n.x, added, mode="edge" if mode == "symmetric" else mode)
    return call("Pad", y, [min(amount, 0) for amount in before + after])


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
        mode="CRD" if n.choice("mode", "blocks_first", "depth_first") == "depth_first" else "DCR",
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
    axis, largest = range(n.x.ndim)[n.integer("axis")], n.choice("mode", "max", "min") == "max"
    k = min(k, n.x.shape[axis])
    values, indices = call_all("TopK", n.x, [k], outputs=2, axis=axis, largest=int(largest))
    if n.choice("sort", "value", "none", "index") == "index" and k > 1:
        indices = call_all("TopK", indices, [k], outputs=2, axis=axis, largest=0)[0]
        values = call("GatherElements", n.x, indices, axis=axis)
    return [values, indices]


def _gather_nd(n: Layer) -> Value:
    shared = n.integer("batch_dims")
    y = call("GatherND", n.x, n[1], batch_dims=shared)
    if n.opset < 8 and shared > 1:  # Version 5 joins the batch axes into one.
        return shaped(y, (math.prod(y.shape[:shared]), *y.shape[shared:]))
    return y


def _patches(n: Layer) -> Value:
    """As YOLOv2's reorg comes from TensorFlow."""
    size = n.integers("sizes")
    apart = size == n.integers("strides") == size[::-1] and n.integers("rates") == [1, 1]
    require(apart, "only square patches side by side are supported")
    divides = not any(length % size[0] for length in n.x.shape[2:])
    require(divides, "its patches must cover its input exactly")
    n.attributes.ignore("auto_pad")  # Such patches need no padding.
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


def _scatter_rows(n: Layer, x: Value, indices: Array, updates: Value) -> Value:
    """Update the parts of `x` that the last axis of `indices` names, as ScatterNDUpdate does."""
    name = n.choice("reduction", *_REDUCTIONS)
    y = scatter(x, indices, updates, _REDUCTIONS[name])
    if isinstance(x, Symbol) or isinstance(y, Symbol):
        return y
    if x.dtype.kind == "f":
        return y
    exact = x.copy()  # Shapes and bounds may be too large for float32.
    places = tuple(np.moveaxis(indices, -1, 0))
    if name in ("none", "copy"):
        exact[places] = updates
    else:
        BINARY[_REDUCTIONS[name]].at(exact, places, updates)  # type: ignore[attr-defined]
    return exact


def _scatter_elements(n: Layer) -> Value:
    indices = constant(n[1], "indices")
    coordinates = np.indices(indices.shape)
    coordinates[n.whole(3, "axis")[0]] = indices
    is_plain = n.text("reduction", "none") in ("none", "copy")
    uses_input = n.flag("use_init_val", True)
    require(uses_input or is_plain, "its attribute use_init_val=false is not supported")
    return _scatter_rows(n, n.x, np.moveaxis(coordinates, 0, -1), n[2])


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
    "GatherND": _gather_nd,
    "Pad": _pad,
    "Range": _range,
    "ReorgYolo": _reorg,
    "Reshape": _reshape,
    "Roll": _roll,
    "ScatterElementsUpdate": _scatter_elements,
    "ScatterNDUpdate": lambda n: _scatter_rows(n, n.x, constant(n[1], "indices"), n[2]),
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
