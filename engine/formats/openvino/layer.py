"""What an OpenVINO layer's meaning works with: its inputs and attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from engine.formats.foreign.operands import Operands
from engine.formats.foreign.translation import Result
from engine.formats.foreign.words import constant
from engine.formats.onnx.layer import Value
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


@dataclass(frozen=True)
class Layer(Operands):
    attributes: Mapping[str, str]
    opset: int
    outputs: int
    takes_whole: bool
    """Whether its first input holds integers."""
    inputs: Sequence[Value | None] = ()
    steps: Array | None = None

    def scalar(self, index: int, role: str) -> float:
        return float(constant(self[index], role).item())

    def text(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default).strip().lower()

    def flag(self, name: str, default: bool = False) -> bool:
        return self.text(name, str(default)) in ("1", "true", "yes")

    def numbers(self, name: str) -> list[float]:
        return [float(part) for part in self.text(name).strip("[]()").split(",") if part.strip()]

    def integers(self, name: str) -> list[int]:
        return [int(number) for number in self.numbers(name)]

    def number(self, name: str, default: float = 0.0) -> float:
        return (*self.numbers(name), default)[0]

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.number(name, default))


Meaning = Callable[[Layer], Result | list[Value]]
