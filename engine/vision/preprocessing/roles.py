"""Fill the extra inputs that some detectors take besides the image, such as the image's size."""

from typing import Literal

import numpy as np

from engine.graph.ops import Array, Shape, Size
from engine.model import Model

Role = Literal["size", "scale", "mask"]
"""The purpose of an extra input: the image's size, its resize factors, or a mask of its pixels."""


def roles(model: Model) -> dict[str, Role | None]:
    """Return the role of every input after the first. It is None if an image cannot fill it."""
    names = model.graph.inputs[1:]
    if not model.image_shape:
        return dict.fromkeys(names)
    return {name: _role(name.lower(), model.graph.shapes[name]) for name in names}


def _role(name: str, shape: Shape) -> Role | None:
    if shape[1:] == (2,) and "scale" in name:
        return "scale"
    if shape[1:] == (2,) and ("size" in name or "shape" in name):
        return "size"
    return "mask" if name == "pixel_mask" else None


def further_inputs(model: Model, image_size: Size | None) -> list[Array]:
    """Return an array for every input after the first, so that boxes come in the image's pixels.

    RT-DETR and its family take the image's width and height, in an input with "size" in its name.
    Paddle's detectors take the network's height and width, and the factors by which the image was
    resized. Without an `image_size`, the image is taken to have the network's size.
    """
    input_roles = roles(model)
    network_size = np.array((model.image_shape or (1, 1))[:2], np.float32)
    size = network_size if image_size is None else np.array(image_size, np.float32)
    arrays = []
    for name, role in input_roles.items():
        if role == "size":
            value = network_size if "scale" in input_roles.values() else size
            if "size" not in name.lower():
                value = value[::-1]
        elif role == "scale":
            value = (network_size / size)[::-1]
        else:
            value = np.ones(1, np.float32)
        arrays.append(np.broadcast_to(value, model.graph.shapes[name]).copy())
    return arrays
