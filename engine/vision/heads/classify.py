"""Classifiers: one score a class."""

import math
from collections.abc import Sequence

import numpy as np

from engine.graph import Graph, Node
from engine.graph.ops import Array, Binary, Size, Softmax, Unary
from engine.model import Head, Preprocessing
from engine.vision.heads.base import Candidates, Decoder, Shapes, require, sigmoid, softmax


def ends_in_probabilities(graph: Graph) -> bool:
    """Whether the first output comes from a softmax or a sigmoid, so that it needs neither."""
    makers = {node.output: node for node in graph.nodes}

    def maker(tensor: str) -> Node | None:
        node = makers.get(tensor)
        while node and node.op.kind in ("reshape", "transpose", "identity"):
            node = makers.get(node.inputs[0])
        return node

    match maker(graph.outputs[0]):
        case Node(op=Softmax(log=False) | Unary(function="sigmoid")):
            return True
        case Node(op=Binary(function="div"), inputs=(numerator, _)):  # A softmax that is spelt out.
            exponent = maker(numerator)
            return exponent is not None and exponent.op.kind == "exp"
    return False


def _classes(head: Head, shapes: Shapes, size: Size) -> int:
    sizes = [n or 0 for n in shapes[0][1:] or shapes[0]]
    count = math.prod(sizes)
    require(count == max(sizes, default=0) > 0)
    return 2 if count == 1 and len(head.labels) == 2 else count


def _decode(head: Head, outputs: Sequence[Array], size: Size, floor: float) -> Candidates:
    scores = outputs[0].ravel()
    if not head.probabilities:
        scores = softmax(scores) if scores.size > 1 else sigmoid(scores)
    if scores.size == 1 and len(head.labels) == 2:
        scores = np.concatenate([1 - scores, scores])
    return Candidates(np.arange(scores.size), scores)


CLASSIFY = Decoder(
    "a first output with one score a class, such as 1x1000",
    _classes,
    _decode,
    Preprocessing(
        "crop", "bicubic", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), crop=0.875
    ),
)
