"""OpenVINO's IR: an .xml of layers beside a .bin of weights."""

from engine.formats.openvino.reader import read_openvino

__all__ = ["read_openvino"]
