"""Importers of OpenVINO's prior boxes, which are constants once the input's size is known."""

import math
from typing import NamedTuple

import numpy as np

from engine.formats.importing.values import MAX_FOLDED, floats
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph.ops import Array
from engine.graph.ops.base import require

_USUAL_VARIANCE = 0.1
_MOST_DENSITY = 64
_NUMBERS_PER_PRIOR = 8


class Prior(NamedTuple):
    """One of a cell's boxes, in pixels: its size, and its centre's shift from the cell's."""

    width: float
    height: float
    shift_x: float = 0.0
    shift_y: float = 0.0


def _at_every_cell(
    layer: IrLayer, priors: list[Prior], steps: tuple[float, float], offset: float
) -> Array:
    """Return a row of corners, as fractions of the image, and a row of their variances."""
    rows, columns = layer.integer_input(0, "size")
    height, width = layer.integer_input(1, "image's size")
    count = rows * columns * len(priors)
    require(0 < count <= MAX_FOLDED // _NUMBERS_PER_PRIOR, "it makes no boxes, or too many")
    step = np.array(steps) if any(steps) else np.array([width / columns, height / rows])
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]
    centres = (cells + offset) * step + np.array(priors)[:, 2:]
    halves = np.array(priors)[:, :2] / 2
    corners = np.concatenate([centres - halves, centres + halves], -1) / ([width, height] * 2)
    if layer.flag("clip") or layer.numbers("fixed_size"):
        corners = corners.clip(0, 1)
    variances = np.broadcast_to(layer.numbers("variance") or _USUAL_VARIANCE, corners.shape)
    return floats(np.stack([corners, variances]).reshape(2, -1))


def _clustered(layer: IrLayer) -> Array:
    sizes = zip(layer.numbers("width"), layer.numbers("height"), strict=True)
    step = layer.number("step")
    steps = layer.number("step_w") or step, layer.number("step_h") or step
    return _at_every_cell(layer, [Prior(*size) for size in sizes], steps, layer.number("offset"))


def _prior_box(layer: IrLayer) -> Array:
    ratios = _aspect_ratios(layer)
    min_sizes = layer.numbers("min_size")
    max_sizes = layer.numbers("max_size")
    step = layer.number("step")
    offset = layer.number("offset")
    scales_all_sizes = layer.flag("scale_all_sizes", True)
    max_size_first = layer.flag("min_max_aspect_ratios_order", True)
    if not scales_all_sizes:  # MXNet gives sizes and steps as fractions of the image.
        height = layer.integer_input(1, "image's size")[0]
        step = height / layer.integer_input(0, "size")[0] if step == -1 else step * height
        min_sizes = [size * height for size in min_sizes]

    priors = _dense_priors(layer, ratios)
    for index, size in enumerate(min_sizes):
        larger = []
        if index < len(max_sizes):
            larger = _with_ratios(math.sqrt(size * max_sizes[index]), [1.0])
        oblong = []
        if scales_all_sizes:
            oblong = _with_ratios(size, ratios[1:])
        elif index == len(min_sizes) - 1:
            oblong = _with_ratios(min_sizes[0], ratios[1:])
        priors += _with_ratios(size, [1.0])
        priors += larger + oblong if max_size_first else oblong + larger
    return _at_every_cell(layer, priors, (step, step), offset if step else 0.5)


def _aspect_ratios(layer: IrLayer) -> list[float]:
    """Return the distinct aspect ratios. The first is always 1."""
    flips = layer.flag("flip")
    ratios = [1.0]
    for ratio in layer.numbers("aspect_ratio"):
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if flips else [ratio]
    return ratios


def _with_ratios(size: float, ratios: list[float]) -> list[Prior]:
    """Return a box of the area `size` squared for each aspect ratio."""
    return [Prior(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]


def _dense_priors(layer: IrLayer, ratios: list[float]) -> list[Prior]:
    """Return the boxes of a fixed size, which are repeated `density` times along each axis."""
    ratios = layer.numbers("fixed_ratio") or ratios
    priors = []
    for size, density in zip(layer.numbers("fixed_size"), layer.integers("density"), strict=False):
        require(0 < density <= _MOST_DENSITY, f"its density is over {_MOST_DENSITY}")
        spacing = int(size) // density
        shifts = [spacing / 2 + index * spacing - size / 2 for index in range(density)]
        for prior in _with_ratios(size, ratios):
            priors += [Prior(prior.width, prior.height, x, y) for y in shifts for x in shifts]
    return priors


IMPORTERS: dict[str, Importer] = {"PriorBox": _prior_box, "PriorBoxClustered": _clustered}
