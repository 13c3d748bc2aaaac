"""The tables with which an int8 kernel turns its integer sums into real values.

requantise.cl computes `(start + sum of products) * factor + shift` for each filter. The start holds
the bias and the correction for the input's zero point, so that the inner loop needs neither.
"""

import numpy as np

from engine.graph.ops import Array, Weighted
from engine.kernels.constant import Constant
from engine.kernels.launch import LaunchParts
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor

_MAX_INTEGER_BIAS = 2**29
"""A larger bias is added as a float, so that the 32-bit sum cannot overflow because of it."""
_FLOAT_ROUNDING = 2.0**-22
"""A bias that is this close to an integer, relatively, was an integer in the model's file."""


def weight_offsets(task: Task) -> Array:
    """Return, for each filter, what must be subtracted from its weights to fit signed bytes.

    It is 0 unless the weights have a zero point. The kernel adds it back.
    """
    rows = _weight_rows(task)
    return np.maximum(rows.max(axis=1) - 127, 0) + np.minimum(rows.min(axis=1) + 128, 0)


def as_signed_bytes(task: Task, weight: Array) -> Array:
    """Subtract the offsets from weights of [group][filter][...], whose padding is zeros."""
    return weight - weight_offsets(task).reshape(*weight.shape[:2], *[1] * (weight.ndim - 2))


def launch_parts(task: Task, length: int, zero_point: int | Array, centre: int = 0) -> LaunchParts:
    """Return what requantise.cl and dots.cl need, with tables that are `length` filters long.

    `zero_point` is the part of each input value that the kernel does not subtract itself.
    `centre` is what it subtracts from an input only where it multiplies by the signed bytes.
    """
    op = task.op
    assert isinstance(op, Weighted) and op.scales is not None
    rows = _weight_rows(task)
    offsets = weight_offsets(task)
    gain = np.float32(1) if task.gain is None else task.gain
    divisor = np.float32(1) if task.divisor is None else task.divisor
    # In float32 and in this order, the scales equal those of ONNX Runtime and XNNPACK to the bit.
    sum_scales = np.array(task.inputs[0].value_type.scale, np.float32) * op.scales * gain
    bias = np.zeros(len(rows)) if op.bias is None else op.bias.astype(np.float64)
    integer_bias, float_bias = _split_bias(bias, sum_scales, dynamic=task.ranges is not None)

    weight_sums = rows.sum(axis=1, dtype=np.int64)
    stored_sums = weight_sums - offsets.astype(np.int64) * rows.shape[1]
    tables = {
        "starts": integer_bias - zero_point * weight_sums + centre * stored_sums,
        "factors": sum_scales / divisor,
        "shifts": float_bias / divisor,
    }
    if task.ranges:
        tables["weight_sums"] = weight_sums
    arguments: dict[str, Tensor | Constant] = {
        name: Constant.table(name, table, (length,)) for name, table in tables.items()
    }
    sizes = {}
    if task.ranges:
        arguments["ranges"] = task.ranges
        shape = task.output.shape
        pixels = int(np.prod(shape)) // shape[op.channel_axis(len(shape))]
        sizes["range_pixels"] = pixels // task.ranges.shape[0]
    if offsets.any():
        arguments["offsets"] = Constant.table("offsets", offsets, (length,))
    knobs: dict[str, int | str] = {
        "DYNAMIC": int(bool(task.ranges)),
        f"DOTS_{task.target.dot_instructions}": 1,
        "OFFSETS": int(offsets.any()),
    }
    return LaunchParts(arguments, knobs, sizes)


def _split_bias(bias: Array, sum_scales: Array, dynamic: bool) -> tuple[Array, Array]:
    """Split a bias into an integer in units of the sums, and a real remainder.

    With dynamic quantisation that unit is not known in advance, so all of it is the remainder.
    """
    with np.errstate(all="ignore"):
        scaled = bias / sum_scales
        integers = np.where(
            (np.abs(scaled) < _MAX_INTEGER_BIAS) & (not dynamic), np.rint(scaled), 0
        )
        exact = np.abs(scaled - integers) <= np.abs(integers) * _FLOAT_ROUNDING
        remainders = np.where(exact, 0, bias - integers * sum_scales)
    return integers.astype(np.int64), remainders


def _weight_rows(task: Task) -> Array:
    weight = task.weight()
    return weight.reshape(len(weight), -1)
