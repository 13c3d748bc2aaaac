"""The `classify` head, which reads one score or logit for each class."""

import math
import re
from collections.abc import Sequence

import numpy as np

from engine.graph import Graph, Node, ops
from engine.graph.ops import Array
from engine.graph.ops.movement import Movement
from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from engine.model import Model
from engine.output_settings import Head
from engine.vision.heads.base import Context, Decoder, require, require_scores, sigmoid, softmax
from engine.vision.parts import Classes, Part

CLASS_NAME = re.compile(r"(?i)logit|prob|softmax|class|categor|prediction")
"""Matches the names that classifiers usually give to their outputs."""
_SUM_TOLERANCE = 0.01
"""Values that sum to within this of 1 are taken for a softmax's, which fp16 may have rounded."""


def ends_in_probabilities(model: Model) -> bool:
    """Return whether the scores come from a softmax or a sigmoid, or are means of such."""
    context = Context.of(model)
    if all(context.is_integer):
        return False
    scores_output, _ = score_outputs(context)
    return holds_probabilities(model.graph, context.output_name(scores_output))


def holds_probabilities(graph: Graph, tensor: str) -> bool:
    """Return whether every path back from a tensor ends at a softmax or a sigmoid.

    A path may pass through layers that only move, pool, quantise or combine values.
    """
    producers = {node.output: node for node in graph.nodes}
    pending = [tensor]
    seen = set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        node = producers.get(name)
        match node:
            case Node(op=ops.Softmax(log=False) | ops.Unary(function="sigmoid" | "hardsigmoid")):
                pass
            case Node(op=ops.Binary(function="div"), inputs=(top, bottom)) if bottom in producers:
                # Some exporters write a softmax as exp(x) / sum(exp(x)).
                if top not in producers or producers[top].op.kind != "exp":
                    return False
            case Node(
                op=Movement()
                | ops.Pool()
                | ops.Reduce()
                | ops.Quantize()
                | ops.Unary(function="identity")
                | ops.Binary(function="add" | "max")
            ):
                pending += node.inputs
            case Node(op=ops.Binary(function="mul" | "div")):
                pending += [name for name in node.inputs if name not in graph.constants]
            case _:
                return False
    return True


def score_outputs(context: Context) -> tuple[int, int | None]:
    """Return the index of the output of scores, and of their classes if a TopK has picked some.

    Of several vectors, the scores are the first whose name says so, or else the first.
    """
    floats = [index for index, is_integer in enumerate(context.is_integer) if not is_integer]
    require(floats, "Its outputs are integers, not scores.")
    named = [
        index
        for index in floats
        if len(context.shapes[index]) == 2 and CLASS_NAME.search(context.output_name(index))
    ]
    scores_output = (named or floats)[0]
    for index, is_integer in enumerate(context.is_integer):
        if is_integer and context.shapes[index] == context.shapes[scores_output]:
            return scores_output, index
    return scores_output, None


def _count_classes(context: Context) -> int | None:
    scores_output, classes_output = score_outputs(context)
    shape = context.shapes[scores_output]
    lengths = [length or 0 for length in shape[1:] or shape]
    count = math.prod(lengths)
    require(count == max(lengths, default=0) > 0)  # Only one axis may be longer than 1.
    if classes_output is not None:
        return None
    is_binary = count == 1 and len(context.head.labels) == 2
    return 2 if is_binary else count


def are_probabilities(head: Head, scores: Array) -> bool:
    """Return whether the scores are probabilities, by the head's setting or else by their sum."""
    if head.probabilities is not None:
        return head.probabilities
    return bool(scores.size > 1 and scores.min() >= 0 and abs(scores.sum() - 1) < _SUM_TOLERANCE)


def _decode(context: Context, outputs: Sequence[Array], floor: float) -> list[Part]:
    head = context.head
    scores_output, classes_output = score_outputs(context)
    scores = outputs[scores_output].ravel()
    is_top_k = classes_output is not None
    indices = np.arange(scores.size) if classes_output is None else outputs[classes_output].ravel()
    if are_probabilities(head, scores) or (head.probabilities is None and is_top_k):
        require_scores(scores, "If they are logits, pass --no-probabilities.")
    else:
        scores = softmax(scores) if scores.size > 1 else sigmoid(scores)
    if scores.size == 1 and len(head.labels) == 2 and not is_top_k:
        # A binary classifier gives only the score of its second class.
        indices = np.arange(2)
        scores = np.concatenate([1 - scores, scores])
    return [Classes.ranked(head.labels, indices, scores)]


CLASSIFY = Decoder(
    needs="an output with one score for each class, such as 1x1000",
    parts=(Classes,),
    count_classes=_count_classes,
    decode=_decode,
    preprocessing=Preprocessing(
        "crop", "bicubic", mean=IMAGENET_MEAN, std=IMAGENET_STD, crop=0.875
    ),
    settings=("probabilities",),
)
