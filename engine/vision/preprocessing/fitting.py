"""From a picture to a model's input."""

import math
from dataclasses import replace

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Pair, show
from engine.model import Filter, Model, Preprocessing
from engine.vision.preprocessing.placement import Placement

_LONGEST_CROP = 8
"""In short sides. The rest is cut off before resizing, or a thin strip would fill memory."""


def check_preprocessing(model: Model) -> list[str]:
    """Every reason, as a sentence, why its preprocessing cannot make the model's input."""
    problems, settings, image = [], model.preprocessing, model.image_shape
    for name, values in ("scale", settings.scale), ("mean", settings.mean), ("std", settings.std):
        if not all(map(math.isfinite, values)) or (name == "std" and 0 in values):
            problems.append(f"The {name} cannot be {', '.join(map(str, values))}.")
        elif image and len(values) not in (1, image[2]):
            problems.append(
                f"The {name} has {len(values)} numbers; give one, or one for each of the "
                f"model's channels ({image[2]})."
            )
    return problems


def fit_image(image: Array, model: Model) -> tuple[Array, Placement]:
    """An RGB picture in the model's size and channel order, as uint8 [row][column][channel]."""
    settings, (width, height, channels) = model.preprocessing, _image_shape(model)
    if channels not in (1, 3) and settings.channels != "gray":
        raise InputError(
            f"The model's input of {show(model.graph.input_shape)} has {channels} channels, and a "
            "picture has 3. Give it a .npy tensor, or set its channels to gray to fill them all."
        )
    image_size = image.shape[1], image.shape[0]
    if model.own_size:
        settings, (width, height) = replace(settings, resize="stretch"), image_size
    trim = _surplus(image_size) if settings.resize == "crop" else (0, 0)
    image = image[trim[1] : image_size[1] - trim[1], trim[0] : image_size[0] - trim[0]]
    if channels == 1 or settings.channels == "gray":
        image = _grey(image)
    kept = image.shape[1], image.shape[0]
    resized, corner = _layout(kept, (width, height), settings)
    pixels = _paste(_resize(image, resized, settings.filter), corner, (width, height), settings)
    if pixels.ndim == 2:
        pixels = np.repeat(pixels[..., None], channels, axis=2)
    elif settings.channels == "bgr":
        pixels = _swap_red_and_blue(pixels)
    scale = resized[0] / kept[0], resized[1] / kept[1]
    offset = corner[0] - trim[0] * scale[0], corner[1] - trim[1] * scale[1]
    return np.ascontiguousarray(pixels), Placement(image_size, (width, height), scale, offset)


def normalise(pixels: Array, model: Model) -> Array:
    """The float32 input that fitted pixels stand for, in the model's layout with a batch of 1."""
    settings = model.preprocessing
    gain = np.divide(settings.scale, settings.std).astype(np.float32)
    bias = np.divide(settings.mean, settings.std).astype(np.float32)
    if not settings.channels_last:
        pixels, gain, bias = pixels.transpose(2, 0, 1), gain[:, None, None], bias[:, None, None]
    tensor = pixels.astype(np.float32, order="C")
    tensor *= gain
    tensor -= bias
    return tensor[None] if model.own_size else tensor.reshape(1, *model.graph.input_shape[1:])


def as_rgb(pixels: Array, model: Model) -> Array:
    """Fitted pixels as an RGB picture, to show what the network receives."""
    if pixels.shape[2] != 3:
        return np.repeat(pixels[..., :1], 3, axis=2)
    return _swap_red_and_blue(pixels) if model.preprocessing.channels == "bgr" else pixels


def _image_shape(model: Model) -> tuple[int, int, int]:
    if not (shape := model.image_shape):
        raise InputError(
            f"The model's input of {show(model.graph.input_shape)} is not a picture. "
            "Give it a .npy or .raw tensor, or `ones`."
        )
    return shape


def _surplus(size: Pair) -> Pair:
    longest = _LONGEST_CROP * min(size)
    return max(size[0] - longest, 0) // 2, max(size[1] - longest, 0) // 2


def _layout(image: Pair, target: Pair, settings: Preprocessing) -> tuple[Pair, Pair]:
    """The picture's new size and its top left corner in the input, rounded as in training."""
    (w, h), (width, height) = image, target
    if settings.resize == "stretch":
        return target, (0, 0)
    if settings.resize in ("crop", "stretch-crop"):
        wide, high = int(width / settings.crop), int(height / settings.crop)
        covering = (high * w // h, high) if w * high > h * wide else (wide, wide * h // w)
        w, h = covering if settings.resize == "crop" else (wide, high)
        return (w, h), (round((width - w) / 2), round((height - h) / 2))
    ratio = min(width / w, height / h)
    if settings.resize == "letterbox-corner":
        return (max(int(w * ratio), 1), max(int(h * ratio), 1)), (0, 0)
    w, h = max(round(w * ratio), 1), max(round(h * ratio), 1)
    return (w, h), ((width - w) // 2, (height - h) // 2)


def _grey(image: Array) -> Array:
    from PIL import Image

    return np.asarray(Image.fromarray(image).convert("L"))


def _swap_red_and_blue(image: Array) -> Array:
    return np.dstack([image[..., channel] for channel in (2, 1, 0)])


def _resize(image: Array, size: Pair, filter: Filter) -> Array:
    """Each filter comes from the library that models are trained with, as they differ visibly."""
    if image.shape[1::-1] == size:
        return image
    if filter in ("bicubic", "bilinear-antialias"):
        from PIL import Image

        resampling = Image.Resampling.BICUBIC if filter == "bicubic" else Image.Resampling.BILINEAR
        return np.asarray(Image.fromarray(image).resize(size, resampling))
    import cv2

    method = cv2.INTER_AREA if filter == "area" else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=method)


def _paste(image: Array, corner: Pair, size: Pair, settings: Preprocessing) -> Array:
    (left, top), (width, height) = corner, size
    visible = image[max(-top, 0) : height - top, max(-left, 0) : width - left]
    if visible.shape[:2] == (height, width):
        return visible
    fill = settings.fill_colour(3)[:: -1 if settings.channels == "bgr" else 1]  # Still RGB here.
    grey = len(set(fill)) == 1 or image.ndim == 2
    canvas = np.full((height, width, *image.shape[2:]), fill[0] if grey else fill, np.uint8)
    canvas[max(top, 0) :, max(left, 0) :][: visible.shape[0], : visible.shape[1]] = visible
    return canvas
