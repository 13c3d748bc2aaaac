"""Tell the tasks beyond classes and boxes from a model's outputs and last layers."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.ops import Array, show
from engine.model import HeadKind, Model
from engine.vision.heads import detr
from engine.vision.heads.base import Context
from engine.vision.heads.classify import is_squashed
from engine.vision.heads.dense import map_shape
from engine.vision.heads.evidence import LastLayers, last_layer
from engine.vision.heads.extended import turned_table
from engine.vision.heads.geometry import is_pyramid
from engine.vision.heads.pose import BODY, style_of

_SEGMENTATION_NAME = re.compile(r"(?i)logit|seg|mask|class")
_HEAT_MAP_NAME = re.compile(r"(?i)heat|keypoint|kpt|joint")
_LEAST_LAYERS = 3
"""With weights. A map from fewer is more likely an experiment than a task's answer."""
_MOST_CLASSES, _COARSEST = 200, 8


@dataclass(frozen=True)
class Guess:
    kind: HeadKind = "raw"
    reason: str = ""
    """What speaks for it, to follow "from". For `raw`: why none was taken, and what settles it."""
    keypoints: tuple[int, ...] = ()
    blocking: bool = True
    """For `raw`: whether the model must not predict until that is settled."""


def guess_detector(
    context: Context, kinds: list[HeadKind], last: LastLayers | None
) -> Guess | None:
    """One that gives more than boxes, or is a DETR."""
    if "segment" in kinds:
        return Guess("segment", "its table of boxes and its prototypes")
    if "detr" in kinds and (reason := _of_detr(context)):
        return Guess("detr", reason)
    if "pose" in kinds and style_of(context) in ("one", "several"):
        is_body = style_of(context) == "several" or context.shapes[0][2] == BODY
        return Guess("pose", "the output's shape, which is MoveNet's") if is_body else None
    if "obb" not in kinds and "pose" not in kinds:
        return None
    shape = context.shapes[0]
    if len(shape) != 3 or None in shape or "boxes-scores" in kinds:
        return None
    rows_of, columns_of = ((n or 0) * is_pyramid(n, context.size) for n in shape[1:])
    columns = columns_of > rows_of  # A network that has chosen its best gives rows.
    with suppress(ModelError):
        if last:
            rows = last.outputs[0][0].T if columns else last.outputs[0][0]
            if keypoints := _keypoints(rows):
                return Guess("pose", "its last numbers moving with their boxes", keypoints)
            if "obb" in kinds and _has_angle(context, last, rows):
                return Guess("obb", "its last number being an angle")
            return None
    if shape[1 if columns else 2] == 5 + 3 * BODY:
        ways = (
            "--head pose if it is a box and a person's keypoints; or --head yolov8 if it "
            "has 52 classes"
        )
        return Guess("raw", f"A candidate of {show(shape)} can be read in two ways. Pass {ways}.")
    return None


def _of_detr(context: Context) -> str:
    (place, others), names = detr.places(context), list(context.graph.results)
    if others and len(context.shapes[others[0]]) == 2:
        listed = context.told_size or (context.whole[others[0]] and len(names) < 4)
        return "its lists of classes, boxes and scores" * bool(listed)
    if is_pyramid(context.shapes[place][1], context.size) or not others:
        return ""
    graph = context.graph
    logits = "logit" in names[others[0]] or is_squashed(graph, names[place])
    return "its queries' logits and boxes" * (logits and not is_squashed(graph, names[others[0]]))


def _keypoints(rows: Array) -> tuple[int, ...]:
    """Their count and numbers. Each x and y follows its cell's place, which no score does."""
    if len(rows) < 16:
        return ()
    with np.errstate(all="ignore"):
        units = np.nan_to_num((rows - rows.mean(axis=0)) / rows.std(axis=0))
    across, down = (units[:, :2].T @ units / len(rows)) > 0.7
    if across[1]:  # The first two are no places on a grid.
        return ()
    for first in range(5, rows.shape[1] - 1):
        for numbers in 2, 3:
            count, rest = divmod(rows.shape[1] - first, numbers)
            if not rest and across[first::numbers].all() and down[first + 1 :: numbers].all():
                return count, numbers
    return ()


def _has_angle(context: Context, last: LastLayers, rows: Array) -> bool:
    table, scores = turned_table(context), rows[:, 4:-1]
    if table.kind == "boxes":
        return bool(
            (rows[:, 5] == rows[:, 5].round()).all()
            and 0 <= rows[:, 4].min() <= rows[:, 4].max() <= 1
        )
    if table.kind != "yolov8" or scores.min() < 0 or scores.max() > 1:
        return False
    constants = (last.graph.constants.get(x) for node in last.graph.nodes for x in node.inputs)
    times_pi = any(
        c is not None and c.size == 1 and abs(c.item() - math.pi) < 0.02 for c in constants
    )
    one, other = ((0, n) if table.columns else (0, slice(None), n) for n in (-2, -1))
    apart = table.depth > 6 and last.share_a_layer(one, other) is False
    return times_pi or apart or rows[:, -1].min() < -0.01 or rows[:, -1].max() > 1.01


def guess_map(model: Model, context: Context, kinds: list[HeadKind]) -> Guess:
    """Return the head for an output that covers the image, or `raw` if no evidence names one."""
    graph = model.graph
    weighted = sum(isinstance(node.op, ops.Weighted) for node in graph.nodes)
    if "semantic" not in kinds or weighted < _LEAST_LAYERS or not model.image_shape:
        return Guess()
    place, channels, _, width, _ = map_shape(context)
    name, growth = list(graph.results)[place], width / context.size[0]
    node = last_layer(graph, name)
    ending, linear = node.op.kind if node else "", bool(node and isinstance(node.op, ops.Weighted))
    if context.whole[place] or ending == "topk":
        return Guess("semantic", "its map of classes' numbers")
    if channels > _MOST_CLASSES or growth < 1 / _COARSEST or len({*context.shapes}) > 1:
        return Guess()
    if channels in (1, 3) and growth >= 2:
        return Guess("picture", "its output being larger than its input")
    if channels > 1 and len(context.head.labels) == channels:
        return Guess("semantic", "its map for each of its labels")
    if "pose" in kinds and channels > 1 and _HEAT_MAP_NAME.search(name):
        return Guess("pose", f"the name of its output, '{name:.40}'")
    if "softmax" in ending:
        return Guess("semantic", "its final softmax over a map")
    if channels not in (1, 3) and (linear or ending == "add"):
        # Heat maps stay smaller than the input, whereas segmentation is usually enlarged to it.
        if growth >= 1 or _SEGMENTATION_NAME.search(name):
            return Guess("semantic", "its last layer, which scores every pixel")
        if channels == BODY:
            return Guess("pose", "its last layer, which makes a heat map for 17 keypoints")
    colours = model.image_shape[2]
    if channels == 1 and ending == "sigmoid":
        return Guess("semantic", "its one map of probabilities")
    if channels == 1 < colours and ending == "relu":
        return Guess("depth", "its one map of values from 0 up")
    if channels == colours and growth == 1 and ending in ("tanh", "clip", "add", "sub"):
        return Guess("picture", "its output being shaped like its input")
    return Guess()
