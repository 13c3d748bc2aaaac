"""Functions that move elements: reshapes, slices, concatenation, padding and block shuffles."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    positive_axis,
    require_room,
    reshape,
    transpose,
)
from engine.graph import ops
from engine.graph.ops import Array, show
from engine.graph.ops.base import require

PadMode = Literal["constant", "edge", "reflect", "wrap"]
Pads = Sequence[Sequence[int]]
"""The amounts before and after each axis."""


def reshape_to(x: Value, target: Sequence[int], zero_copies: bool = False) -> Value:
    """Reshape to a target in which -1 is the rest. With `zero_copies`, 0 is the input's length."""
    shape = list(target)
    if zero_copies:
        shape = [length or x.shape[axis] for axis, length in enumerate(shape)]
    size = math.prod(x.shape)
    known = -math.prod(shape)
    if shape.count(-1) == 1 and known > 0 and size % known == 0:
        shape[shape.index(-1)] = size // known
    return reshape(x, shape)


def squeeze(x: Value, axes: Sequence[int] = ()) -> Value:
    """Remove the axes of length 1 among `axes`, or if none are given, among all axes."""
    removable = [axis % max(x.ndim, 1) for axis in axes] or range(x.ndim)
    return reshape(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in removable])


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """Insert axes of length 1, at these indices of the result."""
    shape = list(x.shape)
    for axis in sorted(positive_axis(axis, x.ndim + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def merged_transpose(x: Value, order: Sequence[int]) -> Value:
    """Transpose, as one layer together with the transpose that computes `x`, if there is one."""
    is_order = sorted(order) == list(range(x.ndim))
    if isinstance(x, Symbol) and isinstance(x.op, ops.Transpose) and is_order:
        return transpose(x.inputs[0], [x.op.order[axis] for axis in order])
    return transpose(x, order)


def channels_first_source(x: Value | None) -> Value | None:
    """Return the NCHW image of which `x` is the transpose to NHWC, if it is one."""
    if isinstance(x, Symbol) and isinstance(x.op, ops.Transpose) and x.op.order == (0, 2, 3, 1):
        return x.inputs[0]
    return None


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    """Broadcast a tensor and a shape against each other."""
    target = np.broadcast_shapes(x.shape, shape)
    return x if target == x.shape else apply(ops.Expand(target), x)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    for axis, count in zip(range(x.ndim), repeats, strict=True):
        if count != 1:
            before = x.shape[:axis]
            length, *after = x.shape[axis:]
            single = reshape(x, (*before, 1, length, *after))
            repeated = apply(ops.Expand((*before, count, length, *after)), single)
            x = reshape(repeated, (*before, count * length, *after))
    return x


def concat(parts: Sequence[Value], axis: int) -> Value:
    """Concatenate. Empty parts are left out, since the graph has no empty tensors."""
    parts = [part for part in parts if 0 not in part.shape] or parts[:1]
    axis = positive_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else apply(ops.Concat(axis), *parts)


def take(x: Value, taken: Mapping[int, range]) -> Value:
    """Take a range of indices along each of some axes. An empty result is a constant."""
    ranges = tuple(taken.get(axis, range(length)) for axis, length in enumerate(x.shape))
    if not all(ranges):
        return np.empty(tuple(map(len, ranges)), np.float32 if isinstance(x, Symbol) else x.dtype)
    return x if ranges == tuple(map(range, x.shape)) else apply(ops.Slice(ranges), x)


def part(x: Value, start: int, stop: int, axis: int = -1) -> Value:
    """Take the indices from `start` up to `stop` along one axis."""
    return slice_axes(x, [start], [stop], [axis], [1])


def slice_axes(
    x: Value, starts: Sequence[int], stops: Sequence[int], axes: Iterable[int], steps: Sequence[int]
) -> Value:
    """Slice as Python does, except that a start before the first element is moved onto it."""
    taken = {}
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        axis = positive_axis(axis, x.ndim)
        taken[axis] = range(x.shape[axis])[max(start, -x.shape[axis]) : stop : step]
    return take(x, taken)


def reverse(x: Value, axes: Iterable[int]) -> Value:
    return take(x, {axis: range(x.shape[axis])[::-1] for axis in axes})


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    """Split along an axis. One size may be -1, which stands for the rest."""
    axis = positive_axis(axis, x.ndim)
    sizes = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    fits = sum(sizes) == x.shape[axis] and min(sizes) >= 0
    require(fits, f"parts of {sizes} do not add up to its input of {show(x.shape)}")
    return [take(x, {axis: range(*ends)}) for ends in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class StridedAxis:
    """One entry of TensorFlow's strided slice. A start or stop of None is the axis's end."""

    start: int | None
    stop: int | None
    step: int
    role: Literal["slice", "ellipsis", "new_axis", "shrink"] = "slice"


def strided_axes(
    starts: Sequence[int], stops: Sequence[int], steps: Sequence[int], masks: Mapping[str, int]
) -> list[StridedAxis]:
    """Decode a strided slice. `masks` has a bit for each entry, under the names in `MASKS`."""
    entries = []
    for index, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        flags = {name for name, mask in masks.items() if mask >> index & 1}
        role: Any = next((role for mask, role in _ROLES.items() if mask in flags), "slice")
        first = None if "begin" in flags else start
        entries.append(StridedAxis(first, None if "end" in flags else stop, step, role))
    return entries


_ROLES = {"ellipsis": "ellipsis", "new_axis": "new_axis", "shrink_axis": "shrink"}
MASKS = ("begin", "end", *_ROLES)


def strided_slice(x: Value, entries: Sequence[StridedAxis]) -> Value:
    index = [_as_index(entry) for entry in entries]
    if not isinstance(x, Symbol):
        return np.asarray(x[tuple(index)])
    shape = np.broadcast_to(0, x.shape)[tuple(index)].shape
    cuts = [cut for cut in index if cut is not None]
    if ... not in cuts:
        cuts.append(...)
    ellipsis = cuts.index(...)
    cuts[ellipsis : ellipsis + 1] = [slice(None)] * (x.ndim - len(cuts) + 1)
    taken = (range(length)[cut] for length, cut in zip(x.shape, cuts, strict=True))
    ranges = [range(each, each + 1) if isinstance(each, int) else each for each in taken]
    require(all(ranges), f"it takes nothing from its input of {show(x.shape)}")
    return reshape(take(x, dict(enumerate(ranges))), shape)


def _as_index(entry: StridedAxis) -> Any:
    """Return an entry of a strided slice as NumPy's index for it."""
    if entry.role == "ellipsis":
        return ...
    if entry.role == "new_axis":
        return None
    if entry.role == "shrink":
        require(entry.step > 0, "an axis that it removes has a negative step")
        return entry.start or 0
    return slice(entry.start, entry.stop, entry.step)


def pad(x: Value, pads: Pads, mode: PadMode = "constant", value: float = 0.0) -> Value:
    """Pad every axis. A negative amount cuts the input before it is padded."""
    kept = [
        range(-min(before, 0), length + min(after, 0))
        for (before, after), length in zip(pads, x.shape, strict=True)
    ]
    x = take(x, dict(enumerate(kept)))
    added = tuple((max(before, 0), max(after, 0)) for before, after in pads)
    return apply(ops.Pad(added, mode, value), x) if any(map(any, added)) else x


def symmetric_pad(x: Value, pads: Pads) -> Value:
    """Pad each axis with its mirror image, which includes the cell at the edge."""
    for axis, (before, after) in enumerate(pads):
        require(max(before, after) <= x.shape[axis], "it pads by more than its input's size")
        if before or after:
            indices = np.pad(np.arange(x.shape[axis]), (before, after), "symmetric")
            x = apply(ops.Gather(axis, indices), x)
    return x


def arange(start: Array, stop: Array, step: Array) -> Array:
    """Return a range of numbers, as int64 if the three are integers and otherwise as float32."""
    are_integers = all(each.dtype.kind in "iu" for each in (start, stop, step))
    require(step.item(), "its step is 0")
    require_room(math.ceil((stop.item() - start.item()) / step.item()))
    numbers = np.arange(start.item(), stop.item(), step.item())
    return numbers.astype(np.int64 if are_integers else np.float32)
