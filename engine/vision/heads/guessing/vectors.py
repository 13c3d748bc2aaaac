"""Look for evidence that a vector holds landmarks, regressed values or an embedding."""

import math
import re

from engine.graph import Node, ops
from engine.output_settings import HeadKind
from engine.vision.heads.base import Context
from engine.vision.heads.guessing.classifiers import (
    has_embedding_width,
    predicts_coordinates,
    trace_back,
    was_trained_with_softmax,
)
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.points import landmarks
from engine.vision.heads.vectors import EMBEDDING_NAME, embedding_output

_LANDMARK_NAME = re.compile(r"(?i)landmark|lmk|kpt|keypoint|joint|coord|align|(?<![a-z])ld_")
_VALUE_NAME = re.compile(r"(?i)angle|yaw|pitch|gaze|steer|regress|(?<![a-z])(age|roll)(?![a-z])")
_MAX_VALUES_IN_OUTPUT = 8
_MIN_EMBEDDING_LENGTH = 16


def guess_landmarks(context: Context, kinds: list[HeadKind]) -> Guess | None:
    """Return the `landmarks` head if a vector's name, its companions or its weights show it."""
    if "landmarks" not in kinds:
        return None
    arrangement = landmarks.arrangement_of(context)
    length = arrangement.points * arrangement.values
    if arrangement.family and landmarks.presence_output(context) is not None:
        title = arrangement.family.title
        return Guess("landmarks", f"its {arrangement.points} points and its score, as in {title}")
    for index, each_length in landmarks.vector_lengths(context).items():
        if each_length != length:
            continue
        name = context.output_name(index)
        if _LANDMARK_NAME.search(name):
            return Guess("landmarks", f"the name of its output, '{name:.40}'")
        passed, layer = trace_back(context.graph, name)
        if _is_linear(layer, length) and not _has_softmax(passed):
            assert layer and isinstance(layer.op, ops.Weighted)
            if predicts_coordinates(layer.op.weight.reshape(length, -1)):
                return Guess("landmarks", "its last layer, whose filters alternate between x and y")
    return None


def guess_values(context: Context, kinds: list[HeadKind]) -> Guess | None:
    """Return the `values` head for a few numbers that are named like quantities, or lie apart."""
    lengths = [math.prod(length or 0 for length in shape[1:]) for shape in context.shapes]
    if "values" not in kinds or max(lengths) > _MAX_VALUES_IN_OUTPUT or any(context.is_integer):
        return None
    names = list(context.graph.results)
    for name in names:
        passed, _ = trace_back(context.graph, name)
        if _VALUE_NAME.search(name) and not _has_softmax(passed):
            return Guess("values", f"the name of its output, '{name:.40}'")
    if len(names) > 1 and max(lengths) == 1:
        return Guess("values", f"its {len(names)} outputs of one number each")
    return None


def guess_embedding(context: Context, kinds: list[HeadKind]) -> Guess | None:
    """Return the `embedding` head if a vector's name or its last layers show that it is one."""
    if "embedding" not in kinds:
        return None
    index = embedding_output(context)
    name = context.output_name(index)
    length = math.prod(length or 0 for length in context.shapes[index][1:])
    passed, layer = trace_back(context.graph, name)
    ending = {node.op.kind for node in passed}
    if length < _MIN_EMBEDDING_LENGTH or _has_softmax(passed) or "sigmoid" in ending:
        return None
    if EMBEDDING_NAME.search(name):
        return Guess("embedding", f"the name of its output, '{name:.40}'")
    if len(context.shapes) > 1 or not layer:
        return None
    if _divides_by_length(context, layer):
        return Guess("embedding", "its last layers, which scale its one vector to length 1")
    if not has_embedding_width(length):
        return None
    is_plain = ending.isdisjoint(("batchnorm", "relu", "globalavg", "reducemean"))
    if not (is_plain and _is_linear(layer, length)):
        return Guess("embedding", f"its one vector of {length:,} pooled or normalised features")
    assert isinstance(layer.op, ops.Weighted)
    if was_trained_with_softmax(layer.op.weight.reshape(length, -1)):
        return None
    reason = f"its one vector of {length:,} values, whose weights were not trained with a softmax"
    return Guess("embedding", reason)


def _is_linear(layer: Node | None, length: int) -> bool:
    """Return whether a layer has one filter for each value of a vector."""
    return bool(layer and isinstance(layer.op, ops.Weighted) and len(layer.op.weight) == length)


def _has_softmax(layers: list[Node]) -> bool:
    return any(isinstance(node.op, ops.Softmax) for node in layers)


def _divides_by_length(context: Context, layer: Node) -> bool:
    """Return whether a layer scales a vector by a square root, as an L2 normalisation does."""
    if layer.op.kind not in ("div", "mul"):
        return False
    producers = {node.output: node for node in context.graph.nodes}
    names = list(layer.inputs)
    for _ in range(4):  # A clip, a reciprocal and an expansion may follow the root.
        nodes = [producers[name] for name in names if name in producers]
        if any(node.op.kind in ("sqrt", "rsqrt", "pow") for node in nodes):
            return True
        names = [x for node in nodes if not isinstance(node.op, ops.Weighted) for x in node.inputs]
    return False
