"""Class names, in the forms that people keep them."""

import codecs
import csv
import re
from pathlib import Path
from typing import NamedTuple

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.labels import documents, lines

LABELS = (
    ".names", ".labels", ".txt", ".list", ".csv", ".tsv", ".json", ".yaml", ".yml", ".pbtxt",
)  # fmt: skip
_WORDNET = re.compile(r"(n\d{8})[\s,;:]+(.+)", re.DOTALL)


class Labels(NamedTuple):
    names: tuple[str, ...]
    """In the order of their classes."""
    ids: tuple[str, ...] = ()
    """Their WordNet ids, if the file has them."""


def read_labels(path: Path | str, count: int | None = None) -> Labels:
    """Where a file can be read in several ways, the one that gives `count` distinct names."""
    path = Path(path)
    try:
        readings = _readings(read_text(path, _encoding(path)), path.suffix.lower())
        wanted = count or (len(readings[0]) if isinstance(readings[0], list) else 0)
        fitting = [names for names in readings if isinstance(names, list) and len(names) == wanted]
        labels = max(fitting, key=_is_distinct, default=readings[0])
        if isinstance(labels, ValueError):
            raise labels
    except (ValueError, RecursionError, csv.Error) as error:
        raise ModelError(f"Cannot read labels from {path.name}: {error}.") from None
    parts = [match for label in labels if (match := _WORDNET.fullmatch(label))]
    if len(parts) < len(labels):
        return Labels(tuple(labels))
    return Labels(tuple(part[2] for part in parts), tuple(part[1] for part in parts))


def _is_distinct(names: list[str]) -> bool:
    """But for a few: ImageNet has two cranes."""
    return len(set(names)) > 0.95 * len(names)


def _encoding(path: Path) -> str:
    """Windows PowerShell writes UTF-16, after its mark."""
    try:
        with path.open("rb") as file:
            marked = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    except OSError:
        marked = False
    return "utf-16" if marked else "utf-8-sig"


def _readings(text: str, suffix: str) -> list[list[str] | ValueError]:
    """The likeliest first. One that fails is its error."""
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    readings = documents.readings(text, suffix) or lines.readings(text)
    return [reading or ValueError("it holds none") for reading in readings]
