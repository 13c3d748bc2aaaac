"""Read TensorFlow Lite files."""

from engine.formats.tflite.reader import read_tflite, tensor_names

__all__ = ["read_tflite", "tensor_names"]
