"""Write quantised tensors and weights in ONNX's QDQ form, or with dynamic quantisation."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from engine.formats.onnx.layer_writer import LayerWriter, Operand
from engine.graph import ops
from engine.graph.ops.base import require


def write_qdq_pair(w: LayerWriter, x: str, op: ops.Quantize) -> None:
    """Write a QuantizeLinear and DequantizeLinear pair."""
    low = min(op.low, op.zero.min())
    high = max(op.high, op.zero.max())
    fitting = [t for t in (np.uint8, np.int8) if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
    scale = op.broadcast(op.scale, len(w.output_shape))
    zero = op.broadcast(op.zero, len(w.output_shape))
    if not fitting:  # Opset 20 cannot quantise to more than 8 bits.
        rounded = w("Max", w("Round", w("Div", x, scale)), op.low - zero)
        w("Mul", w("Min", rounded, op.high - zero), scale)
        return
    dtype = fitting[0]
    if (op.low, op.high) != (np.iinfo(dtype).min, np.iinfo(dtype).max):
        lowest, highest = ((end - zero) * scale for end in (op.low, op.high))
        x = w("Min", w("Max", x, lowest), highest) if scale.ndim else w("Clip", x, lowest, highest)
    parameters = op.scale.squeeze(), w.stored(op.zero.squeeze().astype(dtype))
    axis = op.axis if scale.ndim else None
    w("DequantizeLinear", w("QuantizeLinear", x, *parameters, axis=axis), *parameters, axis=axis)


def _int8_weights(op: ops.Weighted, w: LayerWriter, axis: int) -> tuple[str, str]:
    """Add the weights as int8 with the filters along `axis`, and their zero points."""
    assert op.integers is not None
    rows = op.integers.reshape(len(op.integers), -1)
    lows = rows.min(axis=1)
    highs = rows.max(axis=1)
    if highs.max() - lows.min() < 256:  # ConvInteger needs one zero point for all filters.
        lows = np.full_like(lows, lows.min())
        highs = np.full_like(highs, highs.max())
    zeros = -np.maximum(highs - 127, 0) - np.minimum(lows + 128, 0)
    integers = (rows + zeros[:, None]).astype(np.int8).reshape(op.integers.shape)
    return w.stored(np.moveaxis(integers, 0, axis)), w.stored(zeros.astype(np.int8))


def weight_operands(op: ops.Weighted, w: LayerWriter, axis: int = 0) -> list[Operand]:
    """Return the weights, with the filters along `axis`, and the bias if there is one.

    Quantised weights are written as int8, and their bias as int32 if that loses nothing.
    """
    grouped = isinstance(op, ops.ConvTranspose) and op.groups > 1
    biases: list[Operand] = [] if op.bias is None else [op.bias]
    if op.scales is None or op.integers is None or grouped:
        return [op.weight.T if isinstance(op, ops.Dense) and axis else op.weight, *biases]
    integers, zeros = _int8_weights(op, w, axis)
    if op.bias is not None and w.input_type.per_tensor:
        bias_scale = np.float32(w.input_type.scale[0]) * op.scales
        rounded_bias = np.rint(op.bias / bias_scale.astype(np.float64))
        if np.abs(rounded_bias).max() < 2**31 and np.allclose(
            rounded_bias * bias_scale, op.bias, 1e-6, 0
        ):
            biases = [
                w("DequantizeLinear", w.stored(rounded_bias.astype(np.int32)), bias_scale, axis=0)
            ]
    return [w("DequantizeLinear", integers, op.scales, zeros, axis=axis), *biases]


def write_dynamic(op: ops.Conv | ops.Dense, w: LayerWriter, **attributes: Any) -> None:
    """Write dynamic quantisation as ONNX Runtime does, with one range for the whole input."""
    axis = op.channel_axis(len(w.input_shape))
    dense = isinstance(op, ops.Dense)
    has_one_range = op.dynamic == math.prod(w.input_shape[:axis])
    assert op.scales is not None
    require(has_one_range, "ONNX cannot quantise each row or image by its own range")
    x = w("DynamicQuantizeLinear", w.x)
    scale = w.another_output("scale")
    zero = w.another_output("zero")
    integers, zeros = _int8_weights(op, w, int(dense))
    points = numpy_helper.to_array(w.target.initializer[-1])
    zeros = w.stored(points[0]) if (points == points[0]).all() else zeros
    sums = w("MatMulInteger" if dense else "ConvInteger", x, integers, zero, zeros, **attributes)
    along = (-1,) if dense else (-1, 1, 1)
    y = w(
        "Mul",
        w("Cast", sums, to=onnx.TensorProto.FLOAT),
        w("Mul", scale, np.reshape(op.scales, along)),
    )
    if op.bias is not None:
        w("Add", y, op.bias.reshape(along))
