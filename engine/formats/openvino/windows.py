"""Read the window attributes that OpenVINO's convolutions and pools share."""

from collections.abc import Sequence

from engine.formats.importing.operators.windows import AxisWindow, Padding, axis_windows
from engine.formats.openvino.layer import IrLayer

_PADDINGS: dict[str, Padding] = {
    "explicit": "explicit",
    "notset": "explicit",
    "valid": "valid",
    "same_upper": "same_upper",
    "same_lower": "same_lower",
}


def padding_of(layer: IrLayer) -> Padding:
    return _PADDINGS[layer.choice("auto_pad", *_PADDINGS)]


def windows_of(layer: IrLayer, kernel: Sequence[int], padding: Padding) -> list[AxisWindow]:
    strides = layer.integers("strides")
    dilations = layer.integers("dilations")
    pads = layer.integers("pads_begin") + layer.integers("pads_end")
    return axis_windows(layer.x.shape, kernel, strides, dilations, pads, padding)
