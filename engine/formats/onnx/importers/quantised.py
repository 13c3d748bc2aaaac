"""QDQ, the QLinear operators of ONNX and ONNX Runtime, and dynamic quantisation.

An 8-bit tensor is a `Symbol` of real values with a quantised type. Only an operator that computes
with the codes themselves gets those as numbers.
"""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from engine.formats.importing.values import (
    Symbol,
    Value,
    apply,
    binary,
    floats,
    reshape,
    transpose,
    unary,
)
from engine.formats.onnx.importers import elementwise, linear, logic, movement, pools, reduce
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops import Array
from engine.graph.ops.base import require

_RANGES = {
    "uint8": (0, 255), "int8": (-128, 127), "uint16": (0, 65535), "int16": (-32768, 32767),
    "uint4": (0, 15), "int4": (-8, 7),
}  # fmt: skip
_PLAIN = (
    elementwise.IMPORTERS | linear.IMPORTERS | logic.IMPORTERS | movement.IMPORTERS
    | pools.IMPORTERS | reduce.IMPORTERS | {"AveragePool": pools.quantised_average_pool}
)  # fmt: skip
MOVE_CODES = {*movement.IMPORTERS, "Identity", "MaxPool"} - {"Pad", "ScatterND"}
"""These give the same on real values as on codes, if all their inputs are on one grid."""


def as_numbers(x: Value) -> Value:
    """The codes of a tensor that is held as real values."""
    if not (isinstance(x, Symbol) and x.type.quantised):
        return x
    return _codes(x, ops.Quantize.to(x.type))


def _codes(real: Symbol, grid: ops.Quantize) -> Symbol:
    scale, zero = (grid.broadcast(vector, real.ndim) for vector in (grid.scale, grid.zero))
    codes = binary("add", unary("round", binary("div", real, scale)), zero)
    assert isinstance(codes, Symbol)
    return replace(codes, stands_for=(real, grid.scale))


def _grid(scale: Array, zero: Array | None, dtype: str, axis: int) -> ops.Quantize:
    require(dtype in _RANGES, f"quantising to {dtype} is not supported")
    scale = floats(scale).ravel()
    zeros = np.broadcast_to(0 if zero is None else zero.astype(np.int64).ravel(), scale.shape)
    return ops.Quantize(scale, zeros, *_RANGES[dtype], axis)


def _quantised(x: Value, n: Layer, at: int, dtype: str = "uint8") -> Value:
    """The scale is the node's input `at`, and the zero point the next."""
    scale = n.constant(at, "scale")
    zero = None if n.optional(at + 1) is None else n.constant(at + 1, "zero point")
    require(scale.ndim < 2 or scale.size == 1, "it has scales for blocks, or for several axes")
    n.attributes.ignore("axis")  # One scale has no axis.
    grid = _grid(
        scale,
        zero,
        dtype if zero is None else zero.dtype.name,
        n.axis(1, x.ndim) if scale.size > 1 else 1,
    )
    y = apply(grid, x)
    if not isinstance(y, Symbol):
        return grid.unsaturated(y).astype(np.uint8 if zero is None else zero.dtype)
    return y if y.type.quantised else _codes(y, grid)


