"""What an importer is given: one layer of a file, with the values of its inputs."""

from collections.abc import Sequence

from engine.errors import ModelError
from engine.formats.importing.consumption import Attributes, Harmless, Inputs
from engine.formats.importing.values import Value, constant, integer_list
from engine.graph.ops import Array


class Layer:
    """A layer's inputs and attributes. Each format adds ways to read its kinds of attributes."""

    def __init__(
        self,
        inputs: Sequence[Value | None],
        attributes: Attributes,
        weight_scales: Array | None = None,
    ) -> None:
        self.inputs = Inputs(inputs)
        self.attributes = attributes
        self.weight_scales = weight_scales
        """The scales of its weights, if those were stored as integers."""

    @property
    def x(self) -> Value:
        """Its first input."""
        return self[0]

    def __getitem__(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise ModelError(f"its input {index + 1} is missing")
        return value

    def optional(self, index: int) -> Value | None:
        """Return an input, or None if it is omitted."""
        return self.inputs[index]

    def all(self) -> list[Value]:
        return [self[index] for index in range(len(self.inputs))]

    def constant(self, index: int, role: str) -> Array:
        """Return an input that has to be a constant. `role` names it in the refusal."""
        return constant(self[index], role)

    def integer_input(self, index: int, role: str) -> list[int]:
        """Return the numbers in an input that gives a shape, axes or the like."""
        return integer_list(self[index], role)

    def scalar_input(self, index: int, role: str) -> float:
        return float(self.constant(index, role).item())

    def require_consumed(self, harmless: Harmless, noun: str = "attribute") -> None:
        """Refuse the layer if its importer left an input or an attribute unread."""
        self.attributes.require_consumed(harmless, noun)
        self.inputs.require_consumed()
