"""ONNX's operators as functions, and the layers that both formats have and ONNX lacks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from engine.formats.importing.values import (
    MAX_FOLDED,
    Symbol,
    Value,
    apply,
    binary,
    reshape,
    transpose,
)
from engine.formats.onnx.exporters import OPSET
from engine.formats.onnx.importers import HEAVY, IMPORTERS
from engine.formats.onnx.layer import Layer
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

Operand = Value | Sequence[float] | float | None


def call_all(
    operator: str, *given: Operand, outputs: int = 1, steps: Array | None = None, **attributes: Any
) -> list[Value]:
    """Constants give constants, and whole numbers stay so. `steps` are those of its weights."""
    inputs = [x if x is None or isinstance(x, Symbol) else np.asarray(x) for x in given]
    names = ["" if x is None else f"x{place}" for place, x in enumerate(inputs)]
    node = helper.make_node(operator, names, [f"y{n}" for n in range(outputs)], **attributes)
    if operator not in HEAVY and not any(isinstance(x, Symbol) for x in inputs):
        from engine.formats.onnx.folding import fold

        constants = {
            name: _widest(np.asarray(x)) for name, x in zip(names, inputs, strict=True) if name
        }
        return [*fold(node, constants, OPSET, MAX_FOLDED)]
    require(operator in IMPORTERS, "its inputs must be constant")
    results = IMPORTERS[operator](Layer(node, OPSET, inputs, steps))
    return results if isinstance(results, list) else [results]


def _widest(x: Array) -> Array:
    """ONNX mixes no types, where these formats mix the widths of one."""
    return x.astype(
        {"i": np.int64, "u": np.int64, "f": np.float32}.get(x.dtype.kind, x.dtype), copy=False
    )


def call(operator: str, *given: Operand, **attributes: Any) -> Value:
    return call_all(operator, *given, **attributes)[0]


def constant(x: Value | None, role: str) -> Array:
    require(isinstance(x, np.ndarray), f"its {role} must be constant, not computed from the input")
    return np.asarray(x)


def whole(x: Value | None, role: str) -> list[int]:
    require(constant(x, role).size <= 4096, f"its {role} hold too many numbers")
    return constant(x, role).astype(np.int64).ravel().tolist()


def shaped(x: Value, shape: Sequence[int]) -> Value:
    """`reshape`, but a constant keeps its type."""
    return reshape(x, shape) if isinstance(x, Symbol) else x.reshape(shape)


def turned(x: Value, order: Sequence[int]) -> Value:
    """`transpose`, but a constant keeps its type, and two transposes are one."""
    if not isinstance(x, Symbol):
        return x.transpose(order)
    if isinstance(x.op, ops.Transpose) and sorted(order) == list(range(x.ndim)):
        return transpose(x.inputs[0], [x.op.order[axis] for axis in order])
    return transpose(x, order)


def floor_remainder(a: Value, b: Value) -> Value:
    return binary("mod", a, b) if isinstance(a, Symbol) or isinstance(b, Symbol) else np.mod(a, b)


def nearest_resize(x: Value, op: ops.Resize, rows: Array, columns: Array) -> Value:
    """Resize an image by taking these rows and columns, which its own runtime would take.

    Runtimes round differently where a cell lies midway. `op` is used if it takes the same cells.
    """
    taken = [op.taps(axis, x.shape[2 + axis])[0].ravel() for axis in (0, 1)]
    if np.array_equal(taken[0], rows) and np.array_equal(taken[1], columns):
        return apply(op, x)
    return apply(ops.Gather(3, columns), apply(ops.Gather(2, rows), x))


def symmetric_pad(x: Value, pads: Sequence[Sequence[int]]) -> Value:
    """Pad each axis with its mirror image, including the cell at the edge."""
    for axis, (before, after) in enumerate(pads):
        require(max(before, after) <= x.shape[axis], "it pads by more than its input's size")
        if before or after:
            indices = np.pad(np.arange(x.shape[axis]), (before, after), "symmetric")
            x = call("Gather", x, indices, axis=axis)
    return x


def strided_slice(
    x: Value,
    ends: tuple[Sequence[int], Sequence[int], Sequence[int]],
    open_starts: int,
    open_stops: int,
    new_axes: int,
    shrunk: int,
    ellipses: int,
) -> Value:
    """TensorFlow's. The masks have a bit for each of the starts, stops and steps in `ends`."""
    index: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(*ends, strict=True)):
        if ellipses >> place & 1:
            index.append(...)
        elif new_axes >> place & 1:
            index.append(None)
        elif shrunk >> place & 1:
            require(step > 0, "an axis that it removes has a negative step")
            index.append(0 if open_starts >> place & 1 else start)
        else:
            first = None if open_starts >> place & 1 else start
            index.append(slice(first, None if open_stops >> place & 1 else stop, step))
    if not isinstance(x, Symbol):
        return np.asarray(x[tuple(index)])
    shape = np.broadcast_to(0, x.shape)[tuple(index)].shape
    cuts = [cut for cut in index if cut is not None]
    at = cuts.index(...) if ... in cuts else len(cuts)
    cuts[at : at + 1] = [slice(None)] * (x.ndim - len(cuts) + (at < len(cuts)))
    taken = (range(length)[cut] for length, cut in zip(x.shape, cuts, strict=True))
    ranges = tuple(range(each, each + 1) if isinstance(each, int) else each for each in taken)
    return reshape(
        x if ranges == tuple(map(range, x.shape)) else apply(ops.Slice(ranges), x), shape
    )


