"""The heads that predict a value for every pixel: a class, a depth or a colour.

They read a "map", which is an output with about the aspect ratio of the network's input.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import (
    IMAGENET,
    Context,
    Decoder,
    Misfit,
    are_class_indices,
    are_scores,
    require,
)
from engine.vision.heads.evidence import last_layer
from engine.vision.heads.geometry import channels_are_last, is_map
from engine.vision.parts import Depth, OutputImage, Part, Regions

_MAX_CLASSES = 2**16 - 1
"""Class indices are stored in at most 16 bits, and the last value marks pixels without a class."""
_MAX_NORMALISED_GAIN = 0.1
"""Preprocessing that multiplies bytes by less than this brings them into a range of a few units."""
_MAX_NORMALISED_MEAN = 8
"""A normalised image's mean stays far below this, so an output above it holds 0 to 255."""


class MapLayout(NamedTuple):
    """Which output holds a map, and how its axes are arranged."""

    output: int
    channels: int
    height: int
    width: int
    channels_last: bool


def map_layout(context: Context) -> MapLayout:
    """Return the layout of the first output that is a map. Raise `Misfit` if there is none."""
    for output, shape in enumerate(context.shapes):
        lengths = [length or 0 for length in shape[1:]]
        if len(shape) == 3:
            layout = MapLayout(output, 1, lengths[0], lengths[1], channels_last=False)
        elif len(shape) != 4:
            continue
        elif channels_are_last(shape, context.size, context.preprocessing.channels_last):
            layout = MapLayout(output, lengths[2], lengths[0], lengths[1], channels_last=True)
        else:
            layout = MapLayout(output, lengths[0], lengths[1], lengths[2], channels_last=False)
        if is_map((layout.height, layout.width), context.size):
            return layout
    raise Misfit


def planes_of_map(context: Context, outputs: Sequence[Array]) -> Array:
    """Return the map as [channel][row][column]."""
    layout = map_layout(context)
    values = outputs[layout.output][0]
    if layout.channels_last:
        return values.transpose(2, 0, 1)
    return values.reshape(layout.channels, layout.height, layout.width)


def _enlarged(plane: Array, context: Context) -> Array:
    """Enlarge a plane to the input's size, if it is smaller.

    A letterbox's bars then end on whole cells, and the borders between classes are smooth.
    """
    import cv2

    return cv2.resize(plane, context.size) if plane.shape[1] < context.size[0] else plane


def _count_classes(context: Context) -> int | None:
    layout = map_layout(context)
    require(layout.channels <= _MAX_CLASSES)
    if layout.channels > 1:
        return layout.channels
    node = last_layer(context.graph, context.output_name(layout.output))
    if node and isinstance(node.op, ops.TopK):  # This is an ArgMax over the classes.
        return context.graph.shapes[node.inputs[0]][node.op.axis]
    label_count = len(context.head.labels)
    if context.is_integer[layout.output] or label_count > 2:
        return None
    return label_count or 2  # The map scores a foreground against the background.


