"""Write each of the graph's operators as ONNX nodes.

An operator whose class and fields are named like an ONNX operator and its attributes needs no
function here.
"""

import math
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import onnx

from engine.errors import ModelError
from engine.formats.onnx.layer_writer import LayerWriter, Operand
from engine.formats.onnx.quantised_export import weight_operands, write_dynamic, write_qdq_pair
from engine.graph import Graph, ops
from engine.graph.ops import Window
from engine.graph.ops.base import require

OPSET = 20
_NO_SCORE = -1e30
"""A score below any real one, for the rows that NMS leaves empty."""
_FLOAT = onnx.defs.OpSchema.AttrType.FLOAT


def add_layers(target: onnx.GraphProto, graph: Graph) -> None:
    """Write a graph's layers.

    A quantised tensor that a layer only moves is quantised again, as runtimes expect of QDQ.
    """
    for node in graph.nodes:
        x = node.inputs[0]
        kind = graph.type(node.output)
        writer = LayerWriter(
            target, node, graph.shapes[x], graph.shapes[node.output], graph.type(x)
        )
        try:
            export(node.op, writer)
        except ModelError as error:
            where = f"Layer '{node.name}' ({node.op.kind})"
            raise ModelError(f"{where} cannot be exported: {error}.") from None
        named = target.node[-2 if isinstance(node.op, ops.Quantize) else -1]
        if kind.quantised and not isinstance(node.op, ops.Quantize):
            write_qdq_pair(writer, named.output[0], ops.Quantize.to(kind))
        named.name = node.name
        target.node[-1].output[0] = node.output


@singledispatch
def export(op: ops.Op, w: LayerWriter) -> None:
    """Write one layer. The last node that is written computes its first output."""
    name = type(op).__name__
    require(onnx.defs.has(name), "ONNX has no such operator")
    declared = onnx.defs.get_schema(name, OPSET).attributes
    require(vars(op).keys() <= declared.keys(), f"its fields are not the attributes of {name}")
    floats = {k: float(v) for k, v in vars(op).items() if declared[k].type == _FLOAT}
    w(name, *w.node.inputs, **vars(op) | floats)


_NAMES = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
_WITH_ALPHA = {"celu": "Celu", "elu": "Elu", "leakyrelu": "LeakyRelu"}


@export.register
def _(op: ops.Unary, w: LayerWriter) -> None:
    alpha = float(op.alpha)
    beta = float(op.beta)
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
def _(op: ops.Binary, w: LayerWriter) -> None:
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
def _(op: ops.BatchNorm, w: LayerWriter) -> None:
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


@export.register
def _(op: ops.Quantize, w: LayerWriter) -> None:
    write_qdq_pair(w, w.x, op)


@export.register
def _(op: ops.Conv, w: LayerWriter) -> None:
    if op.dynamic:
        return write_dynamic(op, w, group=op.groups, **_window(op.window))
    w("Conv", w.x, *weight_operands(op, w), group=op.groups, **_window(op.window))


@export.register
def _(op: ops.ConvTranspose, w: LayerWriter) -> None:
    extra = [max(-pad, 0) for pad in op.window.pads[2:]]
    w(
        "ConvTranspose",
        w.x,
        *weight_operands(op, w, 1),
        group=op.groups,
        output_padding=extra,
        **_window(op.window),
    )


@export.register
def _(op: ops.LocalConv, w: LayerWriter) -> None:
    """Write it as one matrix product for each position, over the cells in its window."""
    window = op.window
    (batch, filters, *size) = w.output_shape
    padded = w("Pad", w.x, [0, 0, *window.pads[:2], 0, 0, *window.pads[2:]])
    taps = []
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
def _(op: ops.Dense, w: LayerWriter) -> None:
    if op.dynamic:
        write_dynamic(op, w)
    elif len(w.input_shape) == 2:
        w("Gemm", w.x, *weight_operands(op, w), transB=1)
    else:
        weight, *bias = weight_operands(op, w, 1)
        y = w("MatMul", w.x, weight)
        if bias:
            w("Add", y, *bias)