def space_to_batch(
    x: Value, blocks: Sequence[int], before: Sequence[int], after: Sequence[int]
) -> Value:
    """The three have a number for each axis after the first."""
    x = call("Pad", x, [0, *before, 0, *after])
    batch, *sizes = x.shape
    counts = [size // block for size, block in zip(sizes, blocks, strict=True)]
    y = reshape(
        x, (batch, *(n for pair in zip(counts, blocks, strict=True) for n in pair if n > 1))
    )
    roles = [
        role for pair in zip(counts, blocks, strict=True) for role, n in enumerate(pair) if n > 1
    ]
    order = sorted(range(y.ndim), key=lambda axis: 1 if not axis else 2 - 2 * roles[axis - 1])
    return reshape(transpose(y, order), (batch * math.prod(blocks), *counts))


def batch_to_space(
    x: Value, blocks: Sequence[int], before: Sequence[int], after: Sequence[int]
) -> Value:
    batch, *sizes = x.shape
    batch, moving = batch // math.prod(blocks), [n for n, block in enumerate(blocks) if block > 1]
    y = reshape(x, (*(blocks[n] for n in moving), batch, *sizes))
    order = [len(moving)]
    for n in range(len(sizes)):
        order += [len(moving) + 1 + n, *([moving.index(n)] if n in moving else [])]
    y = reshape(transpose(y, order), (batch, *map(math.prod, zip(sizes, blocks, strict=True))))
    return call("Pad", y, [-n for n in (0, *before, 0, *after)])


def is_zero_point(zero: Array, levels: int) -> Array:
    """Return where `zero` is an integer, but for the error of a range that is stored in float16."""
    return np.abs(zero - np.rint(zero)) < min(levels, 256) * 2.0**-11


def fake_quantised(x: Value, low: Array, high: Array, levels: int) -> Value:
    """To `levels` values from `low` to `high`, which broadcast against `x`."""
    low, high = np.broadcast_arrays(low.astype(np.float64), high.astype(np.float64))
    require(1 < levels <= 2**24 and (high >= low).all(), "its range is empty")
    scale = np.where(high > low, (high - low) / (levels - 1), 1e-30)
    zero = -low / scale
    on_grid = is_zero_point(zero, levels) & (zero > -0.5) & (zero < levels)
    varying = [axis - low.ndim for axis, length in enumerate(low.shape) if length > 1]
    if on_grid.all() and len(varying) < 2:
        axis = x.ndim + varying[0] if varying else 1
        scales, zeros = scale.astype(np.float32).ravel(), np.rint(zero).astype(np.int64).ravel()
        alike = np.ptp(scales) == np.ptp(zeros) == 0
        return apply(
            ops.Quantize(
                scales[: 1 if alike else None], zeros[: 1 if alike else None], 0, levels - 1, axis
            ),
            x,
        )
    steps = call("Round", call("Clip", call("Div", call("Sub", x, low), scale), 0.0, levels - 1.0))
    return call("Add", call("Mul", steps, scale), low)
