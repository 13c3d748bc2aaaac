"""The heads for text: `text-boxes` finds its lines in an image, and `text` reads one line.

`text-boxes` reads the probability map of a DB (differentiable binarisation) network. `text` reads
the output of a network that was trained with CTC (connectionist temporal classification), which
scores each character, and a blank, at each step along the line.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array
from engine.input_settings import Preprocessing
from engine.vision.heads.base import (
    IMAGENET,
    Candidates,
    Context,
    Decoder,
    Family,
    are_scores,
    require,
    sigmoid,
    softmax,
)
from engine.vision.heads.dense import map_layout, planes_of_map
from engine.vision.parts import OrientedBoxes, Part, Text

_PADDLE_NAME = re.compile(r"\.tmp_\d|^p2o\.|^fetch_name_|^save_infer_model")
"""Matches the names that PaddlePaddle and its exporter give to tensors and layers."""
_SIGNED = Preprocessing(mean=(0.5,), std=(0.5,), fill="mean")
_PADDLE_PIXELS = replace(_SIGNED, channels="bgr", filter="bilinear-antialias")
_PADDLE_DETECTOR = Family(
    "PP-OCR",
    replace(_PADDLE_PIXELS, resize="letterbox-corner"),
    threshold=0.5,
    labels=("text",),
    input_size=(736, 736),
)

# These are PP-OCR's settings for DB's postprocessing.
_PIXEL_THRESHOLD = 0.3
_UNCLIP_RATIO = 1.6
"""DB is trained on shrunken regions, so a box grows by this many times its area / perimeter."""
_MIN_BOX_SIDE = 3
_MAX_BOXES = 1000


def _comes_from_paddle(context: Context) -> bool:
    names = [*context.graph.results, *(node.name for node in context.graph.nodes)]
    return any(map(_PADDLE_NAME.search, names))


def _count_box_classes(context: Context) -> int:
    require(map_layout(context).channels == 1)
    return 1


def _decode_boxes(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    import cv2

    plane = planes_of_map(context, outputs)[0]
    if not are_scores(plane):
        plane = sigmoid(plane)
    mask = (plane > _PIXEL_THRESHOLD).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    scores = []
    quadrilaterals = []
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:_MAX_BOXES]:
        centre, (width, height), angle = rectangle = cv2.minAreaRect(contour)
        if min(width, height) < _MIN_BOX_SIDE:
            continue
        margin = _UNCLIP_RATIO * width * height / (2 * (width + height))
        grown = cv2.boxPoints((centre, (width + 2 * margin, height + 2 * margin), angle))
        scores.append(_mean_within(plane, cv2.boxPoints(rectangle)))
        quadrilaterals.append(_in_reading_order(grown))

    corners = np.reshape(quadrilaterals, (-1, 4, 2)) * np.divide(context.size, plane.shape[::-1])
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    found = Candidates(np.zeros(len(scores)), np.array(scores, np.float32), boxes)
    return [OrientedBoxes(**vars(found.ranked(context, "none")), corners=corners[found.order])]


def _mean_within(plane: Array, corners: Array) -> float:
    """Return the mean of a map within a convex polygon."""
    import cv2

    last = np.subtract(plane.shape[::-1], 1)
    left, top = np.floor(corners.min(axis=0)).clip(0, last).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, last).astype(int)
    patch = plane[top : bottom + 1, left : right + 1]
    mask = np.zeros(patch.shape, np.uint8)
    cv2.fillConvexPoly(mask, (corners - (left, top)).astype(np.int32), (1,))
    return float(patch[mask > 0].mean())


def _in_reading_order(corners: Array) -> Array:
    """Return a rectangle's corners clockwise from the top left."""
    by_x = corners[np.argsort(corners[:, 0], kind="stable")]
    top_left, bottom_left = sorted(by_x[:2], key=lambda corner: corner[1])
    top_right, bottom_right = sorted(by_x[2:], key=lambda corner: corner[1])
    return np.array([top_left, top_right, bottom_right, bottom_left])


def steps_and_classes(context: Context) -> tuple[int, int, bool]:
    """Return a recogniser's numbers of steps and of classes, and whether the classes come first."""
    shape = context.shapes[0]
    lengths = [length or 0 for length in shape if length != 1]
    require(len(shape) > 2 and len(lengths) == 2 and all(lengths) and not context.is_integer[0])
    first, second = lengths
    label_count = len(context.head.labels)
    if label_count and not fits_alphabet(second, label_count) and fits_alphabet(first, label_count):
        return second, first, True
    return first, second, False


def fits_alphabet(class_count: int, character_count: int) -> bool:
    """Return whether an alphabet suits a recogniser. It may leave out the blank and the space."""
    return class_count - character_count in (0, 1, 2)


def _count_characters(context: Context) -> int:
    """Return the size of the alphabet if it fits, or else the number of classes but the blank."""
    _, class_count, _ = steps_and_classes(context)
    count = len(context.head.labels)
    return count if count and fits_alphabet(class_count, count) else class_count - 1


def _decode_text(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    step_count, class_count, classes_first = steps_and_classes(context)
    has_alphabet = len(context.head.labels) == _count_characters(context)
    require(has_alphabet, "It needs its alphabet. Give the dictionary file as its labels.")
    output = outputs[0]
    if output.size > step_count * class_count:  # The batch is its second axis.
        output = output[:, 0]
    rows = output.reshape(class_count, -1).T if classes_first else output.reshape(step_count, -1)
    if not are_scores(rows):
        rows = softmax(rows)

    # Most steps lie between characters, so the blank is far likelier than the other end's class.
    background = context.head.table.background
    is_blank_last = background == "last" if background else rows[:, -1].sum() > rows[:, 0].sum()
    blank = class_count - 1 if is_blank_last else 0
    alphabet = list(context.head.labels)
    if len(alphabet) == class_count - 2:
        alphabet.append(" ")
    if len(alphabet) < class_count:
        alphabet.insert(blank, "")

    best = rows.argmax(axis=1)
    is_new = np.diff(best, prepend=-1) != 0
    steps = np.flatnonzero(is_new & (best != blank))
    score = float(rows[steps, best[steps]].mean()) if len(steps) else 0.0
    return [Text("".join(alphabet[index] for index in best[steps]), score)]


def _recogniser_family(context: Context) -> Family | None:
    if not _comes_from_paddle(context):
        return None
    # The reader has already chosen a line's size for a file that leaves it open.
    return Family("PP-OCR", replace(_PADDLE_PIXELS, resize="fit-height"), input_size=context.size)


TEXT_BOXES = Decoder(
    needs="a map of one channel, with each pixel's probability of being text",
    parts=(OrientedBoxes,),
    count_classes=_count_box_classes,
    decode=_decode_boxes,
    preprocessing=IMAGENET,
    settings=(),
    family=lambda context: _PADDLE_DETECTOR if _comes_from_paddle(context) else None,
)
TEXT = Decoder(
    needs="an output of 1 x steps x characters, or of steps x 1 x characters",
    parts=(Text,),
    count_classes=_count_characters,
    decode=_decode_text,
    preprocessing=_SIGNED,
    settings=("background",),
    family=_recogniser_family,
)
