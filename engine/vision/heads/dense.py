"""Heads with an answer for every pixel: its class, its depth or its colour."""

from collections.abc import Sequence

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array
from engine.model import Preprocessing
from engine.vision.heads.base import IMAGENET, MAX_SCORE, Context, Decoder, Misfit, require
from engine.vision.heads.evidence import last_layer
from engine.vision.heads.geometry import channels_are_last, is_map
from engine.vision.parts import Depth, OutputImage, Part, Regions

_MOST_CLASSES = 2**16 - 1


def map_shape(context: Context) -> tuple[int, int, int, int, bool]:
    """Of the first output that covers the input: place, channels, height, width, channels last."""
    for place, shape in enumerate(context.shapes):
        sizes, last = [n or 0 for n in shape[1:]], False
        if len(shape) == 4:
            last = channels_are_last(shape, context.size, context.preprocessing.channels_last)
        channels, *sides = sizes[2:] + sizes[:2] if last else [1] * (len(shape) == 3) + sizes or [0]
        if len(sides) == 2 and is_map(sides, context.size):
            return place, channels, sides[0], sides[1], last
    raise Misfit


def _planes(context: Context, outputs: Sequence[Array]) -> Array:
    place, channels, height, width, last = map_shape(context)
    y = outputs[place][0]
    return y.transpose(2, 0, 1) if last else y.reshape(channels, height, width)


def _at_least_input(plane: Array, context: Context) -> Array:
    """So that a letterbox's bars end on whole cells, and borders are smooth."""
    import cv2

    return cv2.resize(plane, context.size) if plane.shape[1] < context.size[0] else plane


def _classes(context: Context) -> int | None:
    place, channels, *_ = map_shape(context)
    require(channels <= _MOST_CLASSES)
    if channels > 1:
        return channels
    node = last_layer(context.graph, list(context.graph.results)[place])
    if node and isinstance(node.op, ops.TopK):
        return context.graph.shapes[node.inputs[0]][node.op.axis]
    return (
        None
        if context.whole[place] or len(context.head.labels) > 2
        else len(context.head.labels) or 2
    )


def _semantic(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    planes, head, count = _planes(context, outputs), context.head, _classes(context)
    labels, whole = head.labels, context.whole[map_shape(context)[0]]
    if len(planes) > 1:
        cells = _strongest(planes, context)
    elif whole or (count or 3) > 2:
        cells = planes[0]
        in_range = cells.min() >= 0 and cells.max() < _MOST_CLASSES
        require(in_range and (cells == cells.round()).all(), "Its values are no classes' numbers.")
    else:
        between = planes.min() >= 1 - MAX_SCORE and planes.max() <= MAX_SCORE
        ready = between if head.probabilities is None else head.probabilities
        cells = _at_least_input(planes[0], context) > 0.5 * ready
        labels = labels if len(labels) == 2 else ("background", *(labels or ["foreground"]))
    kind = np.uint8 if max(count or 0, int(cells.max())) < 255 else np.uint16
    return [Regions(cells.astype(kind), labels, box=(0, 0, *context.size), size=context.size)]


def _strongest(planes: Array, context: Context) -> Array:
    """Scores are enlarged before they compete, as frameworks do. Only likely winners are."""
    if planes.shape[2] >= context.size[0]:
        return planes.argmax(axis=0)
    best, cells = (
        np.full(context.size[::-1], -np.inf, np.float32),
        np.zeros(context.size[::-1], int),
    )
    second = np.partition(planes, -2, axis=0)[-2]
    for index in np.flatnonzero((planes >= second).any(axis=(1, 2))):
        scores = _at_least_input(planes[index], context)
        cells[scores > best] = index
        np.maximum(best, scores, out=best)
    return cells


def _depth(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    cells = _at_least_input(_planes(context, outputs)[0], context)
    return [Depth(cells, box=(0, 0, *context.size), size=context.size)]


def _image(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    planes, settings = _planes(context, outputs), context.preprocessing
    node = last_layer(context.graph, list(context.graph.results)[map_shape(context)[0]])
    ending = node.op.kind if node else ""
    if ending in ("sigmoid", "tanh"):
        middle = (0.5,) if ending == "tanh" else None
        settings = Preprocessing(
            channels=settings.channels, mean=middle or (0,), std=middle or (1,)
        )
    elif max(settings.scale) / min(settings.std) < 0.1 and planes.mean() > 8:  # Far beyond white.
        settings = Preprocessing(channels=settings.channels, scale=(1.0,))
    growth = max(round(planes.shape[2] / context.size[0]), 1)
    takes = context.graph.input_shape[3 if context.preprocessing.channels_last else 1]
    chroma = context.image if len(planes) == takes == 1 else None
    box = 0, 0, *context.size
    return [OutputImage(_pixels(planes, settings), growth, chroma, box=box, size=context.size)]


def _filtered(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    pixels = _pixels(outputs[0][0], context.preprocessing)
    return [OutputImage(pixels, box=(0, 0, *context.size), size=context.size)]


def _pixels(planes: Array, settings: Preprocessing) -> Array:
    """Preprocessing is undone, so a network that copies gives the picture back."""
    scale, mean, std = (
        np.array(v if len(v) == len(planes) else np.mean(v), np.float32, ndmin=3).T
        for v in (settings.scale, settings.mean, settings.std)
    )
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((planes * std + mean) / scale, copy=False)
    planes = levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)
    order = (2, 1, 0) if settings.channels == "bgr" else (0, 1, 2)
    return np.dstack([planes[channel % len(planes)] for channel in order])


def _usual(context: Context) -> Preprocessing:
    """PyTorch's, unless the layout is TensorFlow's."""
    return Preprocessing() if context.preprocessing.channels_last else IMAGENET


SEMANTIC = Decoder(
    "a map of each class's scores, or of classes' numbers",
    (Regions,),
    _classes,
    _semantic,
    _usual,
    ("probabilities",),
)
DEPTH = Decoder(
    "a map of one channel", (Depth,), lambda c: require(map_shape(c)[1] == 1), _depth, _usual, ()
)
OUTPUT_IMAGE = Decoder(
    "a map of one channel or three",
    (OutputImage,),
    lambda context: require(map_shape(context)[1] in (1, 3)),
    _image,
    settings=(),
)
FILTER = Decoder("", (OutputImage,), lambda context: None, _filtered)
"""Of custom kernels alone."""
