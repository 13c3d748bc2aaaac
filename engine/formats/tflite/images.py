"""TFLite's convolutions, products, pools and resizes, and the end of its detectors."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import tflite

from engine.formats.foreign import detection
from engine.formats.foreign.translation import Stepped
from engine.formats.foreign.words import call, call_all, constant, nearest_resize, turned
from engine.formats.importing.values import Symbol, Value, apply, reshape, transpose
from engine.formats.onnx.importers.quantised import at_run_time
from engine.formats.onnx.suppression import MOST_KEPT, Suppression
from engine.formats.tflite.layer import Layer, Meaning, first, last
from engine.formats.tflite.options import MEDIAPIPE_TRANSPOSED, POST_PROCESS
from engine.graph import ops
from engine.graph.graph import check_shape
from engine.graph.ops import Array
from engine.graph.ops.base import require


def _window(n: Layer) -> dict[str, Any]:
    padding = n.option("padding")
    require(padding in (tflite.Padding.SAME, tflite.Padding.VALID), f"padding {padding} is unknown")
    same = padding == tflite.Padding.SAME
    return {
        "auto_pad": "SAME_UPPER" if same else "VALID",
        "strides": [n.option("stride_h"), n.option("stride_w")],
    }


def _weights(n: Layer, data: int, filter_axis: int) -> Value:
    """Return input 1 as LiteRT's kernels read it. `data` is the index of the other factor."""
    x, weights = n.tensor(data), n.tensor(1)
    if weights.scale.size > 1:
        is_per_filter = weights.axis == filter_axis % len(weights.shape)
        require(is_per_filter, f"its weights have scales along axis {weights.axis}, not by filter")
    require(not weights.holds_integers or x.holds_integers, "its integer weights have no scale")
    is_hybrid = x.dtype == "float32" and weights.is_quantised and len(weights.data)
    if is_hybrid and (weights.dtype == "uint8" or weights.zero.any()):
        # Old converters typed such weights uint8. They are always signed, with no zero point.
        n.inputs.ignore(1)
        dtype = "int8" if weights.dtype == "uint8" else weights.dtype
        signed = replace(weights, dtype=dtype, zero=np.zeros_like(weights.zero)).value()
        return signed.values if isinstance(signed, Stepped) else signed
    return n[1]


def _bias(n: Layer, data: int, index: int) -> Value | None:
    """Return a bias's real values. Integers have the scale of the sum, whatever the file states."""
    bias = n.optional(index)
    if bias is None or not n.tensor(index).holds_integers or not n.tensor(data).is_quantised:
        return bias
    scale, stated = n.tensor(data).scale * n.tensor(1).scale, n.tensor(index).scale
    if stated.size == scale.size and np.allclose(stated, scale, rtol=1e-4, atol=0):
        scale = stated
    return constant(bias, "bias").astype(np.float32) * scale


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
    x, weight = first(n.x), constant(_weights(n, 0, order[0]), "weights").transpose(order)
    dilations = [n.option("dilation_h_factor", 1), n.option("dilation_w_factor", 1)]
    y = call(
        "Conv", x, weight, _bias(n, 0, 2), group=x.shape[1] // weight.shape[1], dilations=dilations,
        steps=n.steps, **_window(n),
    )  # fmt: skip
    # XNNPACK, LiteRT's default, multiplies a depthwise layer's 8-bit weights in floats.
    return last(y if order[0] else _hybrid(n, y))


def _transposed(
    n: Layer, at: int, bias: Value | None, size: list[int], same: bool, strides: list[int]
) -> Value:
    x, weight = first(n[at]), constant(_weights(n, at, 0), "weights").transpose(3, 0, 1, 2)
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
    return _transposed(n, 2, _bias(n, 2, 3), size, same, window["strides"])


def _mediapipe_transposed(n: Layer) -> Value:
    """In its options, the padding SAME is 1 and VALID is 2."""
    padding, across, down = (n.options[key] for key in ("padding", "stride_w", "stride_h"))
    strides, size = [down, across], []
    for length, stride, kernel in zip(n.x.shape[1:3], strides, n[1].shape[1:3], strict=True):
        cut = max(0, kernel - (length - 1) % stride - 1) * (padding == 1)
        size.append((length - 1) * stride + kernel - cut)
    return _transposed(n, 0, n[2], size, padding == 1, strides)


