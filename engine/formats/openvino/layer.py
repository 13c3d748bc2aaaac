"""What an OpenVINO importer is given: one layer, with its inputs, attributes and types."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from engine.formats.importing.consumption import Attributes
from engine.formats.importing.layer import Layer
from engine.formats.importing.source import Result
from engine.formats.importing.values import Value
from engine.graph.ops import Array
from engine.graph.ops.base import require

Choice = TypeVar("Choice", bound=str)

_TYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    "bf16": "bfloat16",
    "boolean": "bool",
    "bool": "bool",
}
_TRUE = ("1", "true", "yes")
_FALSE = ("0", "false", "no")


def numpy_type(name: str) -> str:
    """Return NumPy's name for an element type, such as "f32", or a port's precision, "FP32"."""
    name = name.lower().replace("fp", "f")
    require(name in _TYPES, f"its type {name} is not supported")
    return _TYPES[name]


def held_type(name: str) -> np.dtype:
    """Return the type in which we hold values of an element type. All floats are float32."""
    dtype = _TYPES.get(name.lower().replace("fp", "f"), "float32")
    return np.dtype("float32" if "float" in dtype else dtype.replace("int4", "int8"))


class IrLayer(Layer):
    """A layer of an IR. Its attributes are text, in which case does not matter."""

    def __init__(
        self,
        inputs: Sequence[Value | None],
        attributes: Attributes,
        weight_scales: Array | None,
        opset: int,
        input_types: Sequence[np.dtype],
        output_count: int,
    ) -> None:
        super().__init__(inputs, attributes, weight_scales)
        self.opset = opset
        self.input_types = input_types
        self.output_count = output_count

    @property
    def takes_integers(self) -> bool:
        return self.input_types[0].kind in "iu"

    def text(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default).strip().lower()

    def choice(self, name: str, *choices: Choice) -> Choice:
        """Read an attribute that has one of these values. The first is the default."""
        text = self.text(name) or choices[0]
        require(text in choices, f"its attribute {name}={text:.60} is not supported")
        return choices[choices.index(text)]

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, str(default).lower(), *_TRUE, *_FALSE) in _TRUE

    def numbers(self, name: str) -> list[float]:
        return [float(part) for part in self.text(name).strip("[]()").split(",") if part.strip()]

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in self.numbers(name)]

    def number(self, name: str, default: float = 0.0) -> float:
        numbers = self.numbers(name)
        return numbers[0] if numbers else default

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.number(name, default))


Importer = Callable[[IrLayer], Result | list[Value]]
