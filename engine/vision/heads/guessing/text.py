"""Recognise networks that find or read text."""

from engine.graph import ops
from engine.model import Model
from engine.output_settings import HeadKind
from engine.vision.heads.base import Context
from engine.vision.heads.classify import holds_probabilities
from engine.vision.heads.dense import map_layout
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.text import fits_alphabet, steps_and_classes

_MIN_LINE_ASPECT = 2
_MAX_LINE_HEIGHT = 64
_PIXELS_PER_STEP = (2, 16)
"""A recogniser takes one step for every 4 or 8 pixels of the width, give or take its padding."""
_MIN_CLASSES = 11
"""The smallest alphabet has the digits and the blank."""


def guess_text(model: Model, context: Context, kinds: list[HeadKind]) -> Guess | None:
    """Return the `text` or the `text-boxes` head, or None if there is no evidence for either."""
    if len(context.shapes) != 1:
        return None
    if "text-boxes" in kinds and _ends_like_db(context):
        return Guess(
            "text-boxes", "its last layers, which enlarge a map as a DB text detector does"
        )
    evidence = _evidence_for_ctc(model, context) if "text" in kinds else ""
    return Guess("text", evidence) if evidence else None


def _ends_like_db(context: Context) -> bool:
    """Return whether two transposed convolutions in a row enlarge a quarter-size map to the input.

    Other segmentation networks join features, or convolve, between their enlargements.
    """
    graph = context.graph
    layers = [node for node in graph.nodes if isinstance(node.op, ops.Weighted | ops.Concat)]
    is_transposed = [isinstance(node.op, ops.ConvTranspose) for node in layers]
    if map_layout(context).width != context.size[0] or sum(is_transposed) != 2:
        return False
    # The server models of PP-OCRv4 refine the map with two more convolutions.
    ending = is_transposed[is_transposed.index(True) :]
    has_pyramid = any(isinstance(node.op, ops.Resize) for node in graph.nodes)
    return has_pyramid and ending in ([True, True], [True, True, False, False, False])


def _evidence_for_ctc(model: Model, context: Context) -> str:
    step_count, class_count, _ = steps_and_classes(context)
    width, height = context.size
    fewest, most = _PIXELS_PER_STEP
    if not fewest <= width / step_count <= most or class_count < _MIN_CLASSES:
        return ""
    if model.head.labels and fits_alphabet(class_count, len(model.head.labels)):
        return "its alphabet, which has a character for each class"
    if height > _MAX_LINE_HEIGHT or width < _MIN_LINE_ASPECT * height:
        return ""
    if holds_probabilities(context.graph, context.output_name(0)):
        return "its softmax at each step along a line-shaped input"
    if any(node.op.kind in ("lstm", "gru") for node in context.graph.nodes):
        return "its recurrent layers along a line-shaped input"
    return ""
