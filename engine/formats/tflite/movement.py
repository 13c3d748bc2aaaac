"""TFLite's operators that move elements, or make constants."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.formats.foreign import words
from engine.formats.foreign.translation import planes_of
from engine.formats.foreign.words import call, call_all, constant, shaped, turned
from engine.formats.importing.values import Symbol, Value
from engine.formats.onnx.importers.selection import gather
from engine.formats.tflite.layer import TO_PLANES, Layer, Meaning, first, in_planes, last
from engine.graph.ops.base import require

Axes = Sequence[int]


def _placed(values: Sequence[Any], axes: Axes) -> list[Any]:
    """One value for each of the file's axes, in the order of the graph's."""
    return [values[axes.index(axis)] for axis in range(len(values))]


def _reshape(n: Layer) -> Value:
    given = n.optional(1)
    listed = given is not None and given.ndim == 1
    option = n.option("new_shape", None)
    target = n.whole(1, "shape") if listed else option or n.writes[0].shape
    if not target or (not listed and target == [0]):  # Old files write a scalar's shape as 0.
        return shaped(n.x, ())
    return call("Reshape", n.x, target, allowzero=1)


def _squeeze(n: Layer) -> Value:
    axes = [axis % n.x.ndim for axis in n.option("squeeze_dims", [])] or range(n.x.ndim)
    return shaped(
        n.x, [size for axis, size in enumerate(n.x.shape) if size > 1 or axis not in axes]
    )


def _concat(n: Layer) -> Value:
    parts = [n.finished(x, n.writes[0]) for x in n.all()]
    return in_planes(lambda axes, *xs: call("Concat", *xs, axis=axes[n.option("axis")]), *parts)


def _pack(n: Layer) -> Value:
    axis = n.option("axis")
    return call("Concat", *(call("Unsqueeze", x, [axis]) for x in n.all()), axis=axis)


def _split(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    sizes = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return in_planes(
        lambda axes, x: call_all("Split", x, sizes, outputs=len(sizes), axis=axes[axis]), x
    )


def _split_evenly(n: Layer) -> list[Value]:
    (axis,) = n.whole(0, "axis")
    return _split(n[1], axis, [n[1].shape[axis] // len(n.writes)] * len(n.writes))


def _unpack(n: Layer) -> list[Value]:
    axis = n.option("axis")
    return [call("Squeeze", y, [axis]) for y in _split(n.x, axis, [1] * len(n.writes))]


def _slice(n: Layer) -> Value:
    starts, sizes = n.whole(1, "start"), n.whole(2, "size")
    stops = [2**31 if size < 0 else start + size for start, size in zip(starts, sizes, strict=True)]
    return in_planes(lambda axes, x: call("Slice", x, starts, stops, list(axes)), n.x)


def _strided_slice(n: Layer) -> Value:
    starts, stops, steps = (n.whole(at, "bounds") for at in (1, 2, 3))
    if n.option("offset"):
        stops = [start + length for start, length in zip(starts, stops, strict=True)]
    masks = [
        n.option(f"{name}_mask") for name in ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
    ]
    if any(masks[2:]) or len(starts) != n.x.ndim:
        return words.strided_slice(n.x, (starts, stops, steps), *masks)

    def cut(axes: Axes, x: Value) -> Value:
        moved = (sum((mask >> a & 1) << axes[a] for a in range(x.ndim)) for mask in masks)
        ends = _placed(starts, axes), _placed(stops, axes), _placed(steps, axes)
        return words.strided_slice(x, ends, *moved)

    return in_planes(cut, n.x)


def _pad(n: Layer, mode: str = "constant") -> Value:
    pads, value = np.reshape(n.whole(1, "padding"), (-1, 2)).T.ravel(), n.optional(2)
    if (
        n.x.ndim == 4 and not pads[[0, 3, 4, 7]].any()
    ):  # It is for a convolution, which takes it on.
        return last(call("Pad", first(n.x), pads, value, TO_PLANES, mode=mode))
    return in_planes(lambda axes, x: call("Pad", x, pads, value, list(axes), mode=mode), n.x)


def _mirror_pad(n: Layer) -> Value:
    if not n.option("mode"):
        return _pad(n, "reflect")
    require(n.option("mode") == 1, f"its mode {n.option('mode')} is not supported")
    pads = np.reshape(n.whole(1, "padding"), (-1, 2)).tolist()
    return in_planes(lambda axes, x: words.symmetric_pad(x, _placed(pads, axes)), n.x)


def _gather(n: Layer) -> Value:
    axis, shared = range(n.x.ndim)[n.option("axis")], n.option("batch_dims")
    if shared:
        return gather(n.x, n[1], axis, shared)
    if planes_of(n.x) is not None and n[1].ndim == 1:
        return in_planes(lambda axes, x: call("Gather", x, n[1], axis=axes[axis]), n.x)
    return call("Gather", n.x, n[1], axis=axis)


def _reverse(n: Layer) -> Value:
    axes = n.whole(1, "axes")
    back = [-1] * len(axes)
    return in_planes(
        lambda at, x: call("Slice", x, back, [-(2**31)] * len(axes), [at[a] for a in axes], back),
        n.x,
    )


def _blocks(n: Layer) -> tuple[list[int], list[int], list[int]]:
    blocks, pads = n.whole(1, "blocks"), n.whole(2, "padding")
    rest = n.x.ndim - 1 - len(blocks)
    return blocks + [1] * rest, pads[::2] + [0] * rest, pads[1::2] + [0] * rest


def _filled(shape: Sequence[int], value: Value) -> Value:
    require(math.prod(shape) <= 2**27, "it makes too many constants")
    return call("Expand", value, shape) if len(shape) else value


def _transpose(n: Layer) -> Value:
    return turned(n.x, [range(n.x.ndim)[axis] for axis in n.whole(1, "order")])


MEANINGS: dict[str, Meaning] = {
    "BATCH_TO_SPACE_ND": lambda n: words.batch_to_space(n.x, *_blocks(n)),
    "BROADCAST_ARGS": lambda n: np.array(
        np.broadcast_shapes(n.whole(0, "shape"), n.whole(1, "shape"))
    ),
    "BROADCAST_TO": lambda n: _filled(n.whole(1, "shape"), n.x),
    "CONCATENATION": _concat,
    "DEPTH_TO_SPACE": lambda n: last(
        call("DepthToSpace", first(n.x), blocksize=n.option("block_size"))
    ),
    "EXPAND_DIMS": lambda n: call("Unsqueeze", n.x, n.whole(1, "axis")),
    "FILL": lambda n: _filled(n.whole(0, "shape"), n[1]),
    "GATHER": _gather,
    "GATHER_ND": lambda n: call("GatherND", n.x, n[1]),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": lambda n: call("Range", *(constant(x, "bounds") for x in n.all())),
    "RANK": lambda n: np.array(n.x.ndim, np.int32),
    "RESHAPE": _reshape,
    "REVERSE_V2": _reverse,
    "SHAPE": lambda n: np.array(n.x.shape, n.writes[0].dtype),
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": lambda n: words.space_to_batch(n.x, *_blocks(n)),
    "SPACE_TO_DEPTH": lambda n: last(
        call("SpaceToDepth", first(n.x), blocksize=n.option("block_size"))
    ),
    "SPLIT": _split_evenly,
    "SPLIT_V": lambda n: _split(n.x, n.whole(2, "axis")[0], n.whole(1, "sizes")),
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda n: in_planes(
        lambda axes, x: call("Tile", x, _placed(n.whole(1, "repeats"), axes)), n.x
    ),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": lambda n: _filled(
        n.x.shape, np.zeros((), np.float32 if isinstance(n.x, Symbol) else n.x.dtype)
    ),
}
