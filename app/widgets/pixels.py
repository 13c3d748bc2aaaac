"""Arrays as Qt images."""

import numpy as np
from PySide6.QtGui import QColor, QImage

from engine.colours import class_colour
from engine.graph import Array


def to_image(pixels: Array) -> QImage:
    """uint8 [row][column][RGB or RGBA], without a copy if it is contiguous."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    layout = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    return QImage(pixels.data, width, height, width * channels, layout)


def colour_of(index: int) -> QColor:
    """A class's colour, the same as in exported pictures."""
    return QColor(*class_colour(index))
