"""Read the window attributes that ONNX's convolutions and pools share."""

from collections.abc import Sequence

from engine.formats.importing.operators.windows import AxisWindow, Padding, axis_windows
from engine.formats.onnx.layer import OnnxLayer
from engine.graph.ops.base import require

_PADDINGS: dict[str, Padding] = {
    "NOTSET": "explicit",
    "VALID": "valid",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
}


def padding_of(layer: OnnxLayer) -> Padding:
    return _PADDINGS[layer.choice("auto_pad", *_PADDINGS)]


def windows_of(layer: OnnxLayer, kernel: Sequence[int], padding: Padding) -> list[AxisWindow]:
    stated = layer.integers("kernel_shape") or list(kernel)
    require(stated == list(kernel), f"kernel_shape={stated} is not the shape of its weights")
    strides, dilations, pads = map(layer.integers, ("strides", "dilations", "pads"))
    return axis_windows(layer.x.shape, kernel, strides, dilations, pads, padding)
