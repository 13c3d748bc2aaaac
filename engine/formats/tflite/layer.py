"""What a TFLite operator's meaning works with: its inputs, options and tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tflite

from engine.formats.foreign.operands import Operands
from engine.formats.foreign.translation import planes_of
from engine.formats.foreign.words import call, shaped, turned
from engine.formats.onnx.layer import Symbol, Value, apply, transpose, unary
from engine.formats.tflite.tensors import Tensor
from engine.graph.ops import Array
from engine.graph.ops.base import require
from engine.graph.types import FLOAT

_OPTIONS = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name[0] != "_"}
_BOUNDS = {1: (0.0, np.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
"""Of the fused activations RELU, RELU_N1_TO_1 and RELU6."""
_TANH = 4
TO_PLANES = (0, 2, 3, 1)
"""Where each axis of a channels-last image is in its planes."""


@dataclass(frozen=True)
class Layer(Operands):
    source: Any
    inputs: Sequence[Value | None]
    steps: Array | None
    reads: Sequence[Tensor | None]
    writes: Sequence[Tensor]

    @property
    def takes_whole(self) -> bool:
        first = self.reads[0]
        return bool(first and "float" not in first.dtype and not first.scale.size)

    def option(self, name: str, default: Any = 0) -> Any:
        table = self.source.BuiltinOptions()
        kind = getattr(tflite, _OPTIONS.get(self.source.BuiltinOptionsType(), ""), None)
        if not (table and hasattr(kind, name)):
            return default
        options = kind()  # type: ignore[misc]
        options.Init(table.Bytes, table.Pos)
        return getattr(options, name)()

    @property
    def custom_options(self) -> bytes:
        return (
            self.source.CustomOptionsAsNumpy().tobytes()
            if self.source.CustomOptionsLength()
            else b""
        )

    def finished(self, y: Value, tensor: Tensor) -> Value:
        """After its fused activation, and on its output's grid."""
        planes, grid, fused = planes_of(y), tensor.grid, self.option("FusedActivationFunction")
        require(fused in (0, _TANH, *_BOUNDS), f"its fused activation {fused} is not supported")
        z = y if planes is None else planes
        if grid and fused in _BOUNDS:
            low, high = grid.unclipped(np.array(_BOUNDS[fused])).clip(grid.low, grid.high)
            grid = replace(grid, low=int(low), high=int(high))
        elif fused:
            z = call("Tanh", z) if fused == _TANH else call("Clip", z, *_BOUNDS[fused])
        if grid and not (isinstance(z, Symbol) and z.type == grid.type != FLOAT and not fused):
            require(grid.scale.size == 1, "its output has a scale for each channel")
            z = apply(grid, z)
        return y if z is planes else z if planes is None else last(z)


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
