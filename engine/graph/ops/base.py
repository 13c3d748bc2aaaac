"""What every operator is: a shape rule, a cost and a plain NumPy reference."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

from numpy.typing import NDArray

from engine.errors import ModelError
from engine.graph.types import FLOAT, TensorType

Shape = tuple[int, ...]
Pair = tuple[int, int]
Size = tuple[int, int]
"""A picture's width and height, in the order in which people give them."""
Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Op(ABC):
    """An operator with ONNX's meaning. Images are NCHW; axes are never negative.

    `shape` and `reference` are those of its first output. Most operators have no other.
    """

    @property
    def kind(self) -> str:
        """The word that summaries and profiles show."""
        return type(self).__name__.lower()

    @property
    def settings(self) -> dict[str, Any]:
        """Its fields, less the optional ones that are not set."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {f.name: value for f, value in values if not (f.kw_only and value is f.default)}

    @property
    def parameters(self) -> int:
        """How many learned numbers it holds."""
        return 0

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        """Which inputs a half is too coarse for, such as coordinates. They stay float32."""
        return ()

    def channel_axis(self, rank: int) -> int | None:
        """None for an operator whose kernels take any strides; see `ChannelsLast`."""
        return None

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """The output's shape. Raises `ModelError` if the inputs do not fit."""

    def flops(self, *inputs: Shape) -> int:
        """The arithmetic of the textbook algorithm; a multiply-add counts as two."""
        return math.prod(self.shape(*inputs))

    @abstractmethod
    def reference(self, *inputs: Array) -> Array:
        """The right answer, computed in the inputs' own precision."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (self.shape(*inputs),)

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return (FLOAT,)

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        return (self.reference(*inputs),)


@dataclass(frozen=True, eq=False)
class ChannelsLast(Op):
    """Its kernels get the first input and the output with their channels last, in whole vectors.

    They end in FINISH, so the elementwise layers that follow are fused into them.
    """

    def channel_axis(self, rank: int) -> int:
        return 1


def show(shape: tuple[int | None, ...]) -> str:
    """A shape as people write it: 1x3x224x224, with ? for a size known only after a run."""
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def require(condition: object, problem: str) -> None:
    """Refuse an operator. The graph builder puts the layer's name before `problem`."""
    if not condition:
        raise ModelError(problem)


def require_image(shape: Shape) -> None:
    require(len(shape) == 4, f"it needs channels, height and width, but its input is {show(shape)}")


def require_axes(axes: tuple[int, ...], shape: Shape) -> None:
    fits = all(0 <= axis < len(shape) for axis in axes) and len(set(axes)) == len(axes)
    require(fits, f"axes {list(axes)} do not fit its input of {show(shape)}")
