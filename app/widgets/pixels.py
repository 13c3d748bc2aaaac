"""Convert NumPy arrays to Qt images."""

import numpy as np
from PySide6.QtGui import QImage

from engine.graph import Array


def to_image(pixels: Array) -> QImage:
    """Wrap a uint8 array of [row][column][RGB or RGBA]. A contiguous array is not copied."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    layout = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    return QImage(pixels.data, width, height, width * channels, layout)
