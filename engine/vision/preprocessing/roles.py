"""Say what each of a model's further inputs is for, and fill those that no file is needed for.

The first input is the image or tensor that the user gives. A definition's `[inputs.NAME]` may state
the role of any other. Otherwise the role follows from the input's name and shape.
"""

from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Shape, Size
from engine.input_settings import Channels, FurtherInput, Role
from engine.model import Model

_IMAGE_CHANNELS = (1, 3)
_MIN_IMAGE_SIDE = 8
_FROM_FILES: tuple[Role, ...] = ("image", "tensor")


def roles(model: Model) -> dict[str, Role]:
    """Return the role of every input after the first."""
    return {name: stated(model, name).role or _role(model, name) for name in model.graph.inputs[1:]}


def stated(model: Model, name: str) -> FurtherInput:
    """Return what the model's definition says of an input, which may be nothing."""
    return model.further_inputs.get(name, FurtherInput())


def _role(model: Model, name: str) -> Role:
    shape = model.graph.shapes[name]
    lower = name.lower()
    if stated(model, name).value is not None:
        return "constant"
    if model.image_shape:
        if shape[1:] == (2,) and "scale" in lower:
            return "scale"
        if shape[1:] == (2,) and ("size" in lower or "shape" in lower):
            return "size"
        if lower == "pixel_mask":
            return "constant"
    return "tensor" if _channels_last(shape) is None else "image"


def _channels_last(shape: Shape) -> bool | None:
    """Return whether an image of this shape is NHWC, or None if the shape is not an image's."""
    if len(shape) == 4 and shape[1] in _IMAGE_CHANNELS and min(shape[2:]) >= _MIN_IMAGE_SIDE:
        return False
    if len(shape) == 4 and shape[3] in _IMAGE_CHANNELS and min(shape[1:3]) >= _MIN_IMAGE_SIDE:
        return True
    return None


def inputs_needing_files(model: Model) -> list[str]:
    """Return the inputs for which the user must give a file each time, starting with the first."""
    further = roles(model).items()
    needing = [
        name for name, role in further if role in _FROM_FILES and not stated(model, name).file
    ]
    return [model.graph.inputs[0], *needing]


def takes_one_file(model: Model) -> bool:
    return len(inputs_needing_files(model)) == 1


def for_input(model: Model, name: str) -> Model:
    """Return the model as if this input were its only one, with that input's own preprocessing."""
    if name == model.graph.inputs[0]:
        return model
    shape = model.graph.shapes[name]
    is_last = bool(_channels_last(shape))
    usual = replace(model.preprocessing, channels_last=is_last)
    channels = shape[3 if is_last else 1] if len(shape) == 4 else None
    if model.image_shape and channels != model.image_shape[2]:
        # A mask or a depth map beside a photo shares its geometry, but not its normalisation.
        order: Channels = "gray" if channels == 1 else "rgb"
        usual = replace(usual, channels=order, scale=(1 / 255,), mean=(0.0,), std=(1.0,), fill=0)
    return replace(
        model,
        graph=replace(model.graph, inputs=(name,)),
        preprocessing=replace(usual, **stated(model, name).preprocessing),
        further_inputs={},
    )


def derived_input(model: Model, name: str, image_size: Size | None) -> Array | None:
    """Return an input that follows from the image's size or is constant, or else None.

    RT-DETR and its family take the image's width and height, in an input with "size" in its name.
    Paddle's detectors take the network's height and width, and the factors by which the image was
    resized. Without an `image_size`, the image is taken to have the network's size.
    """
    all_roles = roles(model)
    role = all_roles[name]
    network_size = np.array((model.image_shape or (1, 1))[:2], np.float32)
    size = network_size if image_size is None else np.array(image_size, np.float32)
    if role == "size":
        value = network_size if "scale" in all_roles.values() else size
        if "size" not in name.lower():
            value = value[::-1]
    elif role == "scale":
        value = (network_size / size)[::-1]
    elif role == "constant":
        number = stated(model, name).value
        value = np.array(1 if number is None else number, np.float32)
    else:
        return None
    return np.broadcast_to(value, model.graph.shapes[name]).copy()
