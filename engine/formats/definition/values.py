"""The pydantic types of the values in a definition, and the messages for wrong ones."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from engine.wording import suggest

_OUR_KEYS = {
    "out_channels": "filters", "out_features": "units", "size": "kernel", "pad": "padding",
    "alpha": "slope", "negative_slope": "slope", "factor": "scale", "scale_factor": "scale",
    "inputs": "from",
}  # fmt: skip
"""Our name for each key that other frameworks call something else, so that it can be suggested."""
_MIN_KEY_LIKENESS = 0.7
"""Keys are short, so a suggestion must be closer than usual in order not to mislead."""


class Table(BaseModel):
    """A TOML table that is checked against the fields of a subclass. Other keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def as_pair(value: Any) -> Any:
    return value if isinstance(value, list) else [value, value]


def _as_pads(value: Any) -> Any:
    """Expand a padding of one or two numbers to top, left, bottom and right."""
    numbers = as_pair(value)
    return [*numbers, *numbers] if len(numbers) == 2 else numbers


def _as_size(value: Any) -> Any:
    """Expand one number, or a string such as "640x480", to a width and a height."""
    if not isinstance(value, str):
        return as_pair(value)
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX\u00d7]\s*(\d{1,9})\s*)?", value)
    if not found:
        raise ValueError('It takes a width and a height, such as "640x480"')
    return [int(found[1]), int(found[2] or found[1])]


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _parse_fraction(value: Any) -> Any:
    """Evaluate a string such as "1/255". Anything else is left for pydantic to check."""
    if not isinstance(value, str) or "/" not in value:
        return value
    numerator, _, denominator = value.partition("/")
    return float(numerator) / float(denominator) if float(denominator) else value


Count = Annotated[int, Field(ge=1, le=2**24, strict=True)]
_Extent = Annotated[int, Field(ge=1, le=1024, strict=True)]
_Pad = Annotated[int, Field(ge=0, le=1024, strict=True)]
Extents = Annotated[tuple[_Extent, _Extent], BeforeValidator(as_pair)]
WidthAndHeight = Annotated[tuple[Count, Count], BeforeValidator(_as_size)]
Pads = Annotated[tuple[_Pad, _Pad, _Pad, _Pad], BeforeValidator(_as_pads)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Classes = Annotated[
    tuple[Annotated[str, BeforeValidator(_integer_as_text)], ...], BeforeValidator(_as_list)
]
Numbers = Annotated[
    tuple[Annotated[float, BeforeValidator(_parse_fraction)], ...], BeforeValidator(_as_list)
]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


def resolve(written: str, folder: Path) -> Path:
    """Return the file that a path in a definition names. It may have been written on Windows."""
    return folder / written.replace("\\", "/")


def relative(path: Path, folder: Path) -> str:
    """Return a path as it should be written in a definition that lies in `folder`.

    A file below that folder's parent gets a relative path, so that the two can be moved together.
    """
    path = path.parent.resolve() / path.name
    folder = folder.resolve()
    is_near = path.is_relative_to(folder.parent)
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def explain(error: ValidationError, table: type[Table]) -> Iterator[str]:
    """Yield a sentence for each of pydantic's errors, in the words of TOML and not of Python."""
    keys = [field.alias or name for name, field in table.model_fields.items()]
    for mistake in error.errors():
        key = str(mistake["loc"][0])
        if mistake["type"] == "extra_forbidden":
            usual = _OUR_KEYS.get(key, key)
            hint = suggest(usual, keys, _MIN_KEY_LIKENESS) or f" The keys: {', '.join(keys)}."
            yield f"'{key}' is not a key here.{hint}"
        elif mistake["type"] == "missing":
            lacks_an_item = len(mistake["loc"]) > 1
            yield f"'{key}' has too few numbers." if lacks_an_item else f"'{key}' is missing."
        elif key == "from":
            yield f"'from' cannot be {mistake['input']!r:.60}. It takes layers' names, in quotes."
        else:
            rule = mistake["msg"].removeprefix("Value error, ").replace("Tuple", "It")
            rule = rule.replace("Input", "It").replace("tuple", "list").partition(", unable")[0]
            yield f"'{key}' cannot be {mistake['input']!r:.60}. {rule}."
