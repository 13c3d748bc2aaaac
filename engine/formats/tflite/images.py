"""Importers of TFLite's pools and resizes."""

from typing import Literal

import numpy as np

from engine.formats.importing.operators.elementwise import square
from engine.formats.importing.operators.pools import PoolFunction, global_pool, pool
from engine.formats.importing.operators.resizing import nearest_resize
from engine.formats.importing.values import Value, apply, unary
from engine.formats.tflite.layer import Importer, TfliteLayer
from engine.formats.tflite.layout import to_nchw, to_nhwc
from engine.formats.tflite.windows import windows_of
from engine.graph import ops
from engine.graph.graph import check_shape
from engine.graph.ops import Array
from engine.graph.ops.base import require


def _pool(layer: TfliteLayer, function: PoolFunction, x: Value) -> Value:
    """Pool an NCHW image."""
    size = layer.option("filter_height"), layer.option("filter_width")
    y = pool(function, x, windows_of(layer, x, size))
    is_global = y.shape[2:] == (1, 1) and size == x.shape[2:]
    return global_pool(function, x) if is_global else y


def _l2_pool(layer: TfliteLayer) -> Value:
    return to_nhwc(unary("sqrt", _pool(layer, "avg", square(to_nchw(layer.x)))))


def _resize(layer: TfliteLayer, mode: Literal["nearest", "linear"]) -> Value:
    x = layer.x
    height, width = layer.integer_input(1, "size")
    corners = bool(layer.option("align_corners"))
    centres = bool(layer.option("half_pixel_centers"))
    if (height, width) == x.shape[1:3] and not (corners and centres):
        return x
    op = ops.Resize(
        (height, width),
        mode,
        "align_corners" if corners else "half_pixel" if centres else "asymmetric",
        "round_prefer_ceil" if corners or centres else "floor",
    )
    if mode == "linear":
        require(not (corners and centres), "align_corners and half_pixel_centers are both set")
        return to_nhwc(apply(op, to_nchw(x)))
    check_shape((x.shape[0], height, width, x.shape[3]), "its output")
    rows = _nearest_cells(x.shape[1], height, corners, centres)
    columns = _nearest_cells(x.shape[2], width, corners, centres)
    return to_nhwc(nearest_resize(to_nchw(x), op, rows, columns))


def _nearest_cells(length: int, count: int, corners: bool, centres: bool) -> Array:
    """Return the input cell that LiteRT takes for each output cell. It computes in float32."""
    if corners and count > 1:
        scale = np.float32(length - 1) / np.float32(count - 1)
    else:
        scale = np.float32(length) / np.float32(count)
    coordinates = (np.arange(count, dtype=np.float32) + (0.5 if centres else 0)) * scale
    cells = np.floor(coordinates.astype(np.float64) + (0.5 if corners else 0))
    return cells.astype(np.int64).clip(0, length - 1)


IMPORTERS: dict[str, Importer] = {
    "AVERAGE_POOL_2D": lambda layer: to_nhwc(_pool(layer, "avg", to_nchw(layer.x))),
    "L2_POOL_2D": _l2_pool,
    "MAX_POOL_2D": lambda layer: to_nhwc(_pool(layer, "max", to_nchw(layer.x))),
    "RESIZE_BILINEAR": lambda layer: _resize(layer, "linear"),
    "RESIZE_NEAREST_NEIGHBOR": lambda layer: _resize(layer, "nearest"),
}
