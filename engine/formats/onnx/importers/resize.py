"""Resampling: Resize, its forerunner Upsample, and GridSample."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from engine.formats.importing.values import Value, apply, reshape, transpose
from engine.formats.onnx.layer import Importer, Layer
from engine.graph import ops
from engine.graph.ops.base import require
from engine.graph.ops.grid_sample import Mode, Padding
from engine.graph.ops.resize import Coordinates, Rounding

_Goal = tuple[int, float]
"""An axis's new length, and the scale at which it is sampled."""


def _resize(n: Layer) -> Value:
    x, goals, filter_ = n.x, _goals(n), _filter(n)
    if filter_.antialias or all(size == x.shape[axis] for axis, (size, _) in enumerate(goals)):
        # Here ONNX Runtime copies an axis whose length stays, even if its scale is not 1.
        goals = [
            (size, 1.0 if size == length else scale)
            for (size, scale), length in zip(goals, x.shape, strict=True)
        ]
    changed = {axis for axis, goal in enumerate(goals) if goal != (x.shape[axis], 1.0)}
    if x.ndim == 4 and changed and changed <= {2, 3}:
        return _image(filter_, x, goals[2], goals[3])
    if x.ndim == 4 and changed == {1, 2}:
        y = _image(filter_, transpose(x, (0, 3, 1, 2)), goals[1], goals[2])
        return transpose(y, (0, 2, 3, 1))
    for axis in sorted(changed):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        column = reshape(x, (1, math.prod(before), x.shape[axis], math.prod(after)))
        y = _image(filter_, column, goals[axis], (math.prod(after), 1.0))
        x = reshape(y, (*before, y.shape[2], *after))
    return x


def _image(filter_: ops.Resize, x: Value, down: _Goal, across: _Goal) -> Value:
    size, scales = (down[0], across[0]), (down[1], across[1])
    implied = scales == (size[0] / x.shape[2], size[1] / x.shape[3])
    return apply(replace(filter_, size=size, scales=None if implied else scales), x)


def _goals(n: Layer) -> list[_Goal]:
    goals = [(length, 1.0) for length in n.x.shape]
    axes = n.axes() or range(n.x.ndim)
    lengths = [n.x.shape[axis] for axis in axes]
    policy = n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if n.opset >= 11:
        n.inputs.ignore(1, 2)  # The region is for tf_crop_and_resize; with sizes, scales are empty.
    if sizes := n.integers("sizes", at=3):
        scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(scales)
            sizes = [int(scales[0] * length + 0.5) for length in lengths]
    else:
        scales = n.numbers("scales", at=1 if n.opset < 11 else 2)
        # In float32, as runtimes compute it: 10 x 0.7 is 7.
        sizes = [int(np.float32(s) * length) for s, length in zip(scales, lengths, strict=True)]
    for axis, size, scale in zip(axes, sizes, scales, strict=True):
        goals[axis] = (size, scale)
    return goals


def _filter(n: Layer) -> ops.Resize:
    """The operator, but for its size."""
    mode: Literal["nearest", "linear", "cubic"] = n.choice("mode", "nearest", "linear", "cubic")
    if n.opset < 11:
        scales = n.numbers("scales", at=1)
        mixed = mode == "nearest" and min(scales) < 1 < max(scales)
        require(not mixed, "enlarging one axis and shrinking another needs opset 11")
        return ops.Resize((1, 1), mode, rounding="ceil" if min(scales) < 1 else "floor")
    rounding: Rounding = n.choice(
        "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    )
    key = "coordinate_transformation_mode"
    if (n.attributes.get(key), mode, rounding) == (b"tf_half_pixel_for_nn", "nearest", "floor"):
        n.attributes.ignore("cubic_coeff_a", "exclude_outside", "antialias")
        return ops.Resize((1, 1), "nearest", "half_pixel", "round_prefer_ceil")
    coordinates: Coordinates = n.choice(
        key,
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    )
    return ops.Resize(
        (1, 1),
        mode,
        coordinates,
        rounding,
        cubic_a=n.number("cubic_coeff_a", -0.75),
        exclude_outside=bool(n.integer("exclude_outside", 0)),
        antialias=bool(n.integer("antialias", 0)),
    )


def _grid_sample(n: Layer) -> Value:
    # Opset 20 renamed two of the modes.
    modes: dict[str, Mode] = {"linear": "linear", "nearest": "nearest", "cubic": "cubic"}
    modes |= {"bilinear": "linear", "bicubic": "cubic"}
    padding: Padding = n.choice("padding_mode", "zeros", "border", "reflection")
    aligned = bool(n.integer("align_corners", 0))
    return apply(ops.GridSample(modes[n.choice("mode", *modes)], padding, aligned), n.x, n[1])


IMPORTERS: dict[str, Importer] = {
    "GridSample": _grid_sample,
    "Resize": _resize,
    "Upsample": _resize,
}
