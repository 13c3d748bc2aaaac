"""Importers of QDQ, of the QLinear operators of ONNX and ONNX Runtime, and of dynamic quantisation.

An 8-bit tensor is a `Symbol` of real values with a quantised type. Only an operator that computes
with the stored integers themselves gets those as its values.
"""

import math
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto

from engine.formats.importing.operators.linear import matmul, with_dynamic_quantisation
from engine.formats.importing.operators.reductions import reduce_axes
from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    binary,
    floats,
    positive_axis,
    reshape,
    transpose,
    unary,
)
from engine.formats.onnx.importers import elementwise, linear, movement, pools, reduce
from engine.formats.onnx.inputs import type_name
from engine.formats.onnx.layer import Importer, OnnxLayer, attributes_of
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_RANGES = {
    "uint8": (0, 255), "int8": (-128, 127), "uint16": (0, 65535), "int16": (-32768, 32767),
    "uint4": (0, 15), "int4": (-8, 7),
}  # fmt: skip
_FLOAT_IMPORTERS = {
    **elementwise.IMPORTERS,
    **linear.IMPORTERS,
    **movement.IMPORTERS,
    **pools.IMPORTERS,
    **reduce.IMPORTERS,
    "AveragePool": pools.quantised_average_pool,
}
_FLOAT_OPSET = 13
"""The opset whose meaning a quantised operator's float counterpart has."""

_MOVING = {*movement.IMPORTERS, "Identity", "MaxPool"} - {"Pad", "ScatterND"}


def only_moves(node: onnx.NodeProto) -> bool:
    """Return whether a node gives the same result on real values as on the stored integers."""
    if node.op_type == "Resize":
        return attributes_of(node).get("mode", b"nearest") == b"nearest"
    return node.op_type in _MOVING


def stored_values(x: Value) -> Value:
    """Return the integers of a quantised tensor that is held as real values."""
    if not (isinstance(x, Symbol) and x.type.quantised):
        return x
    return _as_integers(x, ops.Quantize.to(x.type))


def _as_integers(real: Symbol, quantiser: ops.Quantize) -> Symbol:
    scale = quantiser.broadcast(quantiser.scale, real.ndim)
    zero = quantiser.broadcast(quantiser.zero, real.ndim)
    integers = binary("add", unary("round", binary("div", real, scale)), zero)
    assert isinstance(integers, Symbol)
    return replace(integers, quantised_from=(real, quantiser.scale))


def _quantiser(scale: Array, zero: Array | None, dtype: str, axis: int) -> ops.Quantize:
    require(dtype in _RANGES, f"quantising to {dtype} is not supported")
    scale = floats(scale).ravel()
    zeros = np.broadcast_to(0 if zero is None else zero.astype(np.int64).ravel(), scale.shape)
    return ops.Quantize(scale, zeros, *_RANGES[dtype], axis)


def _quantised(x: Value, layer: OnnxLayer, at: int, dtype: str = "uint8") -> Value:
    """Quantise a result by the scale that is input `at`, and the zero point that follows it."""
    scale = layer.constant(at, "scale")
    zero = None if layer.optional(at + 1) is None else layer.constant(at + 1, "zero point")
    require(scale.ndim < 2 or scale.size == 1, "it has scales for blocks, or for several axes")
    layer.attributes.ignore("axis")  # A single scale has no axis.
    axis = layer.axis(1, x.ndim) if scale.size > 1 else 1
    quantiser = _quantiser(scale, zero, dtype if zero is None else zero.dtype.name, axis)
    y = apply(quantiser, x)
    if not isinstance(y, Symbol):
        return quantiser.unsaturated(y).astype(np.uint8 if zero is None else zero.dtype)
    return y if y.type.quantised else _as_integers(y, quantiser)