@export.register
def _(op: ops.Pool, w: LayerWriter) -> None:
    x = w.x
    window = op.window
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
def _(op: ops.Reduce, w: LayerWriter) -> None:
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
def _(op: ops.Softmax, w: LayerWriter) -> None:
    axes = [axis for axis in op.axes if w.input_shape[axis] > 1] or op.axes[:1]
    if len(axes) == 1:
        w("LogSoftmax" if op.log else "Softmax", w.x, axis=axes[0])
        return
    y = w("Sub", w.x, w("ReduceLogSumExp", w.x, axes))
    if not op.log:
        w("Exp", y)


@export.register
def _(op: ops.Normalize, w: LayerWriter) -> None:
    centred = w("Sub", w.x, w("ReduceMean", w.x, op.axes))
    variance = w("ReduceMean", w("Pow", centred, 2.0), op.axes)
    w("Div", centred, w("Sqrt", w("Add", variance, op.eps)))


@export.register
def _(op: ops.Resize, w: LayerWriter) -> None:
    target: list[Operand] = [None, w.output_shape]
    if op.scales:
        scales = np.array([1, 1, *op.scales], np.float32)
        target = [scales]
        reached = (scales * np.array(w.input_shape, np.float32)).astype(int)
        require(tuple(reached) == w.output_shape, "its size does not follow from its scales")
    w(
        "Resize", w.x, None, *target, mode=op.mode, coordinate_transformation_mode=op.coordinates,
        nearest_mode=op.rounding, cubic_coeff_a=float(op.cubic_a),
        exclude_outside=int(op.exclude_outside), antialias=int(op.antialias),
    )  # fmt: skip


@export.register
def _(op: ops.Reshape | ops.Expand, w: LayerWriter) -> None:
    w(type(op).__name__, w.x, op.target)


@export.register
def _(op: ops.Transpose, w: LayerWriter) -> None:
    w("Transpose", w.x, perm=op.order)


@export.register
def _(op: ops.Slice, w: LayerWriter) -> None:
    cuts = [
        # A negative end counts from the back, so the end before the first element is -length - 1.
        (taken.start, taken.stop if taken.stop >= 0 else -length - 1, axis, taken.step)
        for axis, (taken, length) in enumerate(zip(op.ranges, w.input_shape, strict=True))
        if taken != range(length)
    ]
    w("Slice" if cuts else "Identity", w.x, *zip(*cuts, strict=True))


@export.register
def _(op: ops.Gather, w: LayerWriter) -> None:
    w("Gather", w.x, op.indices.tolist(), axis=op.axis)


@export.register
def _(op: ops.TopK, w: LayerWriter) -> None:
    values = w("TopK", w.x, [op.k], axis=op.axis, largest=int(op.largest))
    w("Cast", w.another_output("indices"), to=onnx.TensorProto.FLOAT)
    w.name_output(1)
    w("Identity", values)


@export.register
def _(op: ops.NonMaxSuppression, w: LayerWriter) -> None:
    """Write ONNX's operator, whose result has any length, and pad that to a fixed one."""
    boxes, scores = w.node.inputs
    require(w.input_shape[0] == 1, "it can be exported with a batch of 1 only")
    if op.class_agnostic:
        scores = w("ReduceMax", scores, [1])
    rivals = scores
    if op.candidates and op.candidates < w.input_shape[1]:
        last = w(
            "Slice", _top_k(w, scores, op.candidates)[0], [op.candidates - 1], [op.candidates], [2]
        )
        rivals = w("Where", w("Less", scores, last), _NO_SCORE, scores)
    thresholds = np.array([op.iou_threshold]), np.array([max(op.score_threshold, _NO_SCORE)])
    kept = w("NonMaxSuppression", boxes, rivals, [op.max_per_class], *thresholds)
    padded = w("Concat", w("GatherND", scores, kept), np.full(op.max_boxes, _NO_SCORE), axis=0)
    rows = w("Concat", kept, w.stored(np.zeros((op.max_boxes, 3), np.int64)), axis=0)
    order = _top_k(w, padded, op.max_boxes)[1]
    if op.by_class:  # ONNX's result is sorted by class, so the best rows go back into its order.
        order = _top_k(w, order, op.max_boxes, largest=False)[0]
    order = w("Unsqueeze", order, [0])
    best = w("Gather", padded, order)
    found = w("Cast", w("Greater", best, _NO_SCORE), to=onnx.TensorProto.FLOAT)
    rows = w("Gather", rows, order)
    classes, indices = (w("Gather", rows, w.stored(np.array(n, np.int64)), axis=2) for n in (1, 2))
    if op.class_agnostic:
        best_classes = w("ArgMax", w.node.inputs[1], axis=1, keepdims=0)
        classes = w("GatherElements", best_classes, indices, axis=1)
    w("Mul", w("Cast", classes, to=onnx.TensorProto.FLOAT), found)
    w.name_output(1)
    w("Mul", best, found)
    w.name_output(2)
    w("ReduceSum", found, [1], keepdims=0)
    w.name_output(3)
    w("Cast", indices, to=onnx.TensorProto.FLOAT)
    w.name_output(4)
    chosen = w("Gather", w("Squeeze", boxes, [0]), indices)
    w("Where", w("Equal", w("Unsqueeze", found, [2]), 0.0), 0.0, chosen)


