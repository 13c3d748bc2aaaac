"""A foreign layer's inputs, as its meaning asks for them."""

from engine.errors import ModelError
from engine.formats.foreign.words import whole
from engine.formats.importing.consumption import Inputs
from engine.formats.importing.values import Value


class Operands:
    inputs: Inputs[Value]

    @property
    def x(self) -> Value:
        return self[0]

    def __getitem__(self, index: int) -> Value:
        if (value := self.optional(index)) is None:
            raise ModelError(f"its input {index + 1} is missing")
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index]

    def all(self) -> list[Value]:
        return [self[index] for index in range(len(self.inputs))]

    def whole(self, index: int, role: str) -> list[int]:
        return whole(self[index], role)
