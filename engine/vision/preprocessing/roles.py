"""The inputs that some detectors take beside the picture."""

from typing import Literal

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Model

Role = Literal["size", "scale", "mask"]


def roles(model: Model) -> dict[str, Role | None]:
    """Of every input after the first. None is one that a picture cannot fill."""

    def role(name: str) -> Role | None:
        shape, words = model.graph.shapes[name], name.lower()
        if shape[1:] == (2,) and "scale" in words:
            return "scale"
        if shape[1:] == (2,) and ("size" in words or "shape" in words):
            return "size"
        return "mask" if words == "pixel_mask" else None

    return {name: role(name) if model.image_shape else None for name in model.graph.inputs[1:]}


def further_inputs(model: Model, image: Size | None) -> list[Array]:
    """They make the model give its boxes in the picture's pixels.

    RT-DETR and its family take width and height. Paddle's take the height first, with a scale.
    """
    known, arrays = roles(model), []
    own = np.array((model.image_shape or (1, 1))[:2], np.float32)
    size = own if image is None else np.array(image, np.float32)
    for name, role in known.items():
        values = {"size": own if "scale" in known.values() else size, "scale": own / size}
        value = values.get(role or "", np.ones(1, np.float32))
        value = value if role == "size" and "size" in name.lower() else value[::-1]
        arrays.append(np.broadcast_to(value, model.graph.shapes[name]).copy())
    return arrays
