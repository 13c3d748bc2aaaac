"""Importers of OpenVINO's pools and resizes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from engine.formats.importing.operators.linear import matmul
from engine.formats.importing.operators.movement import pad
from engine.formats.importing.operators.pools import PoolFunction, global_pool, pool, with_overhang
from engine.formats.importing.operators.resizing import Target, resize, scaled_length
from engine.formats.importing.operators.windows import axis_windows
from engine.formats.importing.values import Value, apply, floats, positive_axis
from engine.formats.openvino.layer import Importer, IrLayer
from engine.formats.openvino.weights import swap_last_axes
from engine.formats.openvino.windows import padding_of, windows_of
from engine.graph import ops
from engine.graph.ops.base import require
from engine.graph.ops.grid_sample import Mode, Padding
from engine.graph.ops.resize import Coordinates, Rounding

_MODES: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "linear": "linear",
    "linear_onnx": "linear",
    "cubic": "cubic",
    "bilinear_pillow": "linear",
    "bicubic_pillow": "cubic",
}
_GRID_MODES: dict[str, Mode] = {"bilinear": "linear", "bicubic": "cubic", "nearest": "nearest"}
_PILLOW_CUBIC = -0.5
_ANY_SIZE = (1, 1)
_LARGEST_UNEVEN_POOL = 4096


def _pool(layer: IrLayer, function: PoolFunction) -> Value:
    """Import a pool. Its rounding up differs from ONNX's in two ways, which more padding mimics.

    "ceil" keeps a last window that begins in the padding. And an average that counts the padding
    divides by the whole window, even where that overhangs.
    """
    x = layer.x
    padding = padding_of(layer)
    windows = windows_of(layer, layer.integers("kernel"), padding)
    rounding = layer.choice("rounding_type", "floor", "ceil", "ceil_torch")
    ceil = rounding != "floor" and not padding.startswith("same")
    count_pads = False
    if function == "avg":
        count_pads = not any([layer.flag("exclude-pad"), layer.flag("exclude_pad")])
    y = pool(function, x, windows, ceil, count_pads)
    if not ceil:
        return y
    # With no padding to count, OpenVINO does not count the overhang either.
    count_overhang = count_pads and any(window.before or window.after for window in windows)
    if rounding == "ceil":
        windows = [replace(each, after=each.after + each.stride - 1) for each in windows]
    else:
        windows = [with_overhang(*pair) for pair in zip(windows, x.shape[2:], strict=True)]
    padded = pool(function, x, windows, count_pads=count_overhang)
    if padded.shape == y.shape and not count_overhang:
        return y
    has_value = count_overhang or function == "max"
    require(has_value, "its last window is all padding, so it has no average")
    return padded


def _adaptive_pool(layer: IrLayer, function: PoolFunction) -> Value:
    x = layer.x
    size = layer.integer_input(1, "size")
    if math.prod(size) == 1:
        return global_pool(function, x)
    if not any(length % count for length, count in zip(x.shape[2:], size, strict=True)):
        kernel = [length // count for length, count in zip(x.shape[2:], size, strict=True)]
        return pool(function, x, axis_windows(x.shape, kernel, strides=kernel))
    is_supported = function == "avg" and x.ndim == 4 and max(size) <= _LARGEST_UNEVEN_POOL
    require(is_supported, "its windows are uneven")
    # Each axis is averaged by a product with a matrix that has a column for each window.
    for count in reversed(size):
        length = x.shape[-1]
        cells = np.arange(length)[:, None]
        windows = np.arange(count)
        inside = (cells >= windows * length // count) & (cells * count < (windows + 1) * length)
        x = swap_last_axes(matmul(x, floats(inside / inside.sum(axis=0))))
    return x


def _interpolate(layer: IrLayer) -> Value:
    rank = layer.x.ndim
    before = (layer.integers("pads_begin") + [0] * rank)[:rank]
    after = (layer.integers("pads_end") + [0] * rank)[:rank]
    x = pad(layer.x, list(zip(before, after, strict=True)))
    mode = layer.choice("mode", *_MODES)
    # On images OpenVINO ignores this attribute. Pillow's modes always antialias.
    antialias = layer.flag("antialias")
    require(not (antialias and mode == "linear" and rank > 4), "antialias is not supported")
    coordinates, rounding = _sampling(layer)
    targets = _targets(layer, x, uses_scales=not mode.endswith("pillow"))
    cubic_a = layer.number("cube_coeff", -0.75)

    if mode.endswith("pillow"):
        coordinates = "half_pixel"
    elif (mode, coordinates, rounding) == ("nearest", "tf_half_pixel_for_nn", "floor"):
        coordinates = "half_pixel"
        rounding = "round_prefer_ceil"
    is_known = coordinates in get_args(Coordinates)
    require(is_known, f"coordinate_transformation_mode '{coordinates:.60}' is not supported")
    method = ops.Resize(
        _ANY_SIZE,
        _MODES[mode],
        coordinates,
        "floor" if rounding == "simple" else rounding,
        cubic_a=_PILLOW_CUBIC if mode == "bicubic_pillow" else cubic_a,
        exclude_outside=mode.endswith("pillow"),
        antialias=mode.endswith("pillow"),
    )
    if mode == "nearest" and rounding == "simple":  # It rounds up along an axis that shrinks.
        shrinking = {axis: each for axis, each in targets.items() if each.length < x.shape[axis]}
        x = resize(x, replace(method, rounding="ceil"), shrinking)
        targets = {axis: each for axis, each in targets.items() if axis not in shrinking}
    return resize(x, method, targets)


def _sampling(layer: IrLayer) -> tuple[Any, Any]:
    """Return how an Interpolate maps its output's coordinates to its input's, and rounds them."""
    if layer.opset < 4:
        return "align_corners" if layer.flag("align_corners", True) else "asymmetric", "simple"
    coordinates = layer.text("coordinate_transformation_mode", "half_pixel")
    return coordinates, layer.choice(
        "nearest_mode", "round_prefer_floor", "simple", *get_args(Rounding)
    )


def _targets(layer: IrLayer, x: Value, uses_scales: bool) -> dict[int, Target]:
    """Return the axes whose length an Interpolate changes."""
    scales = None
    if layer.opset < 4:
        axes = sorted(layer.integers("axes"))
        sizes = layer.integer_input(1, "size")
    else:
        last = 3 if layer.opset < 11 else 2  # Version 4 has both sizes and scales, and uses one.
        layer.inputs.ignore(1, last - 1)
        axes = list(range(x.ndim))
        if layer.optional(last) is not None:
            axes = layer.integer_input(last, "axes")
        if layer.choice("shape_calculation_mode", "scales", "sizes") == "sizes":
            sizes = layer.integer_input(1, "size")
        else:
            scales = floats(layer.constant(last - 1, "scales")).ravel().tolist()
            sizes = [scaled_length(x.shape[a], s) for a, s in zip(axes, scales, strict=True)]
    if scales is None or not uses_scales:
        scales = [size / x.shape[axis] for axis, size in zip(axes, sizes, strict=True)]
    return {
        positive_axis(axis, x.ndim): Target(size, scale)
        for axis, size, scale in zip(axes, sizes, scales, strict=True)
        if size != x.shape[axis]
    }


def _grid_sample(layer: IrLayer) -> Value:
    mode = _GRID_MODES[layer.choice("mode", *_GRID_MODES)]
    padding: Padding = layer.choice("padding_mode", "zeros", "border", "reflection")
    return apply(ops.GridSample(mode, padding, layer.flag("align_corners")), layer.x, layer[1])


def _roi_align(layer: IrLayer) -> Value:
    layer.choice("mode", "avg")
    op = ops.RoiAlign(
        size=(layer.integer("pooled_h"), layer.integer("pooled_w")),
        scale=layer.number("spatial_scale", 1),
        samples=layer.integer("sampling_ratio"),
        half_pixel=layer.choice("aligned_mode", "asymmetric", "half_pixel_for_nn") != "asymmetric",
    )
    return apply(op, *layer.all())


IMPORTERS: dict[str, Importer] = {
    "ROIAlign": _roi_align,
    "AdaptiveAvgPool": partial(_adaptive_pool, function="avg"),
    "AdaptiveMaxPool": partial(_adaptive_pool, function="max"),
    "AvgPool": partial(_pool, function="avg"),
    "GridSample": _grid_sample,
    "Interpolate": _interpolate,
    "MaxPool": partial(_pool, function="max"),
}