def _top_k(w: LayerWriter, x: str, k: int, largest: bool = True) -> tuple[str, str]:
    values = w("TopK", x, [k], largest=int(largest))
    return values, w.another_output("indices")


@export.register
def _(op: ops.GatherElements, w: LayerWriter) -> None:
    w("GatherElements", w.x, w("Cast", w.node.inputs[1], to=onnx.TensorProto.INT64), axis=op.axis)


@export.register
def _(op: ops.Pad, w: LayerWriter) -> None:
    before, after = zip(*op.pads, strict=True)
    w("Pad", w.x, before + after, float(op.value), mode=op.mode)


@export.register
def _(op: ops.RoiAlign, w: LayerWriter) -> None:
    x, boxes, images = w.node.inputs
    require(op.items == 1, "it can be exported with a batch of 1 only")
    w(
        "RoiAlign",
        x,
        boxes,
        w("Cast", images, to=onnx.TensorProto.INT64),
        output_height=op.size[0],
        output_width=op.size[1],
        spatial_scale=float(op.scale),
        sampling_ratio=op.samples,
        coordinate_transformation_mode="half_pixel" if op.half_pixel else "output_half_pixel",
    )


@export.register
def _(op: ops.Recurrent, w: LayerWriter) -> None:
    """Write a layer for each direction. Its input weights are an identity, as `x` has products."""
    x, *initial = w.node.inputs
    batch, steps, _, gates, hidden = w.input_shape
    # A cell state grows by at most 1 a step, so a larger limit has no effect from a state of 0.
    if isinstance(op, ops.LSTM) and op.cell_clip:
        require(op.cell_clip >= steps, "ONNX's LSTM cannot clip its cell state")
    width = gates * hidden
    identity = w("Unsqueeze", w("EyeLike", w("ConstantOfShape", [width, width])), [0])
    hidden_states = []
    cells = []
    for index, is_backward in enumerate(op.backward):
        own = w("Reshape", w("Gather", x, [index], axis=2), [batch, steps, width])
        states = [w("Transpose", w("Gather", s, [index], axis=1), perm=[1, 0, 2]) for s in initial]
        bias = np.zeros((1, 2 * width), np.float32)
        attributes = {"hidden_size": hidden, "direction": "reverse" if is_backward else "forward"}
        if isinstance(op, ops.GRU) and op.candidate_bias is not None:
            bias[0, -hidden:] = op.candidate_bias[index]
            attributes["linear_before_reset"] = 1
        inputs = (
            w("Transpose", own, perm=[1, 0, 2]),
            identity,
            op.weight[index].reshape(1, width, -1),
        )
        hidden_states.append(w(type(op).__name__, *inputs, bias, None, *states, **attributes))
        if isinstance(op, ops.LSTM):
            w.another_output("hidden")
            cells.append(w.another_output("cell"))
    if cells:
        w("Transpose", w("Concat", *cells, axis=0), perm=[1, 0, 2])
        w.name_output(1)
    w("Transpose", w("Concat", *hidden_states, axis=1), perm=[2, 0, 1, 3])
