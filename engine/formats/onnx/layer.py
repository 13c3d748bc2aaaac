"""What an ONNX importer is given: one node, with the values of its inputs."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import onnx

from engine.formats.importing.consumption import Attributes
from engine.formats.importing.layer import Layer
from engine.formats.importing.values import Value, positive_axis
from engine.graph.ops import Array
from engine.graph.ops.base import require

Choice = TypeVar("Choice", bound=str)


def attributes_of(node: onnx.NodeProto) -> Attributes:
    """Return a node's attributes, without the private ones that ONNX lets any tool add."""
    public = (each for each in node.attribute if not each.name.startswith("__"))
    return Attributes({each.name: onnx.helper.get_attribute_value(each) for each in public})


class OnnxLayer(Layer):
    """An ONNX node.

    Later opsets moved many attributes into inputs. Where a method takes `at`, that is the index of
    the input that replaced the attribute.
    """

    def __init__(
        self,
        node: onnx.NodeProto,
        opset: int,
        inputs: Sequence[Value | None],
        weight_scales: Array | None = None,
        attributes: Attributes | None = None,
    ) -> None:
        super().__init__(inputs, attributes or attributes_of(node), weight_scales)
        self.node = node
        self.opset = opset

    def number(self, name: str, default: float) -> float:
        return float(self.attributes.get(name, default))

    def integer(self, name: str, default: int) -> int:
        return int(self.attributes.get(name, default))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def choice(self, name: str, *choices: Choice) -> Choice:
        """Read a text attribute that has one of these values. The first is the default."""
        text = self.attributes.get(name, b"").decode() or choices[0]
        require(text in choices, f"{name} '{text}' is not supported")
        return choices[choices.index(text)]

    def integers(self, name: str, at: int | None = None) -> list[int]:
        return [int(value) for value in self._list(name, at)]

    def numbers(self, name: str, at: int | None = None) -> list[float]:
        return [float(value) for value in self._list(name, at)]

    def axis(self, default: int, rank: int | None = None) -> int:
        """Read `axis` as a positive number, for a tensor of `rank` or else the first input."""
        return positive_axis(self.integer("axis", default), self.x.ndim if rank is None else rank)

    def axes(self, at: int | None = None) -> tuple[int, ...]:
        """Read `axes` as positive axes of the first input."""
        return tuple(positive_axis(axis, self.x.ndim) for axis in self.integers("axes", at))

    def _list(self, name: str, at: int | None) -> Array:
        if at is not None and self.optional(at) is not None:
            return np.ravel(self.constant(at, name))
        return np.ravel(self.attributes.get(name, ()))


Importer = Callable[[OnnxLayer], Value | list[Value]]
"""Computes a node's outputs. It refuses the node by raising `ModelError`."""
