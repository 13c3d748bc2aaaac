"""What every head is: a rule for the outputs that it can read, and a way to read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.graph import Graph
from engine.graph.ops import Array, Size
from engine.model import IMAGENET_MEAN, IMAGENET_STD, Head, Model, Preprocessing, Suppression
from engine.vision.parts import Boxes, Part
from engine.vision.preprocessing.roles import roles

Shape = tuple[int | None, ...]
PLAIN = Preprocessing()
IMAGENET = Preprocessing(mean=IMAGENET_MEAN, std=IMAGENET_STD)
LETTERBOX = Preprocessing("letterbox")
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
    graph: Graph
    told_size: Size | None = None
    """The picture's, if the model takes it as an input."""
    image: Array | None = None

    @classmethod
    def of(cls, model: Model, head: Head | None = None, image: Array | None = None) -> "Context":
        graph, size = model.graph, (model.image_shape or (1, 1))[:2]
        whole = ["int" in graph.declared.get(name, "") for name in graph.results]
        own = size if image is None else (image.shape[1], image.shape[0])
        told = own if {"size", "scale"} & {*roles(model).values()} else None
        shapes = [*graph.results.values()]
        return cls(head or model.head, size, shapes, whole, model.preprocessing, graph, told, image)


@dataclass(frozen=True)
class Decoder:
    """One kind of head."""

    needs: str
    """The outputs that it reads, in words."""
    parts: tuple[type[Part], ...]
    classes: Callable[[Context], int | None]
    """The number of classes, if the shapes tell it. Raises `Misfit` if they do not fit."""
    decode: Callable[[Context, Sequence[Array], float], list[Part]]
    """One picture's parts, in the input's pixels. What scores no more than the floor may go."""
    preprocessing: Preprocessing | Callable[[Context], Preprocessing] = PLAIN
    """What most such models were trained on."""
    settings: tuple[str, ...] = ("nms",)
    """Those that it settles by the evidence unless the user states them."""
    family: str = ""
    """The family of networks that this head identifies, if they all share its preprocessing."""


class Candidates(NamedTuple):
    """In any order. Boxes are left, top, right and bottom in the input's pixels."""

    indices: Array
    scores: Array
    boxes: Array

    @property
    def order(self) -> Array:
        return np.argsort(-self.scores, kind="stable")

    def ranked(self, context: Context, nms: Suppression = "iou") -> Boxes:
        """`nms` holds unless the head's settings name another."""
        head, order = context.head, self.order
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
