"""TFLite's convolutions, products, pools and resizes, and the end of its detectors."""

import math
import struct
from typing import Any, Literal

import numpy as np
import tflite
from flatbuffers import flexbuffers

from engine.formats.foreign import detection
from engine.formats.foreign.words import call, call_all, constant, turned
from engine.formats.onnx.importers.quantised import at_run_time
from engine.formats.onnx.layer import Symbol, Value, apply, reshape, transpose
from engine.formats.onnx.suppression import Suppression
from engine.formats.tflite.layer import Layer, Meaning, first, last
from engine.graph import ops
from engine.graph.ops.base import require


def _window(n: Layer) -> dict[str, Any]:
    same = n.option("Padding") == tflite.Padding.SAME
    return {
        "auto_pad": "SAME_UPPER" if same else "VALID",
        "strides": [n.option("StrideH"), n.option("StrideW")],
    }


def _hybrid(n: Layer, y: Value) -> Value:
    """8-bit weights on a float input: TFLite quantises each image or row as it comes."""
    x, weights = n.reads[:2]
    dynamic = x and weights and x.dtype == "float32" and weights.dtype in ("int8", "uint8", "int4")
    return (
        at_run_time(y, apart=True)
        if dynamic and isinstance(y, Symbol) and n.steps is not None
        else y
    )


def _convolution(n: Layer, order: tuple[int, ...]) -> Value:
    x, weight = first(n.x), constant(n[1], "weights").transpose(order)
    dilations = [n.option("DilationHFactor", 1), n.option("DilationWFactor", 1)]
    y = call(
        "Conv", x, weight, n.optional(2), group=x.shape[1] // weight.shape[1], dilations=dilations,
        steps=n.steps, **_window(n),
    )  # fmt: skip
    # XNNPACK, LiteRT's default, multiplies a depthwise layer's 8-bit weights in floats.
    return last(y if order[0] else _hybrid(n, y))


