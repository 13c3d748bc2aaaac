"""What an OpenVINO layer's meaning works with: its inputs and attributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.formats.foreign.operands import Operands
from engine.formats.foreign.translation import Result
from engine.formats.foreign.words import constant
from engine.formats.importing.consumption import Attributes, Inputs
from engine.formats.importing.values import Value
from engine.graph.ops import Array
from engine.graph.ops.base import require

TYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{"bf16": "bfloat16", "boolean": "bool", "bool": "bool"},
}


def numpy_type(name: str) -> str:
    """An element type, or a port's precision."""
    name = name.lower().replace("fp", "f")
    require(name in TYPES, f"its type {name} is not supported")
    return TYPES[name]


def _computed_type(precision: str) -> np.dtype:
    """Return the NumPy type in which values of an element type are held."""
    name = TYPES.get(precision.lower().replace("fp", "f"), "float32")
    return np.dtype("float32" if "float" in name else name.replace("int4", "int8"))


@dataclass(frozen=True)
class Layer(Operands):
    attributes: Attributes
    opset: int
    inputs: Inputs[Value]
    steps: Array | None
    input_precisions: Sequence[str]
    output_precisions: Sequence[str]

    @property
    def outputs(self) -> int:
        return len(self.output_precisions)

    def input_type(self, index: int) -> np.dtype:
        return _computed_type(self.input_precisions[index])

    @property
    def output_type(self) -> np.dtype:
        return _computed_type(self.output_precisions[0])

    @property
    def takes_whole(self) -> bool:
        """Whether its first input holds integers."""
        return self.input_type(0).kind in "iu"

    def choice(self, name: str, *choices: str) -> str:
        """Read an attribute that has one of these values. The first is the default."""
        text = self.text(name) or choices[0]
        require(text in choices, f"its attribute {name}={text:.60} is not supported")
        return text

    def scalar(self, index: int, role: str) -> float:
        return float(constant(self[index], role).item())

    def text(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default).strip().lower()

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.choice(name, str(default).lower(), "1", "true", "yes", "0", "false", "no")
        return text in ("1", "true", "yes")

    def numbers(self, name: str) -> list[float]:
        return [float(part) for part in self.text(name).strip("[]()").split(",") if part.strip()]

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in self.numbers(name)]

    def number(self, name: str, default: float = 0.0) -> float:
        return (*self.numbers(name), default)[0]

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.number(name, default))


Meaning = Callable[[Layer], Result | list[Value]]