def _decode_semantic(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    planes = planes_of_map(context, outputs)
    count = _count_classes(context)
    labels = context.head.labels
    if len(planes) > 1:
        cells = _best_classes(planes, context)
    elif _holds_class_indices(context):
        cells = planes[0]
        require(
            are_class_indices(cells) and cells.max() < _MAX_CLASSES,
            "Its values are not class indices.",
        )
    else:
        cells = _enlarged(planes[0], context) > _foreground_threshold(context, planes)
        if len(labels) != 2:
            labels = ("background", *(labels or ["foreground"]))
    dtype = np.uint8 if max(count or 0, int(cells.max())) < 255 else np.uint16
    return [Regions(cells.astype(dtype), labels, box=(0, 0, *context.size), size=context.size)]


def _holds_class_indices(context: Context) -> bool:
    """Return whether a map of one channel holds class indices, and not a foreground's scores."""
    count = _count_classes(context)
    return context.is_integer[map_layout(context).output] or not count or count > 2


def _foreground_threshold(context: Context, planes: Array) -> float:
    are_probabilities = context.head.probabilities
    if are_probabilities is None:
        are_probabilities = are_scores(planes)
    return 0.5 if are_probabilities else 0.0


def class_margins(context: Context, outputs: Sequence[Array]) -> Array | None:
    """Return by how much the best class beats the next one, at each cell of a semantic map.

    The result is None if the network gives class indices, and no scores.
    """
    planes = planes_of_map(context, outputs)
    if len(planes) == 1:
        if _holds_class_indices(context):
            return None
        return abs(_enlarged(planes[0], context) - _foreground_threshold(context, planes))
    if planes.shape[2] < context.size[0]:
        planes = planes[_leading_classes(planes)]
    best = _enlarged(planes[0], context).copy()
    second = np.full_like(best, -np.inf)
    for plane in planes[1:]:
        scores = _enlarged(plane, context)
        np.maximum(second, np.minimum(best, scores), out=second)
        np.maximum(best, scores, out=best)
    return best - second


def _leading_classes(planes: Array) -> Array:
    """Return the indices of the classes that come first or second somewhere."""
    second_best = np.partition(planes, -2, axis=0)[-2]
    return np.flatnonzero((planes >= second_best).any(axis=(1, 2)))


def _best_classes(planes: Array, context: Context) -> Array:
    """Return the class with the highest score at each pixel.

    As in the training frameworks, small maps are enlarged before the scores are compared. To save
    time, only the classes that come first or second somewhere are enlarged.
    """
    width, height = context.size
    if planes.shape[2] >= width:
        return planes.argmax(axis=0)
    best_scores = np.full((height, width), -np.inf, np.float32)
    best_classes = np.zeros((height, width), int)
    for index in _leading_classes(planes):
        scores = _enlarged(planes[index], context)
        best_classes[scores > best_scores] = index
        np.maximum(best_scores, scores, out=best_scores)
    return best_classes


def _decode_depth(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    cells = _enlarged(planes_of_map(context, outputs)[0], context)
    return [Depth(cells, box=(0, 0, *context.size), size=context.size)]


def _decode_image(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    planes = planes_of_map(context, outputs)
    pixels = _to_rgb(planes, _output_normalisation(context, planes))
    upscaling = max(round(planes.shape[2] / context.size[0]), 1)
    input_channels = context.graph.input_shape[3 if context.preprocessing.channels_last else 1]
    # A network that sees and predicts only brightness takes its colours from the original.
    chroma = context.image if len(planes) == input_channels == 1 else None
    return [OutputImage(pixels, upscaling, chroma, box=(0, 0, *context.size), size=context.size)]


def _output_normalisation(context: Context, planes: Array) -> Preprocessing:
    """Return the normalisation of an output image. It is the input's, unless there is evidence."""
    settings = context.preprocessing
    node = last_layer(context.graph, context.output_name(map_layout(context).output))
    last_operator = node.op.kind if node else ""
    if last_operator == "sigmoid":
        return Preprocessing(channels=settings.channels)
    if last_operator == "tanh":
        return Preprocessing(channels=settings.channels, mean=(0.5,), std=(0.5,))
    is_input_normalised = max(settings.scale) / min(settings.std) < _MAX_NORMALISED_GAIN
    if is_input_normalised and planes.mean() > _MAX_NORMALISED_MEAN:
        return Preprocessing(channels=settings.channels, scale=(1.0,))
    return settings


def _decode_filter(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    pixels = _to_rgb(outputs[0][0], context.preprocessing)
    return [OutputImage(pixels, box=(0, 0, *context.size), size=context.size)]


def _to_rgb(planes: Array, settings: Preprocessing) -> Array:
    """Undo a normalisation, and return uint8 RGB. An identity network thus returns its image."""

    def per_plane(values: tuple[float, ...]) -> Array:
        fitting = values if len(values) == len(planes) else np.mean(values)
        return np.array(fitting, np.float32).reshape(-1, 1, 1)

    with np.errstate(all="ignore"):
        scaled = planes * per_plane(settings.std) + per_plane(settings.mean)
        levels = np.nan_to_num(scaled / per_plane(settings.scale), copy=False)
    planes = levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)
    order = (2, 1, 0) if settings.channels == "bgr" else (0, 1, 2)
    return np.dstack([planes[channel % len(planes)] for channel in order])


def _usual_preprocessing(context: Context) -> Preprocessing:
    """Return PyTorch's ImageNet normalisation, unless the input has TensorFlow's NHWC layout."""
    return Preprocessing() if context.preprocessing.channels_last else IMAGENET


SEMANTIC = Decoder(
    needs="a map of each class's scores, or of class indices",
    parts=(Regions,),
    count_classes=_count_classes,
    decode=_decode_semantic,
    preprocessing=_usual_preprocessing,
    settings=("probabilities",),
)
DEPTH = Decoder(
    needs="a map of one channel",
    parts=(Depth,),
    count_classes=lambda context: require(map_layout(context).channels == 1),
    decode=_decode_depth,
    preprocessing=_usual_preprocessing,
    settings=(),
)
OUTPUT_IMAGE = Decoder(
    needs="a map of one channel or three",
    parts=(OutputImage,),
    count_classes=lambda context: require(map_layout(context).channels in (1, 3)),
    decode=_decode_image,
    settings=(),
)
FILTER = Decoder(
    needs="", parts=(OutputImage,), count_classes=lambda context: None, decode=_decode_filter
)
"""The decoder for a definition that consists of custom kernels alone."""
