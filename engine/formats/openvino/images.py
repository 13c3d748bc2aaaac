"""OpenVINO's convolutions, products, pools and resizes."""

import math
from typing import Any

import numpy as np

from engine.formats.foreign.words import call, constant, turned
from engine.formats.importing.values import Symbol, Value, binary, floats
from engine.formats.openvino.layer import Layer, Meaning
from engine.graph.graph import check_shape
from engine.graph.ops import Shape
from engine.graph.ops.base import require

_MODES = {"nearest": "nearest", "linear": "linear", "linear_onnx": "linear", "cubic": "cubic"}
_MASKED = 1e30
"""What attention subtracts from a score that a computed mask hides."""
_PILLOW = {"bilinear_pillow": "linear", "bicubic_pillow": "cubic"}


def _window(n: Layer) -> dict[str, Any]:
    mode = n.choice("auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower").upper()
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
            more |= _pads_for_size(n, weight.shape[2:], n.whole(2, "output's shape"))
        elif n.text("auto_pad").startswith("same"):  # Without a shape to meet, it cuts nothing.
            more["auto_pad"] = "VALID"
    return call(operator, n.x, weight, group=groups, steps=n.steps, **_window(n) | more)


def _pads_for_size(n: Layer, kernel: Shape, size: list[int]) -> dict[str, Any]:
    """Return what a transposed convolution cuts from its full result to get this size."""
    mode, count = n.text("auto_pad"), len(kernel)
    before, after = n.integers("pads_begin") or [0] * count, [0] * count
    strides, dilations = n.integers("strides"), n.integers("dilations")
    extras = n.integers("output_padding") or [0] * count
    for axis, length in enumerate(n.x.shape[2:]):
        full = (length - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1
        cut = max(full + extras[axis] - size[axis], 0)
        if mode in ("valid", "same_upper", "same_lower"):
            # The odd cell is cut from the other end than in ONNX.
            before[axis] = {"valid": 0, "same_upper": cut - cut // 2, "same_lower": cut // 2}[mode]
        after[axis] = full - size[axis] - before[axis]
    return {"auto_pad": "NOTSET", "pads": before + after, "output_padding": None}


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
    scale = queries.shape[-1] ** -0.5 if n.optional(4) is None else n[4]
    scores = binary("mul", call("MatMul", queries, _flipped(keys)), scale)
    if n.flag("causal"):
        check_shape(scores.shape, "its scores")
        mask = np.tri(*scores.shape[-2:], dtype=bool)
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = np.where(mask, np.float32(0), np.float32(-np.inf))
    elif isinstance(mask, Symbol) and n.input_type(3).kind == "b":
        mask = binary("mul", binary("sub", mask, 1), _MASKED)
    if mask is not None and mask.ndim:
        scores = binary("add", scores, mask)
    return call("MatMul", call("Softmax", scores, axis=-1), values)


def _pool(n: Layer, operator: str) -> Value:
    """Unlike ONNX, "ceil" keeps a last window that begins in the padding, and an average that
    counts the padding divides by the whole window. Both amount to more padding at the end.
    """
    kernel, window = n.integers("kernel"), _window(n)
    rounding = n.choice("rounding_type", "floor", "ceil", "ceil_torch")
    ceil = rounding != "floor" and not window["auto_pad"].startswith("SAME")
    counts = False
    if operator == "AveragePool":
        counts = not any([n.flag("exclude-pad"), n.flag("exclude_pad")])
        window["count_include_pad"] = int(counts)
    y = call(operator, n.x, kernel_shape=kernel, ceil_mode=int(ceil), **window)
    if not ceil:
        return y
    rank = len(kernel)
    pads = window.get("pads") if window["auto_pad"] == "NOTSET" else None
    pads = list(pads or [0] * 2 * rank)
    if counts and not any(pads):  # With no padding to count, OpenVINO does not count the overhang.
        counts = False
        window["count_include_pad"] = 0
        if rounding != "ceil":
            return y
    dilations = window.get("dilations", [1] * rank)
    for axis, stride in enumerate(window["strides"]):
        if rounding == "ceil":
            pads[rank + axis] += stride - 1
        else:
            reached = (y.shape[2 + axis] - 1) * stride + (kernel[axis] - 1) * dilations[axis] + 1
            pads[rank + axis] = max(reached - pads[axis] - n.x.shape[2 + axis], 0)
    window |= {"pads": pads, "auto_pad": "NOTSET"}
    padded = call(operator, n.x, kernel_shape=kernel, **window)
    if padded.shape == y.shape and not counts:
        return y
    require(counts or operator == "MaxPool", "its last window is all padding, so it has no average")
    return padded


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
    x = n.x
    before = (n.integers("pads_begin") + [0] * x.ndim)[: x.ndim]
    after = (n.integers("pads_end") + [0] * x.ndim)[: x.ndim]
    if any(before + after):
        x = call("Pad", x, before + after)
    mode = n.choice("mode", *_MODES, *_PILLOW)
    antialias = n.flag("antialias")
    cubic_a = n.number("cube_coeff", -0.75)
    if n.opset < 4:
        coordinates = "align_corners" if n.flag("align_corners", True) else "asymmetric"
        rounding, antialias = "simple", False
        axes, sizes = sorted(n.integers("axes")), n.whole(1, "size")
        scales = None
    else:
        coordinates = n.text("coordinate_transformation_mode", "half_pixel")
        rounding, last = n.text("nearest_mode", "round_prefer_floor"), 3 if n.opset < 11 else 2
        axes = list(range(x.ndim)) if n.optional(last) is None else n.whole(last, "axes")
        n.inputs.ignore(1, last - 1)  # Version 4 has both sizes and scales, and uses one of them.
        if n.choice("shape_calculation_mode", "scales", "sizes") == "sizes":
            sizes, scales = n.whole(1, "size"), None
        else:
            scales = floats(constant(n[last - 1], "scales")).ravel()
            sizes = [int(scale * x.shape[a]) for scale, a in zip(scales, axes, strict=True)]
    if mode in _PILLOW:
        coordinates, scales = "half_pixel", None
    if mode == "bicubic_pillow":
        cubic_a = -0.5
    require(not (antialias and mode == "linear" and x.ndim > 4), "antialias is not supported")
    antialias = mode in _PILLOW  # On images, OpenVINO ignores the attribute.
    shrinks = [size < x.shape[axis] for size, axis in zip(sizes, axes, strict=True)]
    groups = {rounding: list(range(len(axes)))}
    if rounding == "simple":  # It rounds up along an axis that shrinks, and down along any other.
        groups = {
            name: [index for index, each in enumerate(shrinks) if each == (name == "ceil")]
            for name in ("ceil", "floor")
        }
        if mode != "nearest":
            groups = {"floor": list(range(len(axes)))}
    for rounding, group in groups.items():
        group = [index for index in group if sizes[index] != x.shape[axes[index]]]
        if not group:
            continue
        goal = (None, [sizes[i] for i in group]) if scales is None else (scales[group], None)
        x = call(
            "Resize", x, None, *goal, axes=[axes[i] for i in group], mode=(_MODES | _PILLOW)[mode],
            nearest_mode=rounding, coordinate_transformation_mode=coordinates,
            cubic_coeff_a=cubic_a, exclude_outside=int(antialias), antialias=int(antialias),
        )  # fmt: skip
    return x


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