def _transposed(
    n: Layer, at: int, bias: Value | None, size: list[int], same: bool, strides: list[int]
) -> Value:
    x, weight = first(n[at]), constant(n[1], "weights").transpose(3, 0, 1, 2)
    full = [
        (length - 1) * s + k
        for length, s, k in zip(x.shape[2:], strides, weight.shape[2:], strict=True)
    ]
    before = [max(whole - wanted, 0) // 2 * same for whole, wanted in zip(full, size, strict=True)]
    after = [whole - wanted - cut for whole, wanted, cut in zip(full, size, before, strict=True)]
    return last(
        call("ConvTranspose", x, weight, bias, strides=strides, pads=before + after, steps=n.steps)
    )


def _transpose_conv(n: Layer) -> Value:
    window = _window(n)
    size, same = n.whole(0, "output's shape")[1:3], window["auto_pad"] != "VALID"
    return _transposed(n, 2, n.optional(3), size, same, window["strides"])


def _mediapipe_transposed(n: Layer) -> Value:
    """Its options are a C structure, in which SAME is 1."""
    padding, across, down = struct.unpack_from("<3i", n.custom_options)
    strides, size = [down, across], []
    for length, stride, kernel in zip(n.x.shape[1:3], strides, n[1].shape[1:3], strict=True):
        cut = max(0, kernel - (length - 1) % stride - 1) * (padding == 1)
        size.append((length - 1) * stride + kernel - cut)
    return _transposed(n, 0, n[2], size, padding == 1, strides)


def _fully_connected(n: Layer) -> Value:
    require(not n.option("WeightsFormat"), "its weights are shuffled for Arm's kernels")
    units, depth = n[1].shape
    rows = reshape(n.x, (math.prod(n.x.shape) // depth, depth))
    y = _hybrid(n, call("Gemm", rows, n[1], n.optional(2), transB=1, steps=n.steps))
    return reshape(y, (*n.x.shape[:-1], units)) if n.option("KeepNumDims") else y


def _batch_matmul(n: Layer) -> Value:
    a, b = (
        turned(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) if n.option(flag) else x
        for x, flag in ((n[0], "AdjX"), (n[1], "AdjY"))
    )
    if isinstance(b, Symbol) and a.ndim == b.ndim and a.shape[:-2] != b.shape[:-2]:
        return _as_one_product(a, b)
    y = call("MatMul", a, b, steps=n.steps)
    return _hybrid(n, y) if isinstance(b, np.ndarray) and b.size == math.prod(b.shape[-2:]) else y


def _as_one_product(a: Value, b: Value) -> Value:
    """A converter may leave many products of a vector, where one of two matrices does."""
    leading = "abcdef"[: a.ndim - 2]
    kept = [
        [
            (letter, size)
            for letter, size in zip(leading + ends, x.shape, strict=True)
            if size > 1 or letter == "k"
        ]
        for x, ends in ((a, "mk"), (b, "kn"))
    ]
    left, right = ("".join(letter for letter, _ in axes) for axes in kept)
    result = "".join(letter for letter in leading + "mn" if letter in left + right)
    factors = (reshape(x, [size for _, size in axes]) for x, axes in zip((a, b), kept, strict=True))
    y = call("Einsum", *factors, equation=f"{left},{right}->{result}")
    return reshape(y, ops.MatMul().shape(a.shape, b.shape))


def _pool(n: Layer, operator: str, x: Value) -> Value:
    size, window = [n.option("FilterHeight"), n.option("FilterWidth")], _window(n)
    y = call(operator, x, kernel_shape=size, **window)
    is_global = y.shape[2:] == (1, 1) and tuple(size) == x.shape[2:]
    return call(f"Global{operator}", x) if is_global else y


def _resize(n: Layer, mode: Literal["nearest", "linear"]) -> Value:
    height, width = n.whole(1, "size")
    corners, centres = n.option("AlignCorners"), n.option("HalfPixelCenters")
    op = ops.Resize(
        (height, width), mode,
        "align_corners" if corners else "half_pixel" if centres else "asymmetric",
        "round_prefer_ceil" if corners or centres else "floor",
    )  # fmt: skip
    return n.x if (height, width) == n.x.shape[1:3] else last(apply(op, first(n.x)))


def post_process_options(options: bytes) -> dict[str, Any]:
    require(len(options) < 4096, "its options are damaged")
    root = flexbuffers.GetRoot(options).AsMap
    require(len(root) < 100, "its options are damaged")
    return {
        key.AsKey: root[n].AsFloat
        for n, key in enumerate(root.Keys)
        if root[n].IsNumeric or root[n].IsBool
    }


def _post_process(n: Layer) -> list[Value]:
    """Boxes as top, left, bottom and right; their classes; their scores; and their count."""
    options = post_process_options(n.custom_options)
    most, classes = int(options["max_detections"]), int(options["num_classes"])
    regular = bool(options.get("use_regular_nms"))
    require(options["max_classes_per_detection"] == 1 or regular, "it gives a box several classes")
    factors = 1 / np.array([options[f"{axis}_scale"] for axis in "yxhw"], np.float32)
    boxes = detection.decoded(n[0], constant(n[2], "anchors"), factors)
    table = detection.part(n[1], n[1].shape[2] - classes, n[1].shape[2])
    rivals = table if regular else call("ReduceMax", table, [2])
    each = int(options.get("detections_per_class", 100)) if regular else most
    floor = np.nextafter(np.float32(options["nms_score_threshold"]), -np.inf)
    rule = Suppression(most, each, options["nms_iou_threshold"], float(floor))
    found, chosen, numbers, scores = detection.survivors(rule, boxes, transpose(rivals, (0, 2, 1)))
    if not regular:
        chosen = call_all("TopK", detection.rows_of(table, numbers), [1], outputs=2)[1]
    boxes, chosen, scores = (
        call("Mul", x, found) for x in (detection.rows_of(boxes, numbers), chosen, scores)
    )
    count = reshape(call("ReduceSum", found), (1,))
    return [
        reshape(boxes, (1, most, 4)),
        reshape(chosen, (1, most)),
        reshape(scores, (1, most)),
        count,
    ]


def _suppression(n: Layer) -> list[Value]:
    """The numbers of the boxes that survive, in version 5 their scores, and their count."""
    (most,), iou, floor, *soft = (
        n.whole(2, "count"),
        *(float(constant(x, "thresholds").item()) for x in n.all()[3:]),
    )
    require(not any(soft), "soft suppression is not supported")
    boxes, scores = reshape(n[0], (1, *n[0].shape)), reshape(n[1], (1, 1, *n[1].shape))
    found, _, numbers, best = detection.survivors(
        Suppression(most, most, iou, floor), boxes, scores
    )
    columns = [numbers, *[call("Mul", best, found)] * len(soft)]
    return [
        *(reshape(column, (most,)) for column in columns),
        reshape(call("ReduceSum", found), ()),
    ]


POST_PROCESS = "TFLite_Detection_PostProcess"
MEANINGS: dict[str, Meaning] = {
    "AVERAGE_POOL_2D": lambda n: last(_pool(n, "AveragePool", first(n.x))),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": lambda n: _convolution(n, (0, 3, 1, 2)),
    "Convolution2DTransposeBias": _mediapipe_transposed,
    "DEPTHWISE_CONV_2D": lambda n: _convolution(n, (3, 0, 1, 2)),
    "FULLY_CONNECTED": _fully_connected,
    "L2_POOL_2D": lambda n: last(call("Sqrt", _pool(n, "AveragePool", call("Pow", first(n.x), 2)))),
    "MAX_POOL_2D": lambda n: last(_pool(n, "MaxPool", first(n.x))),
    "NON_MAX_SUPPRESSION_V4": _suppression,
    "NON_MAX_SUPPRESSION_V5": _suppression,
    "RESIZE_BILINEAR": lambda n: _resize(n, "linear"),
    "RESIZE_NEAREST_NEIGHBOR": lambda n: _resize(n, "nearest"),
    "TRANSPOSE_CONV": _transpose_conv,
    POST_PROCESS: _post_process,
}
