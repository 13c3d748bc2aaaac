"""Look for evidence that an output vector holds class scores.

Embeddings, landmarks and regressed values have the same shape, so the shape proves nothing.
"""

import math
import re

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.vision.heads.base import Context
from engine.vision.heads.classify import CLASS_NAME, score_outputs

_OTHER_NAME = re.compile(
    r"(?i)embed|feat|descriptor|reid|pooler|hidden|landmark|lmk|kpt|keypoint|joint|coord|box|"
    r"angle|yaw|pitch|pose|gaze|regress|(?<![a-z])(age|emb)(?![a-z])"
)
"""Matches the names of outputs that hold something other than class scores."""
_FINISHING_OPS = (
    Movement | ops.Quantize | ops.Softmax | ops.BatchNorm | ops.Pool | ops.Reduce | ops.TopK
)
"""The operators that may come between a classifier's last linear layer and its output."""
_FINISHING_FUNCTIONS = ("identity", "sigmoid", "relu", "add", "mul", "div")
_IMAGENET_COUNTS = (1000, 1001, 11221, 11821, 21841, 21843)
"""ImageNet-1k with and without a background, and the published cuts of ImageNet-21k."""
_MIN_EMBEDDING_WIDTH = 64
_EMBEDDING_MULTIPLE = 32
"""An embedding's width is nearly always a multiple of this, and few numbers of classes are."""
_MAX_SOFTMAX_SUM = 0.3
"""Under a softmax loss, the norm of the filters' sum is below this fraction of the matrix's."""
_MIN_COORDINATE_FILTERS = 8
_MIN_COORDINATE_FEATURES = 16
"""In a smaller matrix, filters may resemble each other by chance."""
_MIN_SIMILARITY_GAIN = 0.25
"""The cosine similarity of filters for one axis exceeds that of adjacent filters by this much."""


def evidence_for_classes(context: Context) -> str:
    """Return what shows that the model is a classifier, as a noun phrase, or "" if nothing does.

    The `classify` head must fit the outputs' shapes.
    """
    graph = context.graph
    scores_output, _ = score_outputs(context)
    name = context.output_name(scores_output)
    count = math.prod(size or 1 for size in context.shapes[scores_output][1:])
    if len(context.head.labels) == count or (count, len(context.head.labels)) == (1, 2):
        return "the number of its labels"

    passed, layer = trace_back(graph, name)
    kinds = {node.op.kind for node in passed}
    if layer and isinstance(layer.op, ops.Weighted) and not _makes_one_vector(graph, layer, passed):
        return ""
    if any(isinstance(node.op, ops.Softmax) for node in passed) or _ends_in_host_softmax(graph):
        return "its final softmax"
    if _OTHER_NAME.search(name):
        return ""
    has_other_float_outputs = context.is_integer.count(False) > 1
    if CLASS_NAME.search(name) and count > 1:
        return f"the name of its output, '{name:.40}'"
    if not (layer and isinstance(layer.op, ops.Weighted)) or "batchnorm" in kinds:
        return ""
    if count in _IMAGENET_COUNTS:
        return f"its last layer, which has ImageNet's {count:,} classes"

    rows = layer.op.weight.reshape(len(layer.op.weight), -1)
    if (
        has_other_float_outputs
        or predicts_coordinates(rows)
        or (count == 1 and "sigmoid" not in kinds)
    ):
        return ""
    if has_embedding_width(count) and not was_trained_with_softmax(rows):
        return ""
    if "relu" in kinds and count >= rows.shape[1]:
        return ""  # These are pooled features. SqueezeNet's classifier is narrower than its input.
    return "its only output, which a linear layer computes from the whole image"


def has_embedding_width(length: int) -> bool:
    return length >= _MIN_EMBEDDING_WIDTH and length % _EMBEDDING_MULTIPLE == 0


def trace_back(graph: Graph, tensor: str) -> tuple[list[Node], Node | None]:
    """Walk back from a tensor over activations, pools and reshapes, to the layer before them.

    Return the layers that were passed, last first, and that layer.
    """
    producers = {name: node for node in graph.nodes for name in node.outputs}
    if tensor not in producers and len(graph.outputs) == 1:
        tensor = graph.outputs[0]  # The host computes the result from this tensor.
    passed: list[Node] = []
    while node := producers.get(tensor):
        computed = [name for name in node.inputs if name not in graph.constants]
        finishes = isinstance(node.op, _FINISHING_OPS) or node.op.kind in _FINISHING_FUNCTIONS
        # A distilled model averages two classifiers, so a sum may have two computed inputs.
        if not finishes or not computed or (len(computed) > 1 and node.op.kind != "add"):
            break
        passed.append(node)
        tensor = computed[0]
    return passed, node


def _makes_one_vector(graph: Graph, layer: Node, passed: list[Node]) -> bool:
    """Return whether each of a layer's filters gives one value for the image, and not a map."""
    assert isinstance(layer.op, ops.Weighted)
    pooled = any(isinstance(node.op, ops.Pool | ops.Reduce | ops.Slice) for node in passed)
    return pooled or math.prod(graph.shapes[layer.output][1:]) == len(layer.op.weight)


def _ends_in_host_softmax(graph: Graph) -> bool:
    return bool(graph.tail and any(node.operator == "Softmax" for node in graph.tail.block.nodes))


def was_trained_with_softmax(rows: Array) -> bool:
    """Return whether the filters sum to nearly zero, which a softmax loss with weight decay causes.

    The norm of the sum of unrelated filters is about the norm of the whole matrix.
    """
    return bool(np.linalg.norm(rows.sum(axis=0)) < _MAX_SOFTMAX_SUM * np.linalg.norm(rows))


def predicts_coordinates(rows: Array) -> bool:
    """Return whether every second or third filter is alike, as those for x, y and z are."""
    if len(rows) < _MIN_COORDINATE_FILTERS or rows.shape[1] < _MIN_COORDINATE_FEATURES:
        return False
    directions = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)

    def similarity(distance: int) -> float:
        return np.mean(np.sum(directions[:-distance] * directions[distance:], axis=1))

    return bool(max(similarity(2), similarity(3)) > max(similarity(1), 0) + _MIN_SIMILARITY_GAIN)
