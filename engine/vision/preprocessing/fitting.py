"""Resize, crop or pad an image to a model's input size, and normalise its pixels.

These are the steps on the host. `engine/runtime/frames` does the same on a device.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Pair, show
from engine.input_settings import Filter, Preprocessing
from engine.model import Model
from engine.vision.preprocessing.placement import Placement

_PILLOW_FILTERS = ("bicubic", "bilinear-antialias")
_MAX_CROP_ASPECT = 8
"""Before a centre crop, an image is trimmed to this aspect ratio. Otherwise, enlarging a thin strip
until it covers the input could fill the memory."""


def check_preprocessing(model: Model) -> list[str]:
    """Return a sentence for each problem with the model's scale, mean and std."""
    settings = model.preprocessing
    shape = model.image_shape
    problems = []
    for name, values in ("scale", settings.scale), ("mean", settings.mean), ("std", settings.std):
        if not all(map(math.isfinite, values)) or (name == "std" and 0 in values):
            problems.append(f"The {name} cannot be {', '.join(map(str, values))}.")
        elif shape and len(values) not in (1, shape[2]):
            problems.append(
                f"The {name} has {len(values)} numbers; give one, or one for each of the "
                f"model's channels ({shape[2]})."
            )
    return problems


@dataclass(eq=False)
class FittedImage:
    """An image, with the size and the position that it gets in a model's input.

    Resizing is put off until the pixels are asked for, since a device may do it faster.
    """

    image: Array
    """The RGB image. `resize` replaces it by the resized one, which may be a plane of grey."""
    size: Pair
    """The width and height to resize it to."""
    corner: Pair
    """Where its top left corner then lies in the input. It may lie outside."""
    channels: int
    settings: Preprocessing
    placement: Placement
    is_rgb: bool = True
    """Whether it began as an RGB image, to which the model's settings apply."""

    @classmethod
    def of(cls, image: Array, model: Model) -> "FittedImage":
        settings = model.preprocessing
        width, height, channels = _image_shape(model)
        if channels not in (1, 3) and settings.channels != "gray":
            raise InputError(
                f"The model's input of {show(model.graph.input_shape)} has {channels} channels, "
                "and an image has 3. Give it a .npy tensor, or set its channels to gray to fill "
                "them all."
            )
        image_size = _size_of(image)
        input_size = width, height
        if model.own_size:
            settings = replace(settings, resize="stretch")
            input_size = image_size

        trim_x, trim_y = _excess(image_size) if settings.resize == "crop" else (0, 0)
        image = image[trim_y : image_size[1] - trim_y, trim_x : image_size[0] - trim_x]
        trimmed_size = _size_of(image)
        size, corner = _layout(trimmed_size, input_size, settings)
        scale = size[0] / trimmed_size[0], size[1] / trimmed_size[1]
        offset = corner[0] - trim_x * scale[0], corner[1] - trim_y * scale[1]
        placement = Placement(image_size, input_size, scale, offset)
        return cls(image, size, corner, channels, settings, placement)

    @classmethod
    def of_input(cls, pixels: Array, model: Model) -> "FittedImage":
        """Wrap bytes that have the size and the channels of the model's input already."""
        size = _size_of(pixels)
        channels = pixels.shape[2]
        settings = replace(model.preprocessing, channels="rgb")
        image = pixels[..., 0] if channels == 1 else pixels
        return cls(image, size, (0, 0), channels, settings, Placement(size, size), is_rgb=False)

    @property
    def is_grey(self) -> bool:
        return self.channels == 1 or self.settings.channels == "gray"

    @property
    def has_slow_filter(self) -> bool:
        """Whether the host would resize with Pillow, which takes ten times as long as OpenCV."""
        return self.settings.filter in _PILLOW_FILTERS

    @property
    def visible(self) -> tuple[range, range]:
        """The columns and the rows of the resized image that lie within the input."""
        (width, height), (left, top) = self.placement.input_size, self.corner
        columns = range(max(-left, 0), min(self.size[0], width - left))
        return columns, range(max(-top, 0), min(self.size[1], height - top))

    def resize(self) -> Array:
        """Resize the image on the host, unless that is done, and return it."""
        image = self.image
        if self.is_grey and image.ndim == 3:
            image = _grey(image)
        self.image = image = _resize(image, self.size, self.settings.filter)
        return image

    def pixels(self) -> Array:
        """Return the input as uint8 [row][column][channel], in the model's channel order."""
        pixels = _paste(self.resize(), self.corner, self.placement.input_size, self.settings)
        if pixels.ndim == 2:
            pixels = np.repeat(pixels[..., None], self.channels, axis=2)
        elif self.settings.channels == "bgr":
            pixels = _swap_red_and_blue(pixels)
        return np.ascontiguousarray(pixels)


def fit_image(image: Array, model: Model) -> tuple[Array, Placement]:
    """Bring an RGB image to the model's input size and channel order, on the host.

    Return its pixels as uint8 [row][column][channel], and the position of the image within them.
    """
    fitted = FittedImage.of(image, model)
    return fitted.pixels(), fitted.placement


