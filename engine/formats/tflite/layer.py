"""What a TFLite operator's meaning works with: its inputs, options and tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.errors import ModelError
from engine.formats.foreign.operands import Operands
from engine.formats.foreign.translation import planes_of
from engine.formats.foreign.words import call, shaped, turned
from engine.formats.importing.consumption import Attributes, Inputs
from engine.formats.importing.values import Symbol, Value, apply, binary, transpose, unary
from engine.formats.tflite.tensors import Tensor
from engine.graph.ops import Array
from engine.graph.ops.base import require
from engine.graph.types import FLOAT

_BOUNDS = {1: (0.0, np.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
"""The bounds of the fused activations RELU, RELU_N1_TO_1 and RELU6. LiteRT applies no other."""
TO_PLANES = (0, 2, 3, 1)
"""Where each axis of a channels-last image is in its planes."""


@dataclass(frozen=True)
class Layer(Operands):
    options: Attributes
    inputs: Inputs[Value]
    steps: Array | None
    reads: Sequence[Tensor | None]
    writes: Sequence[Tensor]

    def tensor(self, index: int) -> Tensor:
        """Return the file's description of an input."""
        tensor = self.reads[index] if index < len(self.reads) else None
        if tensor is None:
            raise ModelError(f"its input {index + 1} is missing")
        return tensor

    @property
    def takes_whole(self) -> bool:
        return self.tensor(0).holds_integers

    def option(self, name: str, default: Any = 0) -> Any:
        """`default` must be the schema's, since options that have that value are left out."""
        return self.options.get(name, default)

    def finished(self, y: Value, tensor: Tensor) -> Value:
        """After its fused activation, and on its output's grid."""
        planes, grid, fused = planes_of(y), tensor.grid, self.option("fused_activation_function")
        require(fused in (0, *_BOUNDS), f"its fused activation {fused} is not supported")
        z = y if planes is None else planes
        if grid and fused in _BOUNDS:
            low, high = grid.unsaturated(np.array(_BOUNDS[fused])).clip(grid.low, grid.high)
            grid = replace(grid, low=int(low), high=int(high))
        elif fused:
            z = call("Clip", z, *_BOUNDS[fused]) if isinstance(z, Symbol) else _clipped(z, fused)
        if grid and not (isinstance(z, Symbol) and z.type == grid.type != FLOAT and not fused):
            require(grid.scale.size == 1, "its output has a scale for each channel")
            z = apply(grid, z)
        return y if z is planes else z if planes is None else last(z)


def _clipped(constant: Array, activation: int) -> Array:
    return np.asarray(constant.clip(*_BOUNDS[activation]), constant.dtype)


def stored_values(x: Value, tensor: Tensor) -> Value:
    """Return the integers that a quantised tensor is stored as."""
    if not tensor.is_quantised:
        return x
    require(tensor.scale.size == 1, "its input has a scale for each channel")
    return binary("add", unary("round", binary("div", x, tensor.scale.item())), tensor.zero.item())


def real_values(stored: Value, tensor: Tensor) -> Value:
    """Return what integers mean in a tensor that may be quantised."""
    if not tensor.is_quantised:
        return stored
    require(tensor.scale.size == 1, "its output has a scale for each channel")
    return binary("mul", binary("sub", stored, tensor.zero.item()), tensor.scale.item())


Meaning = Callable[[Layer], Value | list[Value]]


def first(x: Value) -> Value:
    """A channels-last tensor, or what broadcasts against one, with its channels first."""
    require(x.ndim <= 4, "it needs an image of four axes")
    return turned(shaped(x, (1,) * (4 - x.ndim) + x.shape), (0, 3, 1, 2))


def last(x: Value) -> Value:
    return transpose(x, TO_PLANES) if isinstance(x, Symbol) else x.transpose(TO_PLANES)


def in_planes(function: Callable[..., Any], *inputs: Value) -> Any:
    """`function` takes the place of each of the file's axes, and the inputs.

    It gets images as planes if one of them is such already, which keeps transposes out of the
    graph.
    """
    rank = max(x.ndim for x in inputs)
    if rank != 4 or all(planes_of(x) is None for x in inputs):
        return function(range(rank), *inputs)
    results = function(TO_PLANES, *(x if x.shape == () else first(x) for x in inputs))
    return [*map(last, results)] if isinstance(results, list) else last(results)


def elementwise(function: Callable[..., Value]) -> Meaning:
    return lambda n: in_planes(lambda _, *inputs: function(*inputs), *n.all())


def activation(function: str, alpha: float = 0.0, beta: float = 0.0) -> Meaning:
    return elementwise(lambda x: unary(function, x, alpha, beta))
