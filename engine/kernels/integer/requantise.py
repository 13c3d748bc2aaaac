"""The host's side of requantise.cl and dots.cl, and the weights as signed bytes."""

from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array, Weighted
from engine.kernels.constant import Constant
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor


class Ending(NamedTuple):
    """What a launch needs for REAL."""

    arguments: dict[str, Tensor | Constant]
    knobs: dict[str, int | str]
    sizes: dict[str, int]


def offsets(task: Task) -> Array:
    """What is added to each filter's bytes. It is 0 unless its weights have a zero point."""
    rows = _rows(task)
    return np.maximum(rows.max(axis=1) - 127, 0) + np.minimum(rows.min(axis=1) + 128, 0)


def as_bytes(task: Task, weight: Array) -> Array:
    """`weight` is [group][filter][...], with any padding of the latter as zeros."""
    return weight - offsets(task).reshape(*weight.shape[:2], *[1] * (weight.ndim - 2))


def ending(task: Task, length: int, zero: int | Array, centre: int = 0) -> Ending:
    """The tables are `length` filters long.

    The kernel multiplies inputs that are `zero` too high, but takes `centre` from those that it
    multiplies by the weights `as_bytes`.
    """
    op, rows = task.op, _rows(task)
    assert isinstance(op, Weighted) and op.scales is not None
    gain = np.float32(1) if task.gain is None else task.gain
    divisor = np.float32(1) if task.divisor is None else task.divisor
    # In float32 and in this order, the factors are those of ONNX Runtime and XNNPACK to the bit.
    unit = np.array(task.inputs[0].value_type.scale, np.float32) * op.scales * gain
    bias = np.zeros(len(rows)) if op.bias is None else op.bias.astype(np.float64)
    with np.errstate(all="ignore"):
        units = bias / unit
        whole = np.where((np.abs(units) < 2**29) & (task.ranges is None), np.rint(units), 0)
        rest = np.where(np.abs(units - whole) <= np.abs(whole) * 2.0**-22, 0, bias - whole * unit)
    totals = rows.sum(axis=1, dtype=np.int64)
    stored = totals - offsets(task).astype(np.int64) * rows.shape[1] if centre else 0
    tables = {
        "starts": whole.astype(np.int64) - zero * totals + centre * stored,
        "factors": unit / divisor,
        "shifts": rest / divisor,
        **({"totals": totals} if task.ranges else {}),
    }
    arguments: dict[str, Tensor | Constant] = {
        name: Constant.table(name, table, (length,)) for name, table in tables.items()
    }
    knobs: dict[str, int | str] = {
        "DYNAMIC": int(bool(task.ranges)),
        f"DOTS_{task.target.dot_instructions}": 1,
    }
    if not task.ranges:
        return Ending(arguments, knobs, {})
    axis = op.channel_axis(len(task.output.shape))
    pixels = int(np.prod(task.output.shape)) // task.output.shape[axis]
    sizes = {"range_pixels": pixels // task.ranges.shape[0]}
    return Ending(arguments | {"ranges": task.ranges}, knobs, sizes)


def with_offsets(task: Task, ending: Ending) -> Ending:
    """For a kernel that stores the weights `as_bytes`."""
    added, (length,) = offsets(task), ending.arguments["starts"].shape
    table = {"offsets": Constant.table("offsets", added, (length,))} if added.any() else {}
    return Ending(ending.arguments | table, ending.knobs | {"OFFSETS": len(table)}, ending.sizes)


def _rows(task: Task) -> Array:
    weight = task.weight()
    return weight.reshape(len(weight), -1)
