"""Host operators that move or make elements. They follow ONNX's opset 20, and take any type."""

import math
from typing import Any, get_args

import numpy as np

from engine.graph.host.arithmetic import Operator
from engine.graph.ops import Array, Resize
from engine.graph.ops.resize import Coordinates

_MAX_RESIZED = 2**26
_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    target = [n if n or allowzero else x.shape[a] for a, n in enumerate(shape.tolist())]
    if x.shape[:1] == (0,) and target[:1] == [0] and -1 in target:
        # With no rows, any size would fit. It gets the one that it has for a single row.
        row = np.empty(x.shape[1:], bool).reshape(target[1:])
        target[1:] = row.shape
    return x.reshape(target)


def _slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    cuts = [slice(None)] * x.ndim
    for n, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
        # Unlike Python, ONNX moves a start that lies before the first element onto it.
        start = max(int(starts[n]), -x.shape[axis])
        cuts[axis] = slice(start, int(ends[n]), 1 if steps is None else int(steps[n]))
    return x[tuple(cuts)]


def _split(
    x: Array, split: Array | None = None, axis: int = 0, num_outputs: int = 1
) -> list[Array]:
    sizes = [-(-x.shape[axis] // num_outputs)] * num_outputs if split is None else split.tolist()
    return np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)


def _pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    mode: Any = "constant",
) -> Array:
    amounts = np.zeros((x.ndim, 2), int)
    amounts[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    ends = zip(amounts, x.shape, strict=True)
    kept = tuple(slice(max(-a, 0), max(a, 0) + n + b) for (a, b), n in ends)
    if mode == "constant":  # A negative amount may cut into the other block's padding.
        return np.pad(x, amounts.clip(0), constant_values=0 if value is None else value.item())[
            kept
        ]
    cut = tuple(slice(-min(a, 0), min(b, 0) or None) for a, b in amounts)
    return np.pad(x[cut], amounts.clip(0), mode)


def _coordinates(indices: Array, axis: int) -> tuple[Array, ...]:
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = indices
    return tuple(coordinates)


def _gather_nd(x: Array, indices: Array, batch_dims: int = 0) -> Array:
    items = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[(*items, *np.moveaxis(indices, -1, 0))]


def _scatter(x: Array, coordinates: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    y = x.copy()
    if reduction == "none":
        y[coordinates] = updates
    elif reduction == "mean":
        counts = _scatter(np.ones_like(x), coordinates, np.ones_like(updates), "add")
        sums = _scatter(x, coordinates, updates, "add")
        return sums / counts if x.dtype.kind == "f" else sums // counts
    else:
        _REDUCTIONS[reduction].at(y, coordinates, updates)
    return y


def _depth_to_space(x: Array, blocksize: int, mode: str = "DCR") -> Array:
    (batch, _, height, width) = x.shape
    block = blocksize
    if mode == "DCR":
        y = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        y = x.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return y.reshape(batch, -1, height * block, width * block)


def _space_to_depth(x: Array, blocksize: int, mode: str = "DCR") -> Array:
    (batch, channels, height, width) = x.shape
    block = blocksize
    y = x.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return y.transpose(order).reshape(batch, -1, height // block, width // block)


def _resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    mode: Any = "nearest",
    coordinate_transformation_mode: Any = "half_pixel",
    nearest_mode: Any = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
) -> Array:
    """Resize images to a computed size, as Mask R-CNN does to fit each mask to its box."""
    if sizes is None or x.ndim != 4 or sizes[:2].tolist() != list(x.shape[:2]):
        raise ValueError("on the host, it only resizes images to a given height and width")
    if coordinate_transformation_mode not in get_args(Coordinates):
        raise ValueError(f"'{coordinate_transformation_mode}' is not supported")
    size = int(sizes[2]), int(sizes[3])
    if math.prod(sizes.tolist()) > _MAX_RESIZED:
        raise ValueError(f"its result of {size[0]}x{size[1]} is too large")
    op = Resize(size, mode, coordinate_transformation_mode, nearest_mode, cubic_a=cubic_coeff_a)
    return op.reference(x)


def _filled(shape: Array, value: Array | None = None) -> Array:
    return np.full(shape.tolist(), np.float32(0) if value is None else value.ravel()[0])


def _triangle(x: Array, k: Array | None = None, upper: int = 1) -> Array:
    return (np.triu if upper else np.tril)(x, 0 if k is None else int(k.item()))


OPERATORS: dict[str, Operator] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": _filled,
    "DepthToSpace": _depth_to_space,
    "Dropout": lambda x, *_, **__: [x, np.ones(x.shape, bool)],
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
    "GatherElements": lambda x, indices, axis=0: x[_coordinates(indices, axis)],
    "GatherND": _gather_nd,
    "Identity": lambda x: x,
    "Pad": _pad,
    "Range": lambda start, end, step: np.arange(
        start.item(), end.item(), step.item(), dtype=start.dtype
    ),
    "Reshape": _reshape,
    "Resize": _resize,
    "ScatterElements": lambda x, indices, updates, axis=0, reduction="none": _scatter(
        x, _coordinates(indices, axis), updates, reduction
    ),
    "ScatterND": lambda x, indices, updates, reduction="none": _scatter(
        x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction
    ),
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(x.size, np.int64),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes.tolist())),
    "Tile": lambda x, repeats: np.tile(x, repeats),
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Trilu": _triangle,
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel().tolist())),
}
