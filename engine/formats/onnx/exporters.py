"""How each operator of the graph is written in ONNX. Only one that differs needs a function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.errors import ModelError
from engine.graph import Graph, Node, ops
from engine.graph.ops import Array, Shape, Window
from engine.graph.ops.base import require
from engine.graph.types import TensorType

OPSET = 20
_FLOAT = onnx.defs.OpSchema.AttrType.FLOAT

Operand = str | Array | Sequence[int] | float | None
"""A tensor's name, float32 weights, int64 numbers, a float32 scalar, or an omitted input."""


@dataclass(frozen=True)
class Writer:
    """Appends the ONNX nodes of one layer to `target`."""

    target: onnx.GraphProto
    node: Node
    input_shape: Shape
    output_shape: Shape
    input_type: TensorType

    @property
    def x(self) -> str:
        return self.node.inputs[0]

    def __call__(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        name = f"{self.node.output}/{operator}{len(self.target.node)}"
        names = [self._operand(x, f"{name}/{index}") for index, x in enumerate(inputs)]
        self.target.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def stored(self, array: Array) -> str:
        """A constant of its own type."""
        name = f"{self.node.output}/constant{len(self.target.initializer)}"
        self.target.initializer.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name

    def _operand(self, value: Operand, name: str) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        dtype = np.int64 if isinstance(value, Sequence) else np.float32
        self.target.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


def add_layers(target: onnx.GraphProto, graph: Graph) -> None:
    """An 8-bit tensor that a layer only moves is quantised again, as runtimes expect of QDQ."""
    for node in graph.nodes:
        x, kind = node.inputs[0], graph.type(node.output)
        writer = Writer(target, node, graph.shapes[x], graph.shapes[node.output], graph.type(x))
        try:
            export(node.op, writer)
        except ModelError as error:
            where = f"Layer '{node.name}' ({node.op.kind})"
            raise ModelError(f"{where} cannot be exported: {error}.") from None
        named = target.node[-2 if isinstance(node.op, ops.Quantize) else -1]
        if kind.quantised and not isinstance(node.op, ops.Quantize):
            _round(writer, named.output[0], ops.Quantize.to(kind))
        named.name, target.node[-1].output[0] = node.name, node.output


@singledispatch
def export(op: ops.Op, w: Writer) -> None:
    """Write a layer. The last node written makes its output.

    This serves the operators whose class and fields are named like an ONNX one and its attributes.
    """
    name = type(op).__name__
    require(onnx.defs.has(name), "ONNX has no such operator")
    declared = onnx.defs.get_schema(name, OPSET).attributes
    require(vars(op).keys() <= declared.keys(), f"its fields are not the attributes of {name}")
    floats = {k: float(v) for k, v in vars(op).items() if declared[k].type == _FLOAT}
    w(name, *w.node.inputs, **vars(op) | floats)


_NAMES = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
_WITH_ALPHA = {"celu": "Celu", "elu": "Elu", "leakyrelu": "LeakyRelu"}


@export.register
def _(op: ops.Unary, w: Writer) -> None:
    alpha, beta = float(op.alpha), float(op.beta)
    match op.function:
        case "clip":
            w("Clip", w.x, alpha, beta)
        case "relu6":
            w("Clip", w.x, 0.0, 6.0)
        case "silu":
            w("Mul", w.x, w("Sigmoid", w.x))
        case "trunc":
            w("Mul", w("Sign", w.x), w("Floor", w("Abs", w.x)))
        case "gelu_tanh":
            w("Gelu", w.x, approximate="tanh")
        case "hardsigmoid":
            w("HardSigmoid", w.x, alpha=alpha, beta=beta)
        case "selu":
            w("Selu", w.x, alpha=alpha, gamma=beta)
        case function if function in _WITH_ALPHA:
            w(_WITH_ALPHA[function], w.x, alpha=alpha)
        case function:
            w(_NAMES[function], w.x)


@export.register
def _(op: ops.Binary, w: Writer) -> None:
    a, b = w.node.inputs
    match op.function:
        case "greater" | "equal":
            w("Cast", w(op.function.title(), a, b), to=onnx.TensorProto.FLOAT)
        case "fmod":
            w("Mod", a, b, fmod=1)
        case "mod":  # Opset 20 has it for integers alone.
            w("Mod", w("Add", w("Mod", a, b, fmod=1), b), b, fmod=1)
        case "keep":
            w("Where", w("Equal", b, 0.0), 0.0, a)
        case function:
            w(_NAMES[function], a, b)


@export.register
def _(op: ops.BatchNorm, w: Writer) -> None:
    w("BatchNormalization", w.x, op.gamma, op.beta, op.mean, op.variance, epsilon=float(op.eps))


def _window(window: Window) -> dict[str, Any]:
    pads = [max(pad, 0) for pad in window.pads]
    dilations = None if window.dilation == (1, 1) else window.dilation
    return {
        "kernel_shape": window.size,
        "strides": window.stride,
        "pads": pads,
        "dilations": dilations,
    }


def _round(w: Writer, x: str, op: ops.Quantize) -> None:
    fitting = (
        t
        for t in (np.uint8, np.int8)
        if np.iinfo(t).min <= min(op.low, op.zero.min())
        and max(op.high, op.zero.max()) <= np.iinfo(t).max
    )
    scale, zero = (op.broadcast(vector, len(w.output_shape)) for vector in (op.scale, op.zero))
    if not (dtype := next(fitting, None)):  # Opset 20 has no wider codes.
        steps = w("Max", w("Round", w("Div", x, scale)), op.low - zero)
        w("Mul", w("Min", steps, op.high - zero), scale)
        return
    if (op.low, op.high) != (np.iinfo(dtype).min, np.iinfo(dtype).max):
        low, high = ((end - zero) * scale for end in (op.low, op.high))
        x = w("Min", w("Max", x, low), high) if scale.ndim else w("Clip", x, low, high)
    grid = op.scale.squeeze(), w.stored(op.zero.squeeze().astype(dtype))
    axis = op.axis if scale.ndim else None
    w("DequantizeLinear", w("QuantizeLinear", x, *grid, axis=axis), *grid, axis=axis)


@export.register
def _(op: ops.Quantize, w: Writer) -> None:
    _round(w, w.x, op)


def _codes(op: ops.Weighted, w: Writer, axis: int) -> tuple[str, str]:
    """Its weights as int8 with the filters on `axis`, and their zero points."""
    assert op.integers is not None
    rows = op.integers.reshape(len(op.integers), -1)
    lows, highs = rows.min(axis=1), rows.max(axis=1)
    if highs.max() - lows.min() < 256:  # ConvInteger takes only one that all filters share.
        lows, highs = np.full_like(lows, lows.min()), np.full_like(highs, highs.max())
    zeros = -np.maximum(highs - 127, 0) - np.minimum(lows + 128, 0)
    codes = (rows + zeros[:, None]).astype(np.int8).reshape(op.integers.shape)
    return w.stored(np.moveaxis(codes, 0, axis)), w.stored(zeros.astype(np.int8))


def _weights(op: ops.Weighted, w: Writer, axis: int = 0) -> list[Operand]:
    """`axis` is where the filters go. 8-bit weights stay so, with a whole bias in int32."""
    grouped = isinstance(op, ops.ConvTranspose) and op.groups > 1
    biases: list[Operand] = [] if op.bias is None else [op.bias]
    if op.scales is None or op.integers is None or grouped:
        return [op.weight.T if isinstance(op, ops.Dense) and axis else op.weight, *biases]
    codes, zeros = _codes(op, w, axis)
    if op.bias is not None and w.input_type.per_tensor:
        unit = np.float32(w.input_type.scale[0]) * op.scales
        whole = np.rint(op.bias / unit.astype(np.float64))
        if np.abs(whole).max() < 2**31 and np.allclose(whole * unit, op.bias, 1e-6, 0):
            biases = [w("DequantizeLinear", w.stored(whole.astype(np.int32)), unit, axis=0)]
    return [w("DequantizeLinear", codes, op.scales, zeros, axis=axis), *biases]


def _dynamic(op: ops.Conv | ops.Dense, w: Writer, **attributes: Any) -> None:
    """As ONNX Runtime spells it. There a whole tensor has one range."""
    axis, dense = op.channel_axis(len(w.input_shape)), isinstance(op, ops.Dense)
    whole = op.dynamic == math.prod(w.input_shape[:axis])
    assert op.scales is not None
    require(whole, "ONNX cannot quantise each row or image by its own range")
    x = w("DynamicQuantizeLinear", w.x)
    w.target.node[-1].output.extend([scale := f"{x}/scale", zero := f"{x}/zero"])
    codes, zeros = _codes(op, w, int(dense))
    points = numpy_helper.to_array(w.target.initializer[-1])
    zeros = w.stored(points[0]) if (points == points[0]).all() else zeros
    sums = w("MatMulInteger" if dense else "ConvInteger", x, codes, zero, zeros, **attributes)
    along = (-1,) if dense else (-1, 1, 1)
    y = w(
        "Mul",
        w("Cast", sums, to=onnx.TensorProto.FLOAT),
        w("Mul", scale, np.reshape(op.scales, along)),
    )
    if op.bias is not None:
        w("Add", y, op.bias.reshape(along))


@export.register
def _(op: ops.Conv, w: Writer) -> None:
    if op.dynamic:
        return _dynamic(op, w, group=op.groups, **_window(op.window))
    w("Conv", w.x, *_weights(op, w), group=op.groups, **_window(op.window))


@export.register
def _(op: ops.ConvTranspose, w: Writer) -> None:
    extra = [max(-pad, 0) for pad in op.window.pads[2:]]
    w(
        "ConvTranspose",
        w.x,
        *_weights(op, w, 1),
        group=op.groups,
        output_padding=extra,
        **_window(op.window),
    )


@export.register
def _(op: ops.LocalConv, w: Writer) -> None:
    """As one matrix product for each position, over the cells that its window meets."""
    window, (batch, filters, *size) = op.window, w.output_shape
    padded, taps = w("Pad", w.x, [0, 0, *window.pads[:2], 0, 0, *window.pads[2:]]), []
    for tap in np.ndindex(*window.size):
        starts = [tap[axis] * window.dilation[axis] for axis in (0, 1)]
        ends = [starts[axis] + (size[axis] - 1) * window.stride[axis] + 1 for axis in (0, 1)]
        taps.append(w("Slice", padded, starts, ends, [2, 3], window.stride))
    cells = w("Reshape", w("Concat", *taps, axis=1), [batch, -1, math.prod(size)])
    matrices = op.weight.transpose(0, 1, 4, 5, 3, 2).reshape(math.prod(size), -1, filters)
    y = w("MatMul", w("Transpose", cells, perm=[2, 0, 1]), matrices)
    y = w("Reshape", w("Transpose", y, perm=[1, 2, 0]), w.output_shape)
    if op.bias is not None:
        w("Add", y, op.bias)


@export.register
def _(op: ops.Dense, w: Writer) -> None:
    if op.dynamic:
        _dynamic(op, w)
    elif len(w.input_shape) == 2:
        w("Gemm", w.x, *_weights(op, w), transB=1)
    else:
        weight, *bias = _weights(op, w, 1)
        y = w("MatMul", w.x, weight)
        if bias:
            w("Add", y, *bias)


@export.register
def _(op: ops.Pool, w: Writer) -> None:
    x, window = w.x, op.window
    top, left, bottom, right = window.pads
    has_wide_pads = max(top, bottom) >= window.size[0] or max(left, right) >= window.size[1]
    if has_wide_pads and not op.ceil and (op.function == "max" or op.count_pads):
        # ONNX Runtime refuses padding that is as wide as the window.
        fill = float(np.finfo(np.float32).min) if op.function == "max" else 0.0
        x = w("Pad", x, [0, 0, top, left, 0, 0, bottom, right], fill)
        window = replace(window, pads=(0, 0, 0, 0))
    settings = _window(window) | {"ceil_mode": int(op.ceil)}
    if op.function == "max":
        w("MaxPool", x, **settings)
    else:
        w("AveragePool", x, count_include_pad=int(op.count_pads), **settings)


@export.register
def _(op: ops.Reduce, w: Writer) -> None:
    if op.kind == "globalavg" and op.keep and len(w.input_shape) == 4:
        w("GlobalAveragePool", w.x)
    else:
        w(
            f"Reduce{op.function.title()}",
            w.x,
            op.axes,
            keepdims=int(op.keep),
            noop_with_empty_axes=None if op.axes else 1,
        )


@export.register
def _(op: ops.Softmax, w: Writer) -> None:
    axes = [axis for axis in op.axes if w.input_shape[axis] > 1] or op.axes[:1]
    if len(axes) == 1:
        w("LogSoftmax" if op.log else "Softmax", w.x, axis=axes[0])
        return
    y = w("Sub", w.x, w("ReduceLogSumExp", w.x, axes))
    if not op.log:
        w("Exp", y)


@export.register
def _(op: ops.Normalize, w: Writer) -> None:
    centred = w("Sub", w.x, w("ReduceMean", w.x, op.axes))
    variance = w("ReduceMean", w("Pow", centred, 2.0), op.axes)
    w("Div", centred, w("Sqrt", w("Add", variance, op.eps)))


@export.register
def _(op: ops.Resize, w: Writer) -> None:
    goal: list[Operand] = [None, w.output_shape]
    if op.scales:
        goal = [scales := np.array([1, 1, *op.scales], np.float32)]
        reached = (scales * np.array(w.input_shape, np.float32)).astype(int)
        require(tuple(reached) == w.output_shape, "its size does not follow from its scales")
    w(
        "Resize", w.x, None, *goal, mode=op.mode, coordinate_transformation_mode=op.coordinates,
        nearest_mode=op.rounding, cubic_coeff_a=float(op.cubic_a),
        exclude_outside=int(op.exclude_outside), antialias=int(op.antialias),
    )  # fmt: skip


@export.register
def _(op: ops.Reshape | ops.Expand, w: Writer) -> None:
    w(type(op).__name__, w.x, op.target)


@export.register
def _(op: ops.Transpose, w: Writer) -> None:
    w("Transpose", w.x, perm=op.order)


@export.register
def _(op: ops.Slice, w: Writer) -> None:
    cuts = [
        # A negative end counts from the back, so one that means "past the front" must go far.
        (taken.start, taken.stop if taken.stop >= 0 else -length - 1, axis, taken.step)
        for axis, (taken, length) in enumerate(zip(op.ranges, w.input_shape, strict=True))
        if taken != range(length)
    ]
    w("Slice" if cuts else "Identity", w.x, *zip(*cuts, strict=True))


@export.register
def _(op: ops.Gather, w: Writer) -> None:
    w("Gather", w.x, op.indices.tolist(), axis=op.axis)


@export.register
def _(op: ops.TopK, w: Writer) -> None:
    values, indices = (
        w("TopK", w.x, [op.k], axis=op.axis, largest=int(op.largest)),
        f"{w.node.outputs[1]}/int64",
    )
    w.target.node[-1].output.append(indices)
    w("Cast", indices, to=onnx.TensorProto.FLOAT)
    w.target.node[-1].output[0] = w.node.outputs[1]
    w("Identity", values)


@export.register
def _(op: ops.GatherElements, w: Writer) -> None:
    w("GatherElements", w.x, w("Cast", w.node.inputs[1], to=onnx.TensorProto.INT64), axis=op.axis)


@export.register
def _(op: ops.Pad, w: Writer) -> None:
    before, after = zip(*op.pads, strict=True)
    w("Pad", w.x, before + after, float(op.value), mode=op.mode)
