"""The values that importers compute with: constants, and symbolic tensors.

Applying an operator to constants computes the result at once. Applying it to a `Symbol` records
the operator, which later becomes a layer of the graph.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.ops import Array, Op, Shape
from engine.graph.ops.base import require
from engine.graph.ops.movement import Movement
from engine.graph.types import FLOAT, INT32, TensorType

MAX_FOLDED = 2**27
"""How many more elements than the file holds the constants that are computed at load may have."""
LARGEST = float(np.finfo(np.float32).max)
_LONGEST_LIST = 4096
"""The limit on the numbers in an input that gives a shape, axes or the like."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """A tensor that is computed at run time: the result of `op`, or without one, an input."""

    shape: Shape
    op: Op | None = None
    inputs: tuple["Value", ...] = ()
    output_of: "tuple[Symbol, int] | None" = None
    """For a later output of a layer: the layer's first output, and this output's index."""
    type: TensorType = FLOAT
    """A symbol with a quantised type holds real values, even if its file means the integers."""
    quantised_from: "tuple[Symbol, Value] | None" = None
    """For a symbol that holds quantised integers: their real values, and their scale."""

    @property
    def ndim(self) -> int:
        return len(self.shape)


Value = Symbol | Array
"""A tensor. An array is a constant."""


@dataclass(frozen=True)
class QuantisedWeights:
    """The real values of weights that were stored as integers, with their scales."""

    values: Array
    scales: Array


def floats(array: Array) -> Array:
    """Return an array as contiguous float32. It is not copied if it already is."""
    return np.asarray(array, np.float32, order="C")


def unpack_nibbles(packed: Array, count: int) -> Array:
    """Unpack 4-bit integers, low half first. They are signed if the bytes' type is."""
    return np.stack([packed << 4 >> 4, packed >> 4], 1).ravel()[:count]


def constant(x: Value, role: str) -> Array:
    """Return a value that has to be a constant. `role` names it in the refusal."""
    if isinstance(x, Symbol):
        raise ModelError(f"its {role} must be constant, not computed from the input")
    return x


def integer_list(x: Value, role: str) -> list[int]:
    """Return the numbers in a constant that gives a shape, axes or the like."""
    array = constant(x, role)
    require(array.size <= _LONGEST_LIST, f"its {role} hold too many numbers")
    return array.astype(np.int64).ravel().tolist()


def positive_axis(axis: int, rank: int) -> int:
    """Return an axis counted from the first. A negative one counts from the last."""
    require(-rank <= axis < rank, f"axis {axis} does not fit a tensor of {rank} axes")
    return axis % rank


def require_room(size: int, room: int = MAX_FOLDED) -> None:
    """Refuse a layer that would compute a constant of more than `room` elements."""
    problem = f"it makes {size:,} constants, and a model may make {MAX_FOLDED:,} in all"
    require(size <= room, problem)


def apply(op: Op, *inputs: Value) -> Value:
    """Apply an operator that has one output."""
    return apply_all(op, *inputs)[0]


def apply_all(op: Op, *inputs: Value) -> list[Value]:
    """Apply an operator, and return all of its outputs."""
    shape, *later_shapes = op.shapes(*(x.shape for x in inputs))
    constants = [x for x in inputs if not isinstance(x, Symbol)]
    if len(constants) == len(inputs):
        require_room(math.prod(shape), MAX_FOLDED + sum(x.size for x in constants))
        return [np.asarray(y) for y in op.references(*_for_folding(op, constants))]
    kind = op.types(*(x.type if isinstance(x, Symbol) else FLOAT for x in inputs))[0]
    first = Symbol(shape, op, inputs, type=kind if kind.quantised else FLOAT)
    later = [Symbol(each, output_of=(first, n)) for n, each in enumerate(later_shapes, 1)]
    return [first, *later]


def _for_folding(op: Op, constants: list[Array]) -> list[Array]:
    """Convert constants to the type to compute in. Integers stay exact, since many are shapes."""
    are_integers = all(x.dtype.kind in "iub" for x in constants)
    if are_integers and isinstance(op, Movement):
        return constants
    if are_integers and _keeps_integers(op, len(constants)):
        return [x.astype(np.int64, copy=False) for x in constants]
    return [np.asarray(x, np.float32) for x in constants]


def _keeps_integers(op: Op, inputs: int) -> bool:
    exact = ("greater", "equal", "reducesum", "reduceprod", "reducemax", "reducemin")
    return op.kind in exact or op.types(*[INT32] * inputs)[0] == INT32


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
