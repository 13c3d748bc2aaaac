"""Read class labels from a file in any of the common formats.

Many files can be read in more than one way: "1 cat" may be a numbered label or a whole one. So the
parsers return several interpretations, and the model's number of classes chooses among them.
"""

import codecs
import csv
import re
from pathlib import Path
from typing import NamedTuple

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.labels import documents, lines
from engine.formats.labels.numbering import are_distinct

LABELS = (
    ".names", ".labels", ".txt", ".list", ".csv", ".tsv", ".json", ".yaml", ".yml", ".pbtxt",
)  # fmt: skip
"""The suffixes of label files."""
_WORDNET = re.compile(r"(n\d{8})[\s,;:]+(.+)", re.DOTALL)


class Labels(NamedTuple):
    """The contents of a label file, in the order of the classes."""

    names: tuple[str, ...]
    ids: tuple[str, ...] = ()
    """The WordNet id of each class, if the file has them."""


def read_labels(path: Path | str, count: int | None = None) -> Labels:
    """Read a label file. If it is ambiguous, prefer the reading with `count` distinct names."""
    path = Path(path)
    try:
        text = read_text(path, encoding_of(path))
        labels = _choose(_interpretations(text, path.suffix.lower()), count)
    except (ValueError, RecursionError, csv.Error) as error:
        raise ModelError(f"Cannot read labels from {path.name}: {error}.") from None
    matches = [match for match in map(_WORDNET.fullmatch, labels) if match]
    if len(matches) < len(labels):
        return Labels(tuple(labels))
    return Labels(tuple(match[2] for match in matches), tuple(match[1] for match in matches))


def _choose(interpretations: list[list[str] | ValueError], count: int | None) -> list[str]:
    """Return the first list of `count` names, preferring distinct ones, or else the likeliest."""
    likeliest = interpretations[0]
    if not count and isinstance(likeliest, list):
        count = len(likeliest)
    fitting = [
        names for names in interpretations if isinstance(names, list) and len(names) == count
    ]
    if fitting:
        return next(filter(are_distinct, fitting), fitting[0])
    if isinstance(likeliest, ValueError):
        raise likeliest
    return likeliest


def encoding_of(path: Path) -> str:
    """Return UTF-16 if the file starts with that byte-order mark, as PowerShell's files do."""
    try:
        with path.open("rb") as file:
            has_mark = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    except OSError:
        has_mark = False
    return "utf-16" if has_mark else "utf-8-sig"


def _interpretations(text: str, suffix: str) -> list[list[str] | ValueError]:
    """Return each way to read the text, the likeliest first. A way that fails gives its error."""
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    found = documents.interpretations(text, suffix) or lines.interpretations(text)
    return [names or ValueError("it holds none") for names in found]
