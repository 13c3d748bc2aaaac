"""Importers of Resize, its forerunner Upsample, and GridSample."""

from typing import Literal

from engine.formats.importing.operators.resizing import Target, resize, scaled_length
from engine.formats.importing.values import Value, apply
from engine.formats.onnx.layer import Importer, OnnxLayer
from engine.graph import ops
from engine.graph.ops.base import require
from engine.graph.ops.grid_sample import Mode, Padding
from engine.graph.ops.resize import Coordinates, Rounding

_ANY_SIZE = (1, 1)

# Opset 20 renamed two of the modes.
_GRID_MODES: dict[str, Mode] = {
    "linear": "linear",
    "nearest": "nearest",
    "cubic": "cubic",
    "bilinear": "linear",
    "bicubic": "cubic",
}


def _resize(layer: OnnxLayer) -> Value:
    x = layer.x
    targets = _targets(layer)
    method = _method(layer)
    changed = {axis: each for axis, each in targets.items() if each.length != x.shape[axis]}
    if method.antialias or not changed:
        # Here ONNX Runtime copies an axis whose length stays, even if its scale is not 1.
        targets = changed
    return resize(x, method, targets)


def _targets(layer: OnnxLayer) -> dict[int, Target]:
    axes = layer.axes() or range(layer.x.ndim)
    lengths = [layer.x.shape[axis] for axis in axes]
    policy = layer.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if layer.opset >= 11:
        # The region is for tf_crop_and_resize, and the scales are empty if there are sizes.
        layer.inputs.ignore(1, 2)
    sizes = layer.integers("sizes", at=3)
    if sizes:
        scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
        if policy != "stretch":
            scale = min(scales) if policy == "not_larger" else max(scales)
            scales = [scale] * len(scales)
            sizes = [int(scale * length + 0.5) for length in lengths]
    else:
        scales = layer.numbers("scales", at=1 if layer.opset < 11 else 2)
        sizes = [scaled_length(*pair) for pair in zip(lengths, scales, strict=True)]
    return dict(zip(axes, map(Target, sizes, scales), strict=True))


def _method(layer: OnnxLayer) -> ops.Resize:
    """Return the operator with all its settings but the size."""
    mode: Literal["nearest", "linear", "cubic"] = layer.choice("mode", "nearest", "linear", "cubic")
    if layer.opset < 11:
        scales = layer.numbers("scales", at=1)
        is_mixed = mode == "nearest" and min(scales) < 1 < max(scales)
        require(not is_mixed, "enlarging one axis and shrinking another needs opset 11")
        return ops.Resize(_ANY_SIZE, mode, rounding="ceil" if min(scales) < 1 else "floor")
    rounding: Rounding = layer.choice(
        "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    )
    key = "coordinate_transformation_mode"
    is_tensorflows = layer.attributes.get(key) == b"tf_half_pixel_for_nn"
    if is_tensorflows and mode == "nearest" and rounding == "floor":
        layer.attributes.ignore("cubic_coeff_a", "exclude_outside", "antialias")
        return ops.Resize(_ANY_SIZE, "nearest", "half_pixel", "round_prefer_ceil")
    coordinates: Coordinates = layer.choice(
        key,
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    )
    return ops.Resize(
        _ANY_SIZE,
        mode,
        coordinates,
        rounding,
        cubic_a=layer.number("cubic_coeff_a", -0.75),
        exclude_outside=layer.flag("exclude_outside"),
        antialias=layer.flag("antialias"),
    )


def _grid_sample(layer: OnnxLayer) -> Value:
    mode = _GRID_MODES[layer.choice("mode", *_GRID_MODES)]
    padding: Padding = layer.choice("padding_mode", "zeros", "border", "reflection")
    return apply(ops.GridSample(mode, padding, layer.flag("align_corners")), layer.x, layer[1])


def _roi_align(layer: OnnxLayer) -> Value:
    layer.choice("mode", "avg")
    modes = ["half_pixel", "output_half_pixel"][:: 1 if layer.opset >= 16 else -1]
    op = ops.RoiAlign(
        size=(layer.integer("output_height", 1), layer.integer("output_width", 1)),
        scale=layer.number("spatial_scale", 1),
        samples=max(layer.integer("sampling_ratio", 0), 0),
        half_pixel=layer.choice("coordinate_transformation_mode", *modes) == "half_pixel",
    )
    return apply(op, *layer.all())


IMPORTERS: dict[str, Importer] = {
    "RoiAlign": _roi_align,
    "GridSample": _grid_sample,
    "Resize": _resize,
    "Upsample": _resize,
}
