"""Read OpenVINO's IR, which is an .xml file of layers beside a .bin file of weights."""

from engine.formats.openvino.reader import read_openvino

__all__ = ["read_openvino"]