def _dequantised(
    x: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0
) -> Value:
    """Compute (x - zero) x scale. If `x` was just quantised in the same way, undo that."""
    quantiser = None
    are_constant = not isinstance(scale, Symbol) and not isinstance(zero, Symbol)
    if isinstance(x, Symbol) and are_constant and not block:
        assert not isinstance(scale, Symbol) and not isinstance(zero, Symbol)
        dtype = x.type.dtype if x.type.quantised else "" if zero is None else zero.dtype.name
        if dtype in _RANGES and scale.ndim < 2:
            quantiser = _quantiser(scale, zero, dtype, axis % x.ndim if x.ndim else 1)
            real = _real_values(x, quantiser)
            if real:
                return real
    y = stored_values(x) if isinstance(x, Symbol) else x.astype(np.float32)
    if zero is not None and (isinstance(zero, Symbol) or zero.astype(np.float32).any()):
        y = binary("sub", y, _broadcast(stored_values(zero), x, axis, block))
    y = binary("mul", y, _broadcast(scale, x, axis, block))
    if quantiser and quantiser.type.per_tensor and quantiser.scale[0] > 0:
        return apply(quantiser, y)
    return y


def _real_values(x: Symbol, quantiser: ops.Quantize) -> Symbol | None:
    """Return the real values that `x` came from, if `quantiser` is how they were quantised."""
    real = x if x.type.quantised else x.quantised_from and x.quantised_from[0]
    if not real:
        return None
    own = ops.Quantize.to(x.type) if x.type.quantised else real.op
    if not isinstance(own, ops.Quantize):
        return None
    are_alike = np.array_equal(own.scale, quantiser.scale) and np.array_equal(
        own.zero, quantiser.zero
    )
    return real if are_alike and (own.scale.size == 1 or own.axis == quantiser.axis) else None


def _broadcast(parameters: Value, x: Value, axis: int, block: int) -> Value:
    """Shape scales or zero points to broadcast against `x`."""
    if not isinstance(parameters, Symbol):
        parameters = parameters.astype(np.float32, copy=False)
    if math.prod(parameters.shape) == 1:
        return reshape(parameters, ())
    axis = positive_axis(axis, x.ndim)
    if block and isinstance(parameters, np.ndarray):
        return parameters.take(np.arange(x.shape[axis]) // block, axis)
    if parameters.ndim == 1:
        return reshape(parameters, (parameters.shape[0], *[1] * (x.ndim - 1 - axis)))
    return parameters


def _operand(layer: OnnxLayer, at: int, axis: int = 1) -> Value:
    """Return the real values of an input that is followed by its scale and zero point."""
    return _dequantised(layer[at], layer[at + 1], layer.optional(at + 2), axis)


def _quantize_linear(layer: OnnxLayer) -> Value:
    dtype = type_name(layer.integer("output_dtype", 0) or TensorProto.UINT8)
    return _quantised(layer.x, layer, 1, dtype)


def _dequantize_linear(layer: OnnxLayer) -> Value:
    axis = layer.integer("axis", 1)
    return _dequantised(layer.x, layer[1], layer.optional(2), axis, layer.integer("block_size", 0))


def _in_floats(
    layer: OnnxLayer, operator: str, *inputs: Value | None, scales: Value | None = None
) -> Value:
    """Apply a float operator with this node's attributes. `scales` are those of its weights."""
    weight_scales = None if isinstance(scales, Symbol) else scales
    float_layer = OnnxLayer(layer.node, _FLOAT_OPSET, inputs, weight_scales, layer.attributes)
    y = _FLOAT_IMPORTERS[operator](float_layer)
    assert not isinstance(y, list)
    return y


def _qlinear(operator: str, inputs: int = 1) -> Importer:
    """Make the importer of an operator whose inputs and result each have a scale and zero point."""

    def importer(layer: OnnxLayer) -> Value:
        operands = [_operand(layer, 3 * index) for index in range(inputs)]
        channels_last = layer.flag("channels_last")
        if channels_last:
            operands = [transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1))) for x in operands]
        y = _in_floats(layer, operator, *operands)
        if channels_last:
            y = transpose(y, (0, *range(2, y.ndim), 1))
        return _quantised(y, layer, 3 * inputs, _stored_type(layer.x))

    return importer


