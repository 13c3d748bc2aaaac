"""The `landmarks` head, which reads the points of one face, hand or body from a vector.

The vector lists x, y and any further values of each point in turn. The network expects a close
crop, and may give the probability that the crop shows its object in an output of one value.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import Context, Decoder, Family, require, sigmoid
from engine.vision.heads.classify import holds_probabilities
from engine.vision.parts import Landmarks, Part

_MIN_POINTS = 2
_MAX_FRACTION = 4
"""If no coordinate lies beyond this, they are not in pixels."""
_MIN_MEAN_FRACTION = 0.25
"""Fractions of a close crop have a mean of about 0.5, and coordinates from -1 to 1 of about 0."""

_CROP = Preprocessing(filter="bilinear-antialias")
_PADDED_CROP = replace(_CROP, resize="letterbox", fill=0)
FACE_MESH = Family("MediaPipe's Face Mesh", _CROP, threshold=0.5, labels=("face",))
HANDS = Family("MediaPipe Hands", _PADDED_CROP, threshold=0.5, labels=("hand",))


class Arrangement(NamedTuple):
    """How a vector is divided into points."""

    points: int
    values: int
    """The number of values in a point: x and y, then z, and then visibility and presence logits."""
    used: int | None = None
    """If it is set, the later points only serve the network's own tracking."""
    family: Family | None = None


KNOWN = {
    468 * 3: Arrangement(468, 3, family=FACE_MESH),
    478 * 3: Arrangement(478, 3, family=FACE_MESH),
    39 * 5: Arrangement(39, 5, 33, Family("BlazePose", _PADDED_CROP, 0.5, labels=("person",))),
    21 * 3: Arrangement(21, 3, family=HANDS),
    71 * 3: Arrangement(71, 3),  # These are the eye's contours in MediaPipe Iris.
    **{2 * count: Arrangement(count, 2) for count in (106, 98, 68, 35, 21, 5)},
}
"""The arrangement of each well-known length of vector. An earlier one is preferred."""


def vector_lengths(context: Context) -> dict[int, int]:
    """Return the length of each float output that is a vector or a list of points, by its index."""
    lengths = {}
    for index, shape in enumerate(context.shapes):
        long_axes = [length or 0 for length in shape[1:] if length != 1]
        is_vector = len(long_axes) < 2 or (len(long_axes) == 2 and long_axes[1] in (2, 3))
        if is_vector and len(shape) > 1 and None not in shape and not context.is_integer[index]:
            lengths[index] = math.prod(long_axes)
    return lengths


def arrangement_of(context: Context) -> Arrangement:
    """Return how the landmarks are arranged, as the settings state or their number shows."""
    lengths = list(vector_lengths(context).values())
    if context.head.keypoints:
        count, *stated_values = context.head.keypoints
        fitting = [values for values in stated_values or (2, 3) if count * values in lengths]
        require(fitting, f"No output holds {count} points.")
        usual = KNOWN.get(count * fitting[0])
        return usual if usual and usual.points == count else Arrangement(count, fitting[0])
    for length, arrangement in KNOWN.items():
        if length in lengths:
            return arrangement
    longest = max(lengths, default=0)
    values = 3 if longest % 2 else 2
    for shape in context.shapes:
        if len(shape) == 3 and shape[2] == 3 and (shape[1] or 0) * 3 == longest:
            values = 3
    require(longest >= _MIN_POINTS * values and longest % values == 0)
    return Arrangement(longest // values, values)


def presence_output(context: Context) -> int | None:
    """Return the output that says whether the object is there, if the model's family has one.

    MediaPipe names its outputs in order, and the presence is the first of a single value.
    """
    singles = [index for index, length in vector_lengths(context).items() if length == 1]
    if not arrangement_of(context).family:
        return None
    return min(singles, key=context.output_name, default=None)


def _count_classes(context: Context) -> int:
    arrangement_of(context)  # This checks the outputs' shapes.
    return 1


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    count, values, used, _ = arrangement_of(context)
    lengths = vector_lengths(context)
    # A hand model also gives its points in metres, which are far smaller numbers than pixels.
    vectors = [outputs[index] for index, length in lengths.items() if length == count * values]
    vector = max(vectors, key=lambda each: np.abs(each).mean())
    points = vector.reshape(count, values)[:used].astype(np.float32)
    points[:, :3] = _in_pixels(context, points[:, :3])
    points[:, 3:] = sigmoid(points[:, 3:])

    score = None
    presence = presence_output(context)
    if presence is not None:
        is_probability = holds_probabilities(context.graph, context.output_name(presence))
        score = (outputs[presence] if is_probability else sigmoid(outputs[presence])).item()
    return [Landmarks(points, score, *context.head.labels[:1])]


def _in_pixels(context: Context, points: Array) -> Array:
    """Convert x, y and any z from pixels, fractions, or the range -1 to 1, to pixels."""
    stated = context.head.table.box_units
    if stated == "pixels" or (not stated and np.abs(points[:, :2]).max() > _MAX_FRACTION):
        return points
    axes = points.shape[1]
    if not stated and points[:, :2].mean() < _MIN_MEAN_FRACTION:
        points = (points + np.array([1, 1, 0][:axes])) / 2
    width, height = context.size
    return points * (width, height, width)[:axes]


def _family(context: Context) -> Family | None:
    """Return MediaPipe's family, if the model has its presence output as well as its points."""
    return None if presence_output(context) is None else arrangement_of(context).family


LANDMARKS = Decoder(
    needs="a vector of the x, y and any z of each point",
    parts=(Landmarks,),
    count_classes=_count_classes,
    decode=_decode,
    preprocessing=_CROP,
    settings=("box_units",),
    family=_family,
)
