"""What an importer works with: one ONNX node, and tensors that remember how they are computed."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import onnx

from engine.errors import ModelError
from engine.formats.importing.consumption import Attributes, Inputs
from engine.formats.importing.values import Symbol, Value, floats
from engine.graph.ops import Array
from engine.graph.ops.base import require

Choice = TypeVar("Choice", bound=str)


def attributes_of(node: onnx.NodeProto) -> Attributes:
    """Return a node's attributes, without the private ones that ONNX lets any tool add."""
    public = (each for each in node.attribute if not each.name.startswith("__"))
    return Attributes({each.name: onnx.helper.get_attribute_value(each) for each in public})


class Layer:
    """A node with its inputs resolved; an omitted one is None.

    Later opsets moved many attributes into inputs. `at` gives that input's position.
    """

    def __init__(
        self,
        node: onnx.NodeProto,
        opset: int,
        inputs: Sequence[Value | None],
        steps: Array | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        self.node = node
        self.opset = opset
        self.inputs = Inputs(inputs)
        self.attributes = attributes or attributes_of(node)
        self.steps = steps
        """The scales that its weights, the second input, were multiplied by, if quantised."""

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
        return self.inputs[index]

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

    def _list(self, name: str, at: int | None) -> Array:
        given = at is not None and self.optional(at) is not None
        return np.ravel(self.constant(at, name) if at and given else self.attributes.get(name, ()))

    def _axis(self, axis: int, rank: int | None) -> int:
        rank = self.x.ndim if rank is None else rank
        require(-rank <= axis < rank, f"axis {axis} does not fit a tensor of {rank} axes")
        return axis % rank


Importer = Callable[[Layer], Value | list[Value]]
"""Translates a node to its outputs. It refuses with a `ModelError` that holds half a sentence."""