def _stored_type(x: Value) -> str:
    return x.type.dtype if isinstance(x, Symbol) and x.type.quantised else "uint8"


def _bias(layer: OnnxLayer, at: int) -> Array | None:
    """Return an int32 bias's real values. Its scale is the input's times the weights'."""
    if layer.optional(at) is None:
        return None
    scale = floats(layer.constant(1, "scale")).ravel() * floats(layer.constant(4, "scale")).ravel()
    return floats(layer.constant(at, "bias") * scale.astype(np.float64))


def _qlinear_conv(layer: OnnxLayer) -> Value:
    require(not layer.flag("channels_last"), "channels_last is not supported")
    inputs = _operand(layer, 0), _operand(layer, 3, axis=0), _bias(layer, 8)
    return _quantised(_in_floats(layer, "Conv", *inputs, scales=layer[4]), layer, 6)


def _qlinear_matmul(layer: OnnxLayer) -> Value:
    inputs = _operand(layer, 0, axis=-2), _operand(layer, 3, axis=-1)
    return _quantised(_in_floats(layer, "MatMul", *inputs, scales=layer[4]), layer, 6)


def _qgemm(layer: OnnxLayer) -> Value:
    weight = _operand(layer, 3, axis=0 if layer.flag("transB") else 1)
    bias = _bias(layer, 6)
    if bias is not None:
        bias = bias * np.float32(layer.number("alpha", 1))
    y = _in_floats(layer, "Gemm", _operand(layer, 0), weight, bias, scales=layer[4])
    return y if layer.optional(7) is None else _quantised(y, layer, 7)


def _qlinear_concat(layer: OnnxLayer) -> Value:
    parts = (_operand(layer, at) for at in range(2, len(layer.inputs), 3))
    return _quantised(_in_floats(layer, "Concat", *parts), layer, 0)


def _qlinear_softmax(layer: OnnxLayer) -> Value:
    x = _operand(layer, 0)
    axis = layer.axis(-1)  # Unlike Softmax, it has this default at every opset.
    axes = (axis,) if layer.integer("opset", 13) >= 13 else tuple(range(axis, x.ndim))
    return _quantised(apply(ops.Softmax(axes), x), layer, 3, _stored_type(layer.x))


def _qlinear_where(layer: OnnxLayer) -> Value:
    y = _in_floats(layer, "Where", layer.x, _operand(layer, 1), _operand(layer, 4))
    return _quantised(y, layer, 7)


def _dynamic_quantize(layer: OnnxLayer) -> list[Value]:
    """Return the uint8 values, the scale and the zero point for the input's own range."""
    x = layer.x
    axes = tuple(axis for axis, length in enumerate(x.shape) if length > 1)
    low = reshape(binary("min", reduce_axes("min", x, axes), 0.0), ())
    high = reshape(binary("max", reduce_axes("max", x, axes), 0.0), ())
    span = binary("sub", high, low)
    scale = binary("add", binary("div", span, 255.0), binary("equal", span, 0.0))
    zero = unary("round", binary("div", unary("neg", low), scale))
    integers = unary("clip", binary("add", unary("round", binary("div", x, scale)), zero), 0, 255)
    assert isinstance(integers, Symbol) and isinstance(x, Symbol)
    return [replace(integers, quantised_from=(x, scale)), scale, zero]


def _integer_sums(
    layer: OnnxLayer, x: Value, x_zero: Value | None, weight_zero: Value | None
) -> Value:
    """Compute ConvInteger or MatMulInteger."""
    is_conv = layer.node.op_type == "ConvInteger"
    operator = "Conv" if is_conv else "MatMul"
    one = np.ones((), np.float32)
    weight = _dequantised(layer[1], one, weight_zero, axis=0 if is_conv else -1)
    origin = x.quantised_from if isinstance(x, Symbol) and isinstance(x_zero, Symbol) else None
    if origin and not isinstance(weight, Symbol) and (is_conv or weight.ndim == 2):
        # The input was quantised at run time, which the product's own kernel can do.
        real, scale = origin
        y = with_dynamic_quantisation(_in_floats(layer, operator, real, weight, scales=one))
        return binary("div", y, scale)
    return _in_floats(layer, operator, _dequantised(x, one, x_zero, -2), weight, scales=one)


