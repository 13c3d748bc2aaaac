"""What every head is: a rule for the outputs that it can read, and a way to read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array, Size
from engine.model import Head, Preprocessing

Shapes = Sequence[tuple[int | None, ...]]


class Candidates(NamedTuple):
    """In any order. Boxes are left, top, right and bottom in the input's pixels."""

    indices: Array
    scores: Array
    boxes: Array | None = None


class Misfit(Exception):
    """The outputs cannot be what a head reads. The message says what is wrong with them."""


@dataclass(frozen=True)
class Decoder:
    """One kind of head."""

    needs: str
    """The outputs that it reads, in words."""
    classes: Callable[[Head, Shapes, Size], int | None]
    """The number of classes, if the shapes tell it. Raises `Misfit` if they do not fit."""
    decode: Callable[[Head, Sequence[Array], Size, float], Candidates]
    """One picture's candidates; boxes only if they score above the last argument."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)


def require(condition: object, problem: str = "") -> None:
    if not condition:
        raise Misfit(problem)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Array:
    """Along the last axis."""
    exponents = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponents / exponents.sum(axis=-1, keepdims=True)


def corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def best_class(scores: Array, boxes: Array, floor: float) -> Candidates:
    """Keep each row's best class, if it scores above `floor`."""
    best = scores.max(axis=1)
    kept = best > floor
    return Candidates(scores[kept].argmax(axis=1), best[kept], boxes[kept])
