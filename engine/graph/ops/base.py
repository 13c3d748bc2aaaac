"""The base classes of operators. An operator is a shape rule, a cost and a NumPy reference."""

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
"""An image's width and height, in the order in which people give them."""
Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Op(ABC):
    """An operator. It has ONNX's meaning, its images are NCHW, and its axes are never negative.

    `shape` and `reference` describe its first output. Most operators have no other.
    """

    @property
    def kind(self) -> str:
        """The name that summaries and profiles show for it."""
        return type(self).__name__.lower()

    @property
    def settings(self) -> dict[str, Any]:
        """Its fields by name, without the optional ones that are not set."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {f.name: value for f, value in values if not (f.kw_only and value is f.default)}

    @property
    def parameters(self) -> int:
        """The number of learnt values that it holds."""
        return 0

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        """The indices of inputs that must stay float32 in fp16, such as coordinates."""
        return ()

    def has_kernel(self, *inputs: Shape) -> bool:
        """Return whether a device can run it. If not, the host runs its reference."""
        return True

    def channel_axis(self, rank: int) -> int | None:
        """Return the axis that its kernels need innermost, or None if they take any strides."""
        return None

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """Return the shape of the output. Raises `ModelError` if the inputs do not fit."""

    def flops(self, *inputs: Shape) -> int:
        """Count the operations of the textbook algorithm. A multiply-add counts as two."""
        return math.prod(self.shape(*inputs))

    @abstractmethod
    def reference(self, *inputs: Array) -> Array:
        """Compute the output with NumPy, in the precision of the inputs."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        """Return the shapes of all outputs."""
        return (self.shape(*inputs),)

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        """Return the types of all outputs."""
        return (FLOAT,)

    def references(self, *inputs: Array) -> tuple[Array, ...]:
        """Compute all outputs with NumPy."""
        return (self.reference(*inputs),)


@dataclass(frozen=True, eq=False)
class ChannelsLast(Op):
    """An operator whose kernels get the first input and the output with their channels last.

    The channels are padded to whole vectors. The kernels end in the macro FINISH, which applies the
    elementwise layers that are fused after the operator.
    """

    def channel_axis(self, rank: int) -> int:
        return 1


def show(shape: tuple[int | None, ...]) -> str:
    """Format a shape as 1x3x224x224, with ? for a size known only after a run."""
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def require(condition: object, problem: str) -> None:
    """Refuse a layer unless `condition` holds. The caller puts its name before `problem`."""
    if not condition:
        raise ModelError(problem)


def require_image(shape: Shape) -> None:
    require(len(shape) == 4, f"it needs channels, height and width, but its input is {show(shape)}")


def require_axes(axes: tuple[int, ...], shape: Shape) -> None:
    fits = all(0 <= axis < len(shape) for axis in axes) and len(set(axes)) == len(axes)
    require(fits, f"axes {list(axes)} do not fit its input of {show(shape)}")