def resized_size(image_size: Pair, model: Model) -> Pair:
    """Return the size to which an image is resized, before it is cropped or padded to the input."""
    return _layout(image_size, _image_shape(model)[:2], model.preprocessing)[0]


def normalise(pixels: Array, model: Model) -> Array:
    """Convert pixels from `fit_image` to a float32 tensor in the model's layout, with batch 1."""
    settings = model.preprocessing
    gain, bias = (values.astype(np.float32) for values in model.gain_and_bias)
    if not settings.channels_last:
        pixels = pixels.transpose(2, 0, 1)
        gain = gain[:, None, None]
        bias = bias[:, None, None]
    tensor = pixels.astype(np.float32, order="C")
    tensor *= gain
    tensor += bias
    # An input of three axes has either no axis for its channels or none for the batch.
    return tensor if len(model.graph.input_shape) == 3 else tensor[None]


def as_rgb(pixels: Array, model: Model) -> Array:
    """Convert pixels from `fit_image` back to RGB, to show the user what the network receives."""
    if pixels.shape[2] != 3:
        return np.repeat(pixels[..., :1], 3, axis=2)
    return _swap_red_and_blue(pixels) if model.preprocessing.channels == "bgr" else pixels


def _image_shape(model: Model) -> tuple[int, int, int]:
    shape = model.image_shape
    if not shape:
        raise InputError(
            f"The model's input of {show(model.graph.input_shape)} is not an image. "
            "Give it a .npy or .raw tensor, or `ones`."
        )
    return shape


def _size_of(image: Array) -> Pair:
    return image.shape[1], image.shape[0]


def _excess(size: Pair) -> Pair:
    """Return how many pixels to trim from each end, along x and y, to limit the aspect ratio."""
    longest = _MAX_CROP_ASPECT * min(size)
    return max(size[0] - longest, 0) // 2, max(size[1] - longest, 0) // 2


def _layout(image_size: Pair, input_size: Pair, settings: Preprocessing) -> tuple[Pair, Pair]:
    """Return the size to resize an image to, and the position of its top left corner in the input.

    Each mode rounds as the training code does that uses it, so that the pixels are the same.
    """
    if settings.resize == "stretch":
        return input_size, (0, 0)
    image_width, image_height = image_size
    input_width, input_height = input_size

    if settings.resize in ("crop", "stretch-crop"):
        width = int(input_width / settings.crop)
        height = int(input_height / settings.crop)
        if settings.resize == "crop":  # The image keeps its aspect ratio, and covers that size.
            if image_width * height > image_height * width:
                width = height * image_width // image_height
            else:
                height = width * image_height // image_width
        corner = round((input_width - width) / 2), round((input_height - height) / 2)
        return (width, height), corner

    if settings.resize == "fit-height":  # A line of text is squeezed only if it is too long.
        width = math.ceil(input_height * image_width / image_height)
        return (min(width, input_width), input_height), (0, 0)

    ratio = min(input_width / image_width, input_height / image_height)
    if settings.resize == "letterbox-corner":
        return (max(int(image_width * ratio), 1), max(int(image_height * ratio), 1)), (0, 0)
    width = max(round(image_width * ratio), 1)
    height = max(round(image_height * ratio), 1)
    return (width, height), ((input_width - width) // 2, (input_height - height) // 2)


def _grey(image: Array) -> Array:
    from PIL import Image

    return np.asarray(Image.fromarray(image).convert("L"))


def _swap_red_and_blue(image: Array) -> Array:
    return np.dstack([image[..., channel] for channel in (2, 1, 0)])


def _resize(image: Array, size: Pair, filter: Filter) -> Array:
    """Resize with the library that such models are trained with, because the libraries differ."""
    if _size_of(image) == size:
        return image
    if filter in _PILLOW_FILTERS:
        from PIL import Image

        resampling = Image.Resampling.BICUBIC if filter == "bicubic" else Image.Resampling.BILINEAR
        return np.asarray(Image.fromarray(image).resize(size, resampling))
    import cv2

    method = cv2.INTER_AREA if filter == "area" else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=method)


def _paste(image: Array, corner: Pair, size: Pair, settings: Preprocessing) -> Array:
    """Return a canvas of `size` with the image's top left at `corner`, which may lie outside it."""
    left, top = corner
    width, height = size
    visible = image[max(-top, 0) : height - top, max(-left, 0) : width - left]
    if visible.shape[:2] == (height, width):
        return visible
    fill = settings.fill_colour(3)
    if settings.channels == "bgr":  # The fill is in the model's order, but the image is still RGB.
        fill.reverse()
    is_grey = len(set(fill)) == 1 or image.ndim == 2
    canvas = np.full((height, width, *image.shape[2:]), fill[0] if is_grey else fill, np.uint8)
    x = max(left, 0)
    y = max(top, 0)
    canvas[y : y + visible.shape[0], x : x + visible.shape[1]] = visible
    return canvas