def _fully_connected(n: Layer) -> Value:
    require(not n.option("weights_format"), "its weights are shuffled for Arm's kernels")
    units, depth = n[1].shape
    rows = reshape(n.x, (math.prod(n.x.shape) // depth, depth))
    y = _hybrid(n, call("Gemm", rows, _weights(n, 0, 0), _bias(n, 0, 2), transB=1, steps=n.steps))
    return reshape(y, (*n.x.shape[:-1], units)) if n.option("keep_num_dims") else y


def _batch_matmul(n: Layer) -> Value:
    a, b = (
        turned(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) if n.option(flag) else x
        for x, flag in ((n[0], "adj_x"), (_weights(n, 0, -2 if n.option("adj_y") else -1), "adj_y"))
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
    size, window = [n.option("filter_height"), n.option("filter_width")], _window(n)
    y = call(operator, x, kernel_shape=size, **window)
    is_global = y.shape[2:] == (1, 1) and tuple(size) == x.shape[2:]
    return call(f"Global{operator}", x) if is_global else y


def _resize(n: Layer, mode: Literal["nearest", "linear"]) -> Value:
    height, width = n.whole(1, "size")
    corners, centres = n.option("align_corners"), n.option("half_pixel_centers")
    op = ops.Resize(
        (height, width), mode,
        "align_corners" if corners else "half_pixel" if centres else "asymmetric",
        "round_prefer_ceil" if corners or centres else "floor",
    )  # fmt: skip
    if (height, width) == n.x.shape[1:3] and not (corners and centres):
        return n.x
    if mode == "linear":
        require(not (corners and centres), "align_corners and half_pixel_centers are both set")
        return last(apply(op, first(n.x)))
    check_shape((n.x.shape[0], height, width, n.x.shape[3]), "its output")
    rows = _nearest_cells(n.x.shape[1], height, corners, centres)
    columns = _nearest_cells(n.x.shape[2], width, corners, centres)
    return last(nearest_resize(first(n.x), op, rows, columns))


def _nearest_cells(length: int, count: int, corners: bool, centres: bool) -> Array:
    """Return the input cell that LiteRT takes for each output cell. It computes in float32."""
    if corners and count > 1:
        scale = np.float32(length - 1) / np.float32(count - 1)
    else:
        scale = np.float32(length) / np.float32(count)
    coordinates = (np.arange(count, dtype=np.float32) + (0.5 if centres else 0)) * scale
    cells = np.floor(coordinates.astype(np.float64) + (0.5 if corners else 0))
    return cells.astype(np.int64).clip(0, length - 1)


def _post_process(n: Layer) -> list[Value]:
    """Boxes as top, left, bottom and right; their classes; their scores; and their count."""
    options = n.options
    most, classes = int(options["max_detections"]), int(options["num_classes"])
    regular = bool(options.get("use_regular_nms"))
    per_box = int(options["max_classes_per_detection"])
    require(0 < most * per_box <= MOST_KEPT, f"it may keep from 1 to {MOST_KEPT:,} boxes")
    require(0 <= n[1].shape[2] - classes <= 1, f"its scores are not those of {classes} classes")
    factors = 1 / np.array([options[f"{axis}_scale"] for axis in "yxhw"], np.float32)
    boxes = detection.decoded(n[0], constant(n[2], "anchors"), factors)
    table = detection.part(n[1], n[1].shape[2] - classes, n[1].shape[2])
    rivals = table if regular else call("ReduceMax", table, [2])
    per_class = int(options.get("detections_per_class", 100))
    each = per_class if regular else most
    floor = np.nextafter(np.float32(options["nms_score_threshold"]), -np.inf)
    rule = Suppression(most, each, options["nms_iou_threshold"], float(floor))
    found, chosen, numbers, scores = detection.survivors(rule, boxes, transpose(rivals, (0, 2, 1)))
    corners = detection.rows_of(boxes, numbers)
    if not regular:  # Each box has a row for each of its best classes.
        best = [min(per_box, classes)]
        scores, chosen = call_all("TopK", detection.rows_of(table, numbers), best, outputs=2)
    if not regular and per_box > 1:
        corners = call("Expand", reshape(corners, (most, 1, 4)), [most, *best, 4])
    columns = []
    for x, row in (corners, (4,)), (chosen, ()), (scores, ()):
        x = call("Mul", x, reshape(found, (most, *[1] * (x.ndim - 1))))
        if regular:  # The rows for further classes stay empty.
            x = call("Pad", x, [0, most * (per_box - 1)], None, [0])
        elif per_box > 1:
            x = call("Pad", x, [0, per_box - x.shape[1]], None, [1])
        columns.append(reshape(x, (1, most * per_box, *row)))
    return [*columns, reshape(call("ReduceSum", found), (1,))]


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


MEANINGS: dict[str, Meaning] = {
    "AVERAGE_POOL_2D": lambda n: last(_pool(n, "AveragePool", first(n.x))),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": lambda n: _convolution(n, (0, 3, 1, 2)),
    MEDIAPIPE_TRANSPOSED: _mediapipe_transposed,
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
