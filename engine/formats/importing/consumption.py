"""Track which of a layer's attributes and inputs its importer has read.

An attribute that nobody reads could change what the layer computes. So a reader refuses the layer,
unless it knows that the attribute is harmless at the value that it has.
"""

import textwrap
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from engine.errors import ModelError
from engine.wording import listed

T = TypeVar("T")

_LONGEST_VALUE = 60
_MOST_NAMED = 8


class _AnyValue:
    def __contains__(self, value: object) -> bool:
        return True


ANY: Container[Any] = _AnyValue()
"""Marks an attribute that is harmless at every value."""

Harmless = Mapping[str, Container[Any]]
"""Maps the name of an attribute to the values at which it does not affect the result."""


def ignoring(names: str) -> dict[str, Container[Any]]:
    """Declare the attributes in a space-separated list harmless at every value."""
    return dict.fromkeys(names.split(), ANY)


class Attributes:
    """A layer's attributes by name. Reading one marks it as consumed."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._consumed: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise ModelError(f"its attribute {name} is missing")
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._consumed.add(name)
        return self._values.get(name, default)

    def ignore(self, *names: str) -> None:
        """Mark attributes as consumed, because the layer's other settings make them irrelevant."""
        self._consumed.update(names)

    def unconsumed(self, harmless: Harmless) -> list[str]:
        """Return `name=value` for each attribute that was not read and may affect the result."""
        return [
            _shown(name, value)
            for name, value in self._values.items()
            if name not in self._consumed and value not in harmless.get(name, ())
        ]

    def require_consumed(self, harmless: Harmless, noun: str = "attribute") -> None:
        """Refuse the layer if it has such attributes. `noun` is what its format calls them."""
        names = self.unconsumed(harmless)[:_MOST_NAMED]
        if len(names) == 1:
            raise ModelError(f"its {noun} {names[0]} is not supported")
        if names:
            raise ModelError(f"its {noun}s {listed(names)} are not supported")


class Inputs(Generic[T]):
    """A layer's inputs, with None for an omitted one. Reading one marks it as consumed."""

    def __init__(self, values: Sequence[T | None]) -> None:
        self._values = values
        self._consumed: set[int] = set()

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> T | None:
        self._consumed.add(index)
        return self._values[index] if index < len(self._values) else None

    def __iter__(self) -> Iterator[T | None]:
        return (self[index] for index in range(len(self)))

    def ignore(self, *indices: int) -> None:
        """Mark inputs as consumed, because the layer's other settings make them irrelevant."""
        self._consumed.update(indices)

    def require_consumed(self) -> None:
        """Refuse the layer if it has an input that was not read."""
        for index, value in enumerate(self._values):
            if value is not None and index not in self._consumed:
                raise ModelError(f"its input {index + 1} is not supported")


def _shown(name: str, value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = textwrap.shorten(str(value)[: 2 * _LONGEST_VALUE], _LONGEST_VALUE, placeholder="...")
    return f"{name[:_LONGEST_VALUE]}={text}"