def _spread(table: Value, x: Value, axis: int, block: int) -> Value:
    """Scales or zero points, shaped to broadcast against `x`."""
    if math.prod(table.shape) == 1:
        return reshape(table, ())
    require(-x.ndim <= axis < x.ndim, f"axis {axis} does not fit a tensor of {x.ndim} axes")
    if block and isinstance(table, np.ndarray):
        return table.take(np.arange(x.shape[axis]) // block, axis)
    return (
        reshape(table, (table.shape[0], *[1] * (x.ndim - 1 - axis % x.ndim)))
        if table.ndim == 1
        else table
    )


def _real(x: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0) -> Value:
    """(codes - zero) x scale."""
    grid = None
    if isinstance(x, Symbol) and not (
        isinstance(scale, Symbol) or isinstance(zero, Symbol) or block
    ):
        held = x if x.type.quantised else x.stands_for and x.stands_for[0]
        own = ops.Quantize.to(x.type) if x.type.quantised else held and held.op
        dtype = x.type.dtype if x.type.quantised else "" if zero is None else zero.dtype.name
        axis = axis % x.ndim if x.ndim else 1
        if dtype in _RANGES and scale.ndim < 2:
            grid = _grid(scale, zero, dtype, axis)
        if held and grid and isinstance(own, ops.Quantize) and _same(own, grid):
            return held
    y = as_numbers(x)
    if zero is not None and (isinstance(zero, Symbol) or zero.astype(np.float32).any()):
        y = binary("sub", y, _spread(as_numbers(zero), x, axis, block))
    y = binary("mul", y, _spread(scale, x, axis, block))
    return apply(grid, y) if grid and grid.type.per_tensor and grid.scale[0] > 0 else y


def _same(a: ops.Quantize, b: ops.Quantize) -> bool:
    alike = np.array_equal(a.scale, b.scale) and np.array_equal(a.zero, b.zero)
    return alike and (a.scale.size == 1 or a.axis == b.axis)


def _operand(n: Layer, at: int, axis: int = 1) -> Value:
    """The real values of an input that is followed by its scale and zero point."""
    return _real(n[at], n[at + 1], n.optional(at + 2), axis)


def _quantize(n: Layer) -> Value:
    named = n.integer("output_dtype", 0) or TensorProto.UINT8
    return _quantised(n.x, n, 1, helper.tensor_dtype_to_np_dtype(named).name)


def _plain(n: Layer, operator: str, *inputs: Value | None, steps: Value | None = None) -> Value:
    """The float operator with this node's attributes."""
    scales = None if isinstance(steps, Symbol) else steps
    y = _PLAIN[operator](Layer(n.node, 13, inputs, scales, n.attributes))
    assert not isinstance(y, list)
    return y


def _qlinear(operator: str, inputs: int = 1) -> Importer:
    def importer(n: Layer) -> Value:
        operands = [_operand(n, 3 * place) for place in range(inputs)]
        last = bool(n.integer("channels_last", 0))
        operands = [
            transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1))) if last else x for x in operands
        ]
        y = _plain(n, operator, *operands)
        y = transpose(y, (0, *range(2, y.ndim), 1)) if last else y
        return _quantised(y, n, 3 * inputs, _own_type(n.x))

    return importer


def _own_type(x: Value) -> str:
    return x.type.dtype if isinstance(x, Symbol) and x.type.quantised else "uint8"


def _bias(n: Layer, at: int) -> Array | None:
    if n.optional(at) is None:
        return None
    unit = floats(n.constant(1, "scale")).ravel() * floats(n.constant(4, "scale")).ravel()
    return floats(n.constant(at, "bias") * unit.astype(np.float64))


def _qlinear_conv(n: Layer) -> Value:
    require(not n.integer("channels_last", 0), "channels_last is not supported")
    y = _plain(n, "Conv", _operand(n, 0), _operand(n, 3, axis=0), _bias(n, 8), steps=n[4])
    return _quantised(y, n, 6)


def _qlinear_matmul(n: Layer) -> Value:
    return _quantised(_plain(n, "MatMul", _operand(n, 0, -2), _operand(n, 3, -1), steps=n[4]), n, 6)


def _qgemm(n: Layer) -> Value:
    bias, weight = _bias(n, 6), _operand(n, 3, axis=1 - n.integer("transB", 0))
    bias = None if bias is None else bias * np.float32(n.number("alpha", 1))
    y = _plain(n, "Gemm", _operand(n, 0), weight, bias, steps=n[4])
    return y if n.optional(7) is None else _quantised(y, n, 7)


def _qlinear_concat(n: Layer) -> Value:
    parts = (_operand(n, at) for at in range(2, len(n.inputs), 3))
    return _quantised(_plain(n, "Concat", *parts), n, 0)


def _qlinear_softmax(n: Layer) -> Value:
    x = _operand(n, 0)
    axis = n.axis(-1)  # Unlike Softmax, it has this default at every opset.
    axes = (axis,) if n.integer("opset", 13) >= 13 else tuple(range(axis, x.ndim))
    y = apply(ops.Softmax(axes), x)
    return _quantised(y, n, 3, _own_type(n.x))


def _qlinear_where(n: Layer) -> Value:
    return _quantised(_plain(n, "Where", n.x, _operand(n, 1), _operand(n, 4)), n, 7)


def _dynamic_quantize(n: Layer) -> list[Value]:
    x, axes = n.x, tuple(axis for axis, length in enumerate(n.x.shape) if length > 1)
    low, high = (
        reshape(binary(end, apply(ops.Reduce(end, axes), x) if axes else x, 0.0), ())
        for end in ("min", "max")
    )
    span = binary("sub", high, low)
    scale = binary("add", binary("div", span, 255.0), binary("equal", span, 0.0))
    zero = unary("round", binary("div", unary("neg", low), scale))
    codes = unary("clip", binary("add", unary("round", binary("div", x, scale)), zero), 0, 255)
    assert isinstance(codes, Symbol) and isinstance(x, Symbol)
    return [replace(codes, stands_for=(x, scale)), scale, zero]


def at_run_time(y: Value, apart: bool = False) -> Value:
    """The same product with its input quantised as it runs: as a whole, or each row `apart`."""
    assert isinstance(y, Symbol) and y.op
    (x,) = y.inputs
    if not isinstance(y.op, ops.Weighted):  # A product that was reshaped.
        return replace(y, inputs=(at_run_time(x, apart),))
    entries = 1 if apart else math.prod(x.shape[: y.op.channel_axis(x.ndim)])
    return replace(y, op=replace(y.op, dynamic=entries))


