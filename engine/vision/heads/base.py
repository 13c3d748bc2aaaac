"""The types and helpers that all heads share.

A head turns a network's output tensors into a prediction. Each kind of head is a `Decoder`, which
checks whether the outputs' shapes suit it, and decodes their values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.anchors import AnchorScheme
from engine.graph import Graph
from engine.graph.ops import Array, Size
from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from engine.model import Model, Selection
from engine.output_settings import Head, Suppression
from engine.vision.heads.levels import Decoding
from engine.vision.parts import Boxes, Part
from engine.vision.preprocessing.roles import roles

Shape = tuple[int | None, ...]
"""An output's shape. None stands for a length that varies from run to run."""

PLAIN = Preprocessing()
IMAGENET = Preprocessing(mean=IMAGENET_MEAN, std=IMAGENET_STD)
LETTERBOX = Preprocessing("letterbox")

MAX_SCORE = 1.01
"""The largest value that passes as a score. Rounding in fp16 can lift a score slightly above 1."""
MIN_SCORE = 1 - MAX_SCORE
_MAX_COORDINATE = 1e9
"""Boxes are clipped to this, because a size that is decoded with `exp` can be infinite."""


class Misfit(Exception):
    """Raised when a head cannot read a model's outputs. The message, if any, says why."""


@dataclass(frozen=True)
class Context:
    """The facts about a model that a head needs in order to check and decode its outputs."""

    head: Head
    size: Size
    """The width and height of the network's input."""
    shapes: Sequence[Shape]
    """The shape of each output."""
    is_integer: Sequence[bool]
    """Whether the model's file declares each output as integers."""
    preprocessing: Preprocessing
    graph: Graph
    given_size: Size | None = None
    """The image's width and height, if the model is given them in an extra input."""
    image: Array | None = None
    """The original RGB image, while the outputs for one are being decoded."""
    extra_values: int = 0
    """How many values at the end of each candidate belong to a mask, a pose or an angle."""

    @classmethod
    def of(cls, model: Model, head: Head | None = None, image: Array | None = None) -> "Context":
        """Return a model's context. `head` takes the place of the model's own."""
        graph = model.graph
        size = (model.image_shape or (1, 1))[:2]
        given_size = None
        if {"size", "scale"} & set(roles(model).values()):
            given_size = size if image is None else (image.shape[1], image.shape[0])
        return cls(
            head=head or model.head,
            size=size,
            shapes=list(graph.results.values()),
            is_integer=["int" in graph.declared.get(name, "") for name in graph.results],
            preprocessing=model.preprocessing,
            graph=graph,
            given_size=given_size,
            image=image,
        )

    def output_name(self, index: int) -> str:
        return list(self.graph.results)[index]


@dataclass(frozen=True)
class Family:
    """The conventions that the networks of one design share, and that their files do not state."""

    title: str
    preprocessing: Preprocessing
    threshold: float = Selection.threshold
    iou: float = Selection.usual_iou
    labels: tuple[str, ...] = ()
    """The classes, if every network of the family has the same ones."""
    input_size: Size | None = None
    """The usual width and height, for a file that leaves them open."""
    schemes: tuple[AnchorScheme, ...] = ()
    """For the `anchors` head, the anchors and outputs that its networks may have."""
    matches: Callable[[Context], bool] = lambda context: True
    """Returns whether a network's layers are the family's, where its anchors prove too little."""
    has_assumed_anchors: bool = False
    """Whether networks of the family are often trained with other anchors than the usual ones."""


YOLO = Family("YOLO", LETTERBOX)


@dataclass(frozen=True)
class Decoder:
    """The implementation of one kind of head."""

    needs: str
    """A description of the outputs that the head reads, for error messages."""
    parts: tuple[type[Part], ...] | Callable[[Context], tuple[type[Part], ...]]
    """The types of the parts that `decode` returns."""
    count_classes: Callable[[Context], int | None]
    """Returns the number of classes, or None if the outputs' shapes do not show it.

    It raises `Misfit` if the head cannot read outputs of these shapes.
    """
    decode: Callable[[Context, Sequence[Array], float], list[Part]]
    """Returns the parts for one image's outputs, with coordinates in the network's input.

    The last argument is the score floor. Candidates that score no more than it may be dropped.
    """
    preprocessing: Preprocessing | Callable[[Context], Preprocessing] = PLAIN
    """The preprocessing that most models with this head were trained with."""
    settings: tuple[str, ...] = ("nms",)
    """The settings that the head infers from the outputs unless the user states them."""
    family: Family | Callable[[Context], Family | None] | None = None
    """The family that a model with this head belongs to. It overrides `preprocessing`."""
    decoding: Callable[[Context, Sequence[Array]], Decoding | None] | None = None
    """Returns the table for the shared decoder of detectors, given some image's outputs."""


class Candidates(NamedTuple):
    """A detector's boxes before non-maximum suppression (NMS), in any order."""

    indices: Array
    """The class of each candidate."""
    scores: Array
    boxes: Array
    """The left, top, right and bottom of each candidate, in the input's pixels."""

    @property
    def order(self) -> Array:
        """The positions of the candidates, from the highest score to the lowest."""
        return np.argsort(-self.scores, kind="stable")

    def subset(self, selected: Array) -> "Candidates":
        """Return the candidates that an array of positions, or a boolean mask, selects."""
        return Candidates(self.indices[selected], self.scores[selected], self.boxes[selected])

    def ranked(self, context: Context, nms: Suppression = "iou") -> Boxes:
        """Return the candidates as a part, best first. The head's own setting overrides `nms`."""
        head = context.head
        indices, scores, boxes = self.subset(self.order)
        return Boxes(
            labels=head.labels,
            indices=indices.astype(np.int32),
            scores=scores,
            boxes=boxes.clip(-_MAX_COORDINATE, _MAX_COORDINATE),
            size=context.size,
            nms=head.nms or nms,
            nms_beta=head.nms_beta,
        )


def require(condition: object, problem: str = "") -> None:
    """Raise `Misfit` with the message `problem` unless the condition holds."""
    if not condition:
        raise Misfit(problem)


def require_scores(scores: Array, advice: str = "") -> None:
    """Raise `Misfit` unless all values lie between 0 and 1. `advice` is added to its message."""
    low = scores.min(initial=0)
    high = scores.max(initial=0)
    problem = f"Scores run from {low:g} to {high:g}. {advice}".rstrip()
    require(low >= MIN_SCORE and high <= MAX_SCORE, problem)


def are_scores(values: Array) -> bool:
    """Return whether all values lie between 0 and 1, as scores do and logits rarely do."""
    return bool(values.min() >= MIN_SCORE and values.max() <= MAX_SCORE)


def are_integers(values: Array) -> bool:
    """Return whether no value has a fractional part."""
    return bool((values == values.round()).all())


def are_class_indices(values: Array) -> bool:
    """Return whether all values are integers from 0 up."""
    return are_integers(values) and bool(values.min(initial=0) >= 0)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Array:
    """Return the softmax along the last axis."""
    exponents = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponents / exponents.sum(axis=-1, keepdims=True)


def corners(centres: Array, sizes: Array) -> Array:
    """Convert boxes from centres and sizes to left, top, right and bottom."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
