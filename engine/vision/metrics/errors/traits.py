"""Measure the brightness and the sharpness of an image."""

import math
from typing import NamedTuple

from engine.graph.ops import Array

_MEASURED_SIZE = 256
"""Images are shrunk to this size, since blur matters only at about a network's resolution."""


class Traits(NamedTuple):
    """What an image looks like. Both values are NaN if it is not known."""

    brightness: float = math.nan
    """The mean luma, from 0 for black to 1 for white."""
    sharpness: float = math.nan
    """The norm of the Laplacian over that of the gradient, which contrast does not change."""


def traits_of(image: Array) -> Traits:
    """Measure an RGB image."""
    import cv2

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    while max(grey.shape) >= 2 * _MEASURED_SIZE:
        grey = cv2.pyrDown(grey)
    scale = _MEASURED_SIZE / max(grey.shape)
    if scale < 1:
        height, width = (max(round(length * scale), 1) for length in grey.shape)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
    along_x = cv2.norm(cv2.Sobel(grey, cv2.CV_16S, 1, 0, ksize=1))
    along_y = cv2.norm(cv2.Sobel(grey, cv2.CV_16S, 0, 1, ksize=1))
    gradient = math.hypot(along_x, along_y)
    laplacian = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S))
    return Traits(cv2.mean(grey)[0] / 255, laplacian / gradient if gradient else 0.0)