def _sums(n: Layer, x: Value, x_zero: Value | None, weight_zero: Value | None) -> Value:
    """Of ConvInteger or MatMulInteger."""
    operator, filter_axis = ("Conv", 0) if n.node.op_type == "ConvInteger" else ("MatMul", -1)
    one = np.ones((), np.float32)
    weight = _real(n[1], one, weight_zero, filter_axis)
    origin = x.stands_for if isinstance(x, Symbol) and isinstance(x_zero, Symbol) else None
    if origin and not isinstance(weight, Symbol) and (operator == "Conv" or weight.ndim == 2):
        real = at_run_time(_plain(n, operator, origin[0], weight, steps=one))
        return binary("div", real, origin[1])
    return _plain(n, operator, _real(x, one, x_zero, -2), weight, steps=one)


def _scaled_product(n: Layer, sums: Value, scale: Value, at: int, bias_at: int) -> Value:
    y = binary("mul", sums, binary("mul", scale, n[at]))
    return y if n.optional(bias_at) is None else binary("add", y, n[bias_at])


def _dynamic_matmul(n: Layer) -> Value:
    codes, scale, zero = _dynamic_quantize(n)
    return _scaled_product(n, _sums(n, codes, zero, n.optional(3)), scale, 2, 4)


def _matmul_to_float(n: Layer) -> Value:
    return _scaled_product(n, _sums(n, n.x, n.optional(4), n.optional(5)), n[2], 3, 6)


def _matmul_bits(n: Layer) -> Value:
    """Weights of a few bits, with a scale for each block of a unit's."""
    depth, units, block, bits = (n.integer(key, 4) for key in ("K", "N", "block_size", "bits"))
    require(
        bits in (2, 4, 8) and n.optional(4) is None, "only 2, 4 or 8 bits in order are supported"
    )

    def unpacked(packed: Array) -> Array:
        parts = packed.reshape(units, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return (parts & (1 << bits) - 1).reshape(units, -1)

    scale = n.weights(2).reshape(units, -1)
    zero = np.array(1 << bits - 1) if n.optional(3) is None else n.constant(3, "zero points")
    if zero.ndim:
        zero = unpacked(zero) if zero.dtype == np.uint8 else zero.reshape(units, -1)
    weight = _real(unpacked(n.constant(1, "weights"))[:, :depth], scale, zero, 1, block)
    y = linear.product(n.x, transpose(weight, (1, 0)))
    return y if n.optional(5) is None else binary("add", y, n[5])


_ALSO_MICROSOFT: dict[str, Importer] = {
    "DequantizeLinear": lambda n: _real(
        n.x, n[1], n.optional(2), n.integer("axis", 1), n.integer("block_size", 0)
    ),
    "QLinearConv": _qlinear_conv,
    "QuantizeLinear": _quantize,
}
_MICROSOFT: dict[str, Importer] = _ALSO_MICROSOFT | {
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
    "MatMulNBits": _matmul_bits,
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
    **_ALSO_MICROSOFT,
    "ConvInteger": lambda n: _sums(n, n.x, n.optional(2), n.optional(3)),
    "DynamicQuantizeLinear": _dynamic_quantize,
    "MatMulInteger": lambda n: _sums(n, n.x, n.optional(2), n.optional(3)),
    "QLinearMatMul": _qlinear_matmul,
    **{f"com.microsoft.{name}": importer for name, importer in _MICROSOFT.items()},
}
PRODUCTS = {
    name.rpartition(".")[2]
    for name in IMPORTERS
    if any(x in name for x in ("Conv", "MatMul", "Gemm", "Pool"))
}
"""Those that belong to the body of a network."""


def result_type(layer: Layer, types: list[int], output: int) -> int:
    """`types` are those of the layer's inputs, with 0 for one that is left out."""
    operator = layer.node.op_type
    if operator == "QuantizeLinear":
        return (*types, 0)[2] or layer.integer("output_dtype", 0) or TensorProto.UINT8
    if operator == "DynamicQuantizeLinear":
        return TensorProto.FLOAT if output == 1 else TensorProto.UINT8
    if operator in ("QLinearConv", "QLinearMatMul", "QLinearConcat", "QLinearWhere"):
        return types[7 if operator in PRODUCTS else 1]
    if operator == "QGemm":
        return (*types, *[0] * 9)[8] or TensorProto.FLOAT
    if operator.startswith("QLinear"):
        return types[0]
    return TensorProto.INT32 if operator.endswith("Integer") else TensorProto.FLOAT
