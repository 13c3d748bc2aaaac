"""Parse the text of a Darknet cfg into sections of keys and values."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.importing.consumption import Attributes

LARGEST = 2**24
"""The limit on any number in a cfg."""
_FULL_NAMES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "silence": "empty",
}
"""The full name of each kind of section that Darknet also accepts a short name for."""


@dataclass(frozen=True)
class Section:
    """One section of a cfg, such as [convolutional], with its keys and their values as text."""

    kind: str
    location: str
    """Its file, layer number and line, for messages."""
    values: dict[str, str] = field(default_factory=dict)

    @cached_property
    def keys(self) -> Attributes:
        """The same values, with a record of which have been read."""
        return Attributes(self.values)

    def text(self, key: str, default: str) -> str:
        return self.keys.get(key, default)

    def error(self, problem: str) -> ModelError:
        return ModelError(f"{self.location}: {problem}.")

    def numbers(self, key: str) -> list[float]:
        """Read a list of numbers with commas between them. It is empty if the key is absent."""
        text = self.text(key, "")
        try:
            numbers = [float(part) for part in text.split(",") if part]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) <= LARGEST for number in numbers):
            raise self.error(f"{key}={text} must be a number of at most {LARGEST:,}")
        return numbers

    def integers(self, key: str) -> list[int]:
        numbers = self.numbers(key)
        if not all(number.is_integer() for number in numbers):
            raise self.error(f"{key}={self.values[key]} must be a whole number")
        return [int(number) for number in numbers]

    def number(self, key: str, default: float | None) -> float:
        """Read one number. With a default of None, the key is required."""
        numbers = self.numbers(key)
        if len(numbers) > 1:
            raise self.error(f"{key}={self.values[key]} must be one number, with a decimal point")
        if numbers:
            return numbers[0]
        if default is None or key in self.values:
            raise self.error(f"{key} needs a value")
        return default

    def integer(self, key: str, default: int | None, least: int = 1, most: int = LARGEST) -> int:
        value = self.number(key, default)
        if value != int(value) or not least <= value <= most:
            raise self.error(f"{key}={value:g} must be a whole number from {least} to {most:,}")
        return int(value)

    def flag(self, key: str) -> bool:
        return self.number(key, 0) != 0


def read_sections(path: Path) -> list[Section]:
    """Return [net] and then the layers. Blanks are ignored. If a key repeats, the first wins."""
    sections: list[Section] = []
    for number, written in enumerate(read_text(path).split("\n"), 1):
        line = "".join(re.split("[#;]", written, maxsplit=1)[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            layer = f"layer {len(sections) - 1} " if sections else ""
            location = f"{path.name}, {layer}{line} at line {number}"
            sections.append(Section(_FULL_NAMES.get(line[1:-1], line[1:-1]), location))
        elif equals and sections:
            sections[-1].values.setdefault(key, value)
        elif line:
            expected = "[section] or key=value" if sections else "[net]"
            raise ModelError(f"{path.name}, line {number}: '{written[:40]}' is not {expected}.")
    if len(sections) < 2 or sections[0].kind != "net":
        raise ModelError(f"{path.name} is not a Darknet cfg: it needs [net] and then layers.")
    return sections
