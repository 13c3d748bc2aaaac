"""How each operator of the graph is written in ONNX. Only one that differs needs a function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engine.graph import Node, ops
from engine.graph.ops import Array, Shape, Window
from engine.graph.ops.base import require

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

    @property
    def x(self) -> str:
        return self.node.inputs[0]

    def __call__(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        name = f"{self.node.output}/{operator}{len(self.target.node)}"
        names = [self._operand(x, f"{name}/{index}") for index, x in enumerate(inputs)]
        self.target.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _operand(self, value: Operand, name: str) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        dtype = np.int64 if isinstance(value, Sequence) else np.float32
        self.target.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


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


def _weights(op: ops.Weighted) -> list[Array]:
    return [op.weight] if op.bias is None else [op.weight, op.bias]


@export.register
def _(op: ops.Conv, w: Writer) -> None:
    w("Conv", w.x, *_weights(op), group=op.groups, **_window(op.window))


@export.register
def _(op: ops.ConvTranspose, w: Writer) -> None:
    extra = [max(-pad, 0) for pad in op.window.pads[2:]]
    w(
        "ConvTranspose",
        w.x,
        *_weights(op),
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
    if len(w.input_shape) == 2:
        w("Gemm", w.x, *_weights(op), transB=1)
        return
    y = w("MatMul", w.x, op.weight.T)
    if op.bias is not None:
        w("Add", y, op.bias)


@export.register
def _(op: ops.Pool, w: Writer) -> None:
    settings = _window(op.window) | {"ceil_mode": int(op.ceil)}
    if op.function == "max":
        w("MaxPool", w.x, **settings)
    else:
        w("AveragePool", w.x, count_include_pad=int(op.count_pads), **settings)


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