def _integer_product(layer: OnnxLayer) -> Value:
    return _integer_sums(layer, layer.x, layer.optional(2), layer.optional(3))


def _rescaled(sums: Value, input_scale: Value, weight_scale: Value, bias: Value | None) -> Value:
    y = binary("mul", sums, binary("mul", input_scale, weight_scale))
    return y if bias is None else binary("add", y, bias)


def _dynamic_matmul(layer: OnnxLayer) -> Value:
    integers, scale, zero = _dynamic_quantize(layer)
    sums = _integer_sums(layer, integers, zero, layer.optional(3))
    return _rescaled(sums, scale, layer[2], layer.optional(4))


def _matmul_to_float(layer: OnnxLayer) -> Value:
    sums = _integer_sums(layer, layer.x, layer.optional(4), layer.optional(5))
    return _rescaled(sums, layer[2], layer[3], layer.optional(6))


def _matmul_n_bits(layer: OnnxLayer) -> Value:
    """Multiply by weights of a few bits, which have a scale for each block of a unit's inputs."""
    depth, units, block, bits = (layer.integer(key, 4) for key in ("K", "N", "block_size", "bits"))
    is_in_order = layer.optional(4) is None
    require(bits in (2, 4, 8) and is_in_order, "only 2, 4 or 8 bits in order are supported")

    def unpacked(packed: Array) -> Array:
        parts = packed.reshape(units, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return (parts & (2**bits - 1)).reshape(units, -1)

    scale = floats(layer.constant(2, "weights")).reshape(units, -1)
    zero = np.array(2 ** (bits - 1))
    if layer.optional(3) is not None:
        zero = layer.constant(3, "zero points")
    if zero.ndim:
        zero = unpacked(zero) if zero.dtype == np.uint8 else zero.reshape(units, -1)
    weight = _dequantised(unpacked(layer.constant(1, "weights"))[:, :depth], scale, zero, 1, block)
    y = matmul(layer.x, transpose(weight, (1, 0)))
    return y if layer.optional(5) is None else binary("add", y, layer[5])


_IN_BOTH_DOMAINS: dict[str, Importer] = {
    "DequantizeLinear": _dequantize_linear,
    "QLinearConv": _qlinear_conv,
    "QuantizeLinear": _quantize_linear,
}
_ONNX_RUNTIME: dict[str, Importer] = {
    **_IN_BOTH_DOMAINS,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
    "MatMulNBits": _matmul_n_bits,
    "QGemm": _qgemm,
    "QLinearAdd": _qlinear("Add", 2),
    "QLinearAveragePool": _qlinear("AveragePool"),
    "QLinearConcat": _qlinear_concat,
    "QLinearGlobalAveragePool": _qlinear("GlobalAveragePool"),
    "QLinearLeakyRelu": _qlinear("LeakyRelu"),
    "QLinearMul": _qlinear("Mul", 2),
    "QLinearReduceMean": _qlinear("ReduceMean"),
    "QLinearSigmoid": _qlinear("Sigmoid"),
    "QLinearSoftmax": _qlinear_softmax,
    "QLinearWhere": _qlinear_where,
}
IMPORTERS: dict[str, Importer] = {
    **_IN_BOTH_DOMAINS,
    "ConvInteger": _integer_product,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "MatMulInteger": _integer_product,
    "QLinearMatMul": _qlinear_matmul,
    **{f"com.microsoft.{name}": importer for name, importer in _ONNX_RUNTIME.items()},
}
PRODUCTS = {
    name.rpartition(".")[2]
    for name in IMPORTERS
    if any(word in name for word in ("Conv", "MatMul", "Gemm", "Pool"))
}
"""The quantised operators that belong to a network's body."""
