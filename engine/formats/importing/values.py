"""The values that importers compute with: constants, and tensors that remember their operator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph import ops
from engine.graph.ops import Array, Op, Shape
from engine.graph.ops.base import require
from engine.graph.types import FLOAT, TensorType

MAX_FOLDED = 2**27
"""By how many elements, in all, the constants that are computed at load may outgrow the file's."""
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Symbol:
    """A tensor on the device: the result of `op`, or without one an input."""

    shape: Shape
    op: Op | None = None
    inputs: tuple["Value", ...] = ()
    beside: "tuple[Symbol, int] | None" = None
    """For a layer's later output: its first one, and this one's place among them."""
    type: TensorType = FLOAT
    """If that is quantised, it holds real values, though its file may mean their codes."""
    stands_for: "tuple[Symbol, Value] | None" = None
    """For codes that are held as numbers: the real values that they came from, and their scale."""

    @property
    def ndim(self) -> int:
        return len(self.shape)


Value = Symbol | Array
"""An array is a constant."""


def floats(array: Array) -> Array:
    """As contiguous float32, with no copy where it already is."""
    return np.asarray(array, np.float32, order="C")


def require_room(size: int, room: int) -> None:
    problem = f"it makes {size:,} constants, and a model may make {MAX_FOLDED:,} in all"
    require(size <= room, problem)


def apply(op: Op, *inputs: Value) -> Value:
    shape = op.shape(*(x.shape for x in inputs))
    constants = [floats(x) for x in inputs if not isinstance(x, Symbol)]
    if len(constants) == len(inputs):
        require_room(math.prod(shape), MAX_FOLDED + sum(x.size for x in constants))
        return np.asarray(op.reference(*constants))
    kind = op.types(*(x.type if isinstance(x, Symbol) else FLOAT for x in inputs))[0]
    return Symbol(shape, op, inputs, type=kind if kind.quantised else FLOAT)


def apply_all(op: Op, *inputs: Symbol) -> list[Value]:
    """Every output of an operator that has several."""
    shape, *more = op.shapes(*(x.shape for x in inputs))
    first = Symbol(shape, op, inputs)
    return [first, *(Symbol(each, beside=(first, n)) for n, each in enumerate(more, 1))]


def unary(function: str, x: Value, alpha: float = 0.0, beta: float = 0.0) -> Value:
    return apply(ops.Unary(function, alpha, beta), x)


def binary(function: str, a: Value, b: Value | float) -> Value:
    return apply(ops.Binary(function), a, np.array(b) if isinstance(b, int | float) else b)


def scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else binary("mul", x, factor)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == tuple(shape) else apply(ops.Reshape(tuple(shape)), x)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == list(range(x.ndim)) else apply(ops.Transpose(tuple(order)), x)
