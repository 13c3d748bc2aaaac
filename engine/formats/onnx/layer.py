"""What an importer works with: one ONNX node, and tensors that remember how they are computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.ops import Array, Op, Shape
from engine.graph.ops.base import require
from engine.graph.types import FLOAT, TensorType

Choice = TypeVar("Choice", bound=str)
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


@dataclass(frozen=True)
class Layer:
    """A node with its inputs resolved; an omitted one is None.

    Later opsets moved many attributes into inputs. `at` gives that input's position.
    """

    node: onnx.NodeProto
    opset: int
    inputs: Sequence[Value | None]
    steps: Array | None = None
    """The scales that its weights, the second input, were multiplied by if they were integers."""

    @property
    def x(self) -> Value:
        return self[0]

    def __getitem__(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise ModelError(f"its input {index + 1} is missing")
        return value

    def all(self) -> list[Value]:
        return [self[index] for index in range(len(self.inputs))]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def constant(self, index: int, role: str) -> Array:
        value = self[index]
        if isinstance(value, Symbol):
            raise ModelError(f"its {role} must be constant, not computed from the input")
        return value

    def weights(self, index: int) -> Array:
        return floats(self.constant(index, "weights"))

    def filter_steps(self, filters: int) -> Array | None:
        if self.steps is None or self.steps.size not in (1, filters):
            return None
        return floats(np.broadcast_to(self.steps.ravel(), filters).copy())

    def number(self, name: str, default: float) -> float:
        return float(self.attributes.get(name, default))

    def integer(self, name: str, default: int) -> int:
        return int(self.attributes.get(name, default))

    def choice(self, name: str, *choices: Choice) -> Choice:
        """A text attribute. The first choice is the default."""
        text = self.attributes.get(name, b"").decode() or choices[0]
        require(text in choices, f"{name} '{text}' is not supported")
        return choices[choices.index(text)]

    def integers(self, name: str, at: int | None = None) -> list[int]:
        return [int(value) for value in self._list(name, at)]

    def numbers(self, name: str, at: int | None = None) -> list[float]:
        return [float(value) for value in self._list(name, at)]

    def axis(self, default: int, rank: int | None = None) -> int:
        return self._axis(self.integer("axis", default), rank)

    def axes(self, at: int | None = None, rank: int | None = None) -> tuple[int, ...]:
        return tuple(self._axis(axis, rank) for axis in self.integers("axes", at))

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {a.name: onnx.helper.get_attribute_value(a) for a in self.node.attribute}

    def _list(self, name: str, at: int | None) -> Array:
        given = at is not None and self.optional(at) is not None
        return np.ravel(self.constant(at, name) if at and given else self.attributes.get(name, ()))

    def _axis(self, axis: int, rank: int | None) -> int:
        rank = self.x.ndim if rank is None else rank
        require(-rank <= axis < rank, f"axis {axis} does not fit a tensor of {rank} axes")
        return axis % rank


Importer = Callable[[Layer], Value | list[Value]]
"""Translates a node to its outputs. It refuses with a `ModelError` that holds half a sentence."""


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
