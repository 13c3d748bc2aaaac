"""OpenVINO's convolutions, products, pools and resizes."""

import math
from typing import Any

import numpy as np

from engine.formats.foreign.words import call, constant, turned
from engine.formats.onnx.layer import Value, binary
from engine.formats.openvino.layer import Layer, Meaning
from engine.graph.ops.base import require

_MODES = {"nearest": "nearest", "linear": "linear", "linear_onnx": "linear", "cubic": "cubic"}
_PILLOW = {"bilinear_pillow": "linear", "bicubic_pillow": "cubic"}


def _window(n: Layer) -> dict[str, Any]:
    mode = n.text("auto_pad").upper()
    lists = {"strides": n.integers("strides"), "dilations": n.integers("dilations")}
    lists["pads"] = n.integers("pads_begin") + n.integers("pads_end")
    padding = mode if mode in ("VALID", "SAME_UPPER", "SAME_LOWER") else "NOTSET"
    return {name: values for name, values in lists.items() if values} | {"auto_pad": padding}


def _convolution(n: Layer, operator: str) -> Value:
    weight, groups, more = constant(n[1], "weights"), 1, dict[str, Any]()
    if weight.ndim > n.x.ndim:
        weight, groups = weight.reshape(-1, *weight.shape[2:]), len(weight)
    if operator == "ConvTranspose":
        more["output_padding"] = n.integers("output_padding") or None
        if n.optional(2) is not None:
            more["output_shape"] = n.whole(2, "output's shape")
            # The odd cell is cut from the other end than in ONNX.
            more["auto_pad"] = "SAME_LOWER" if n.text("auto_pad") == "same_upper" else "SAME_UPPER"
        elif n.text("auto_pad").startswith("same"):  # Without a shape to meet, it cuts nothing.
            more["auto_pad"] = "VALID"
    return call(operator, n.x, weight, group=groups, steps=n.steps, **_window(n) | more)


def _flipped(x: Value) -> Value:
    return turned(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) if x.ndim > 1 else x


def _matmul(n: Layer) -> Value:
    a, b = (
        _flipped(x) if n.flag(f"transpose_{side}") else x
        for x, side in zip(n.all(), "ab", strict=True)
    )
    return call("MatMul", a, b, steps=n.steps)


def _attention(n: Layer) -> Value:
    queries, keys, values, mask = n[0], n[1], n[2], n.optional(3)
    require(not n.flag("causal"), "causal attention is not supported")
    scale = queries.shape[-1] ** -0.5 if n.optional(4) is None else n[4]
    scores = binary("mul", call("MatMul", queries, _flipped(keys)), scale)
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = np.where(mask, np.float32(0), np.float32(-np.inf))
    if mask is not None and mask.ndim:
        scores = binary("add", scores, mask)
    return call("MatMul", call("Softmax", scores, axis=-1), values)


def _pool(n: Layer, operator: str) -> Value:
    counts = not (n.flag("exclude-pad") or n.flag("exclude_pad"))
    more = {"count_include_pad": int(counts)} if operator == "AveragePool" else {}
    ceil = int(n.text("rounding_type").startswith("ceil"))
    return call(
        operator, n.x, kernel_shape=n.integers("kernel"), ceil_mode=ceil, **_window(n), **more
    )


def _adaptive(n: Layer, operator: str) -> Value:
    """One axis at a time, as a product with a matrix of shares where the windows are uneven."""
    x, size = n.x, n.whole(1, "size")
    if math.prod(size) == 1:
        return call(f"Global{operator}", x)
    if not any(length % count for length, count in zip(x.shape[2:], size, strict=True)):
        kernel = [length // count for length, count in zip(x.shape[2:], size, strict=True)]
        return call(operator, x, kernel_shape=kernel, strides=kernel)
    require(
        operator == "AveragePool" and x.ndim == 4 and max(size) <= 4096, "its windows are uneven"
    )
    for count in size[::-1]:
        cells, places = np.arange(x.shape[-1])[:, None], np.arange(count)
        inside = (cells >= places * x.shape[-1] // count) & (
            cells * count < (places + 1) * x.shape[-1]
        )
        x = _flipped(call("MatMul", x, (inside / inside.sum(axis=0)).astype(np.float32)))
    return x


def _interpolate(n: Layer) -> Value:
    require(not any(n.integers("pads_begin") + n.integers("pads_end")), "padding is not supported")
    mode = n.text("mode", "nearest")
    require(mode in _MODES | _PILLOW, f"its mode {mode} is not supported")
    scales = sizes = None
    if n.opset < 4:
        coordinates = "align_corners" if n.flag("align_corners", True) else "asymmetric"
        rounding, axes, sizes = "floor", n.integers("axes"), n.whole(1, "size")
    else:
        coordinates = n.text("coordinate_transformation_mode", "half_pixel")
        rounding, last = n.text("nearest_mode", "round_prefer_floor"), 2 + (n.opset < 11)
        axes = list(range(n.x.ndim)) if n.optional(last) is None else n.whole(last, "axes")
        if n.text("shape_calculation_mode") == "sizes":
            sizes = n.whole(1, "size")
        else:
            scales = constant(n[last - 1], "scales").astype(np.float32)
    if rounding == "simple":
        rounding = "ceil" if scales is not None and scales.min() < 1 else "floor"
    return call(
        "Resize", n.x, None, scales, sizes, axes=axes, mode=(_MODES | _PILLOW)[mode],
        nearest_mode=rounding,
        coordinate_transformation_mode="half_pixel" if mode in _PILLOW else coordinates,
        cubic_coeff_a=n.number("cube_coeff", -0.75), exclude_outside=int(mode in _PILLOW),
        antialias=int(mode in _PILLOW or (mode == "linear" and n.flag("antialias"))),
    )  # fmt: skip


def _grid_sample(n: Layer) -> Value:
    settings = {"mode": n.text("mode", "bilinear"), "padding_mode": n.text("padding_mode", "zeros")}
    return call("GridSample", n.x, n[1], align_corners=int(n.flag("align_corners")), **settings)


MEANINGS: dict[str, Meaning] = {
    **dict.fromkeys(("Convolution", "GroupConvolution"), lambda n: _convolution(n, "Conv")),
    **dict.fromkeys(
        ("ConvolutionBackpropData", "GroupConvolutionBackpropData"),
        lambda n: _convolution(n, "ConvTranspose"),
    ),
    "AdaptiveAvgPool": lambda n: _adaptive(n, "AveragePool"),
    "AdaptiveMaxPool": lambda n: _adaptive(n, "MaxPool"),
    "AvgPool": lambda n: _pool(n, "AveragePool"),
    "Einsum": lambda n: call("Einsum", *n.all(), equation=n.attributes["equation"]),
    "GridSample": _grid_sample,
    "Interpolate": _interpolate,
    "MatMul": _matmul,
    "MaxPool": lambda n: _pool(n, "MaxPool"),
    "ScaledDotProductAttention": _attention,
}
