"""Read and write ONNX files. Importing this package imports `onnx`, which is slow."""

from engine.formats.onnx.reader import read_onnx
from engine.formats.onnx.writer import ONNX_EXPORT, to_onnx, write_onnx

__all__ = ["ONNX_EXPORT", "read_onnx", "to_onnx", "write_onnx"]
