"""Read the window options that TFLite's convolutions and pools share."""

from collections.abc import Sequence

import tflite

from engine.formats.importing.operators.windows import AxisWindow, axis_windows
from engine.formats.importing.values import Value
from engine.formats.tflite.layer import TfliteLayer
from engine.graph.ops.base import require


def has_same_padding(layer: TfliteLayer) -> bool:
    padding = layer.option("padding")
    require(padding in (tflite.Padding.SAME, tflite.Padding.VALID), f"padding {padding} is unknown")
    return padding == tflite.Padding.SAME


def strides_of(layer: TfliteLayer) -> list[int]:
    return [layer.option("stride_h"), layer.option("stride_w")]


def windows_of(
    layer: TfliteLayer, x: Value, kernel: Sequence[int], dilations: Sequence[int] = ()
) -> list[AxisWindow]:
    """Return the windows of a layer that reads the NCHW image `x`."""
    if has_same_padding(layer):
        return axis_windows(x.shape, kernel, strides_of(layer), dilations, padding="same_upper")
    return axis_windows(x.shape, kernel, strides_of(layer), dilations)
