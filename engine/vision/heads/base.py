"""What every head is: a rule for the outputs that it can read, and a way to read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Head, Model, Preprocessing, Suppression
from engine.vision.parts import Boxes, Part

Shape = tuple[int | None, ...]
MAX_SCORE = 1.01
"""Above 1 by what half precision can add."""


class Misfit(Exception):
    """The outputs cannot be what a head reads. The message says what is wrong with them."""


@dataclass(frozen=True)
class Context:
    """What a head knows of its model."""

    head: Head
    size: Size
    """Of the input."""
    shapes: Sequence[Shape]
    whole: Sequence[bool]
    """Which outputs the file declares as integers."""
    preprocessing: Preprocessing

    @classmethod
    def of(cls, model: Model, head: Head | None = None) -> "Context":
        graph, size = model.graph, (model.picture_shape or (1, 1))[:2]
        whole = ["int" in graph.declared.get(name, "") for name in graph.results]
        return cls(head or model.head, size, [*graph.results.values()], whole, model.preprocessing)


@dataclass(frozen=True)
class Decoder:
    """One kind of head."""

    needs: str
    """The outputs that it reads, in words."""
    gives: tuple[type[Part], ...]
    classes: Callable[[Context], int | None]
    """The number of classes, if the shapes tell it. Raises `Misfit` if they do not fit."""
    decode: Callable[[Context, Sequence[Array], float], list[Part]]
    """One picture's parts, in the input's pixels. What scores no more than the floor may go."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    settings: tuple[str, ...] = ("nms",)
    """Those that it settles by the evidence unless the user states them."""


class Candidates(NamedTuple):
    """In any order. Boxes are left, top, right and bottom in the input's pixels."""

    indices: Array
    scores: Array
    boxes: Array

    def ranked(self, context: Context, nms: Suppression = "iou") -> Boxes:
        """`nms` holds unless the head's settings name another."""
        head, order = context.head, np.argsort(-self.scores, kind="stable")
        return Boxes(
            head.labels, self.indices[order].astype(np.int32), self.scores[order],
            self.boxes[order].clip(-1e9, 1e9), context.size, head.nms or nms, head.nms_beta,
        )  # fmt: skip


def require(condition: object, problem: str = "") -> None:
    if not condition:
        raise Misfit(problem)


def require_scores(scores: Array, advice: str = "") -> None:
    low, high = scores.min(initial=0), scores.max(initial=0)
    problem = f"Scores run from {low:g} to {high:g}. {advice}".rstrip()
    require(low >= 1 - MAX_SCORE and high <= MAX_SCORE, problem)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Array:
    """Along the last axis."""
    exponents = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponents / exponents.sum(axis=-1, keepdims=True)


def corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def every_class(scores: Array, boxes: Array, floor: float) -> Candidates:
    """Darknet's rule: a box is a candidate for each class that scores above `floor`."""
    rows, classes = np.nonzero(scores > floor)
    return Candidates(classes, scores[rows, classes], boxes[rows])
