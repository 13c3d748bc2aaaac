"""The kinds of value that a definition holds, and how a wrong one is reported."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from engine.wording import suggest

_ELSEWHERE = {
    "out_channels": "filters", "out_features": "units", "size": "kernel", "pad": "padding",
    "alpha": "slope", "negative_slope": "slope", "factor": "scale", "scale_factor": "scale",
    "inputs": "from",
}  # fmt: skip
"""Other frameworks' keys that look nothing like ours, for the hint."""


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _paired(value: Any) -> Any:
    return value if isinstance(value, list) else [value, value]


def _four_sides(value: Any) -> Any:
    return pair * 2 if len(pair := _paired(value)) == 2 else pair


def _numbered(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _fraction(value: Any) -> Any:
    if not isinstance(value, str) or "/" not in value:
        return value
    top, _, bottom = value.partition("/")
    return float(top) / float(bottom) if float(bottom) else value


Count = Annotated[int, Field(ge=1, le=2**24, strict=True)]
_Extent = Annotated[int, Field(ge=1, le=1024, strict=True)]
_Pad = Annotated[int, Field(ge=0, le=1024, strict=True)]
Extents = Annotated[tuple[_Extent, _Extent], BeforeValidator(_paired)]
Pads = Annotated[tuple[_Pad, _Pad, _Pad, _Pad], BeforeValidator(_four_sides)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Classes = Annotated[
    tuple[Annotated[str, BeforeValidator(_numbered)], ...], BeforeValidator(_listed)
]
Numbers = Annotated[
    tuple[Annotated[float, BeforeValidator(_fraction)], ...], BeforeValidator(_listed)
]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


def resolve(written: str, folder: Path) -> Path:
    """A path in a definition, which may have been written on Windows."""
    return folder / written.replace("\\", "/")


def relative(path: Path, folder: Path) -> str:
    """Relative to `folder` if it is near, so that both can move together."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    near = path.is_relative_to(folder.parent)
    return Path(os.path.relpath(path, folder) if near else path).as_posix()


def explain(error: ValidationError, table: type[Table]) -> Iterator[str]:
    """Each mistake as the rest of a sentence that names its key."""
    keys = [field.alias or name for name, field in table.model_fields.items()]
    for mistake in error.errors():
        key = str(mistake["loc"][0])
        if mistake["type"] == "extra_forbidden":
            usual = _ELSEWHERE.get(key, key)
            hint = suggest(usual, keys, likeness=0.7) or f" The keys: {', '.join(keys)}."
            yield f"'{key}' is not a key here.{hint}"
        elif mistake["type"] == "missing":
            yield f"'{key}' {'has too few numbers' if mistake['loc'][1:] else 'is missing'}."
        elif key == "from":
            yield f"'from' cannot be {mistake['input']!r:.60}. It takes layers' names, in quotes."
        else:
            rule = mistake["msg"].removeprefix("Value error, ").replace("Tuple", "It")
            rule = rule.replace("Input", "It").replace("tuple", "list").partition(", unable")[0]
            yield f"'{key}' cannot be {mistake['input']!r:.60}. {rule}."
