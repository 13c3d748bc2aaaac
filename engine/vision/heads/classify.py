"""Classifiers: one score a class."""

import math
import re
from collections.abc import Sequence

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.model import IMAGENET_MEAN, IMAGENET_STD, Head, Model, Preprocessing
from engine.vision.heads.base import Context, Decoder, require, require_scores, sigmoid, softmax
from engine.vision.parts import Classes, Part

CLASS_NAME = re.compile(r"(?i)logit|prob|softmax|class|categor|prediction")
"""What the names of classifiers' outputs contain."""


def ends_in_probabilities(model: Model) -> bool:
    """Return whether the scores come from a softmax or a sigmoid, or are means of such."""
    context = Context.of(model)
    if all(context.whole):
        return False
    return is_squashed(model.graph, list(model.graph.results)[score_outputs(context)[0]])


def is_squashed(graph: Graph, tensor: str) -> bool:
    makers, waiting, seen = {node.output: node for node in graph.nodes}, [tensor], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        match node := makers.get(name):
            case Node(op=ops.Softmax(log=False) | ops.Unary(function="sigmoid" | "hardsigmoid")):
                pass
            case Node(op=ops.Binary(function="div"), inputs=(top, bottom)) if bottom in makers:
                if top not in makers or makers[top].op.kind != "exp":  # A softmax, spelt out.
                    return False
            case Node(
                op=Movement()
                | ops.Pool()
                | ops.Reduce()
                | ops.Quantize()
                | ops.Unary(function="identity")
            ):
                waiting += node.inputs
            case Node(op=ops.Binary(function="add" | "max")):
                waiting += node.inputs
            case Node(op=ops.Binary(function="mul" | "div")):
                waiting += (name for name in node.inputs if name not in graph.constants)
            case _:
                return False
    return True


def score_outputs(context: Context) -> tuple[int, int | None]:
    """Return the index of the output of scores, and of their classes if a TopK has picked some.

    Of several vectors, the scores are the first whose name says so, or else the first.
    """
    floats = [n for n, whole in enumerate(context.whole) if not whole]
    require(floats, "Its outputs are integers, not scores.")
    names = list(context.graph.results)
    vectors = (n for n in floats if len(context.shapes[n]) == 2)
    scores = next((n for n in vectors if CLASS_NAME.search(names[n])), floats[0])
    shape = context.shapes[scores]
    alike = (n for n, whole in enumerate(context.whole) if whole and context.shapes[n] == shape)
    return scores, next(alike, None)


def _classes(context: Context) -> int | None:
    scores, indices = score_outputs(context)
    sizes = [n or 0 for n in context.shapes[scores][1:] or context.shapes[scores]]
    count = math.prod(sizes)
    require(count == max(sizes, default=0) > 0)
    if indices is not None:
        return None
    return 2 if count == 1 and len(context.head.labels) == 2 else count


def are_probabilities(head: Head, scores: Array) -> bool:
    if head.probabilities is None:
        return bool(scores.size > 1 and scores.min() >= 0 and abs(scores.sum() - 1) < 0.01)
    return head.probabilities


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    head, (place, picked) = context.head, score_outputs(context)
    scores = outputs[place].ravel()
    indices = np.arange(scores.size) if picked is None else outputs[picked].ravel()
    if are_probabilities(head, scores) or (head.probabilities is None and picked is not None):
        require_scores(scores, "If they are logits, pass --no-probabilities.")
    else:
        scores = softmax(scores) if scores.size > 1 else sigmoid(scores)
    if scores.size == 1 and len(head.labels) == 2 and picked is None:
        indices, scores = np.arange(2), np.concatenate([1 - scores, scores])
    return [Classes.ranked(head.labels, indices, scores)]


CLASSIFY = Decoder(
    "an output with one score a class, such as 1x1000",
    (Classes,),
    _classes,
    _decode,
    Preprocessing("crop", "bicubic", mean=IMAGENET_MEAN, std=IMAGENET_STD, crop=0.875),
    ("probabilities",),
)
