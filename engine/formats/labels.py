"""Class names, in the forms that people keep them."""

import csv
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.errors import ModelError
from engine.formats.identify import read_text

SUFFIXES = (".names", ".labels", ".txt", ".list", ".csv", ".tsv", ".json", ".yaml", ".yml")
MAX_LABELS = 1_000_000

_NUMBERED = re.compile(r"\{?\"?(\d{1,9})\"?(\s*[,;:\t]|\s)\s*(.*)")
_NAME_COLUMN = re.compile(r"(?i)((class|label|category|display)[ _]?)?name|label|class|category")
_INDEX_COLUMN = re.compile(r"(?i)((class|label|category)[ _]?)?(index|idx|id|number)|")
_WORDNET = re.compile(r"^n\d{8}[\s,;:]+")


def read_labels(path: Path | str) -> tuple[str, ...]:
    """The names in a file, in the order of their classes."""
    path = Path(path)
    text, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix == ".json":
            labels = _from_document(json.loads(text, parse_int=str))
        elif suffix in (".yaml", ".yml"):
            labels = _from_document(_parse_yaml(text))
        else:
            labels = _from_lines(text)
        if not labels:
            raise ValueError("it holds none")
    except (ValueError, RecursionError, csv.Error) as error:
        raise ModelError(f"Cannot read labels from {path.name}: {error}.") from None
    return tuple(_WORDNET.sub("", label) for label in labels)


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # It keeps a class named `no` or `1.0` as text.
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def _from_document(document: Any) -> list[str]:
    """A list of names, a map between numbers and names, or either under a well-known key."""
    if isinstance(document, dict):
        for key in ("names", "id2label", "labels", "classes"):
            if isinstance(document.get(key), list | dict):
                return _from_document(document[key])
        if all(key.isdecimal() for key in document):
            return _in_order((int(key), _name(value)) for key, value in document.items())
        if all(isinstance(value, str) and value.isdecimal() for value in document.values()):
            return _in_order((int(value), key) for key, value in document.items())
        if all(_WORDNET.match(f"{key} ") for key in document):
            return [_name(value) for value in document.values()]
    if isinstance(document, list):
        return [_name(value) for value in document]
    raise ValueError("it has no list of names, at the top or under `names`")


def _name(entry: Any) -> str:
    """A name, alone or after its WordNet id."""
    name = entry[-1] if isinstance(entry, list) and entry else entry
    if not isinstance(name, str):
        raise ValueError("one of its entries is not a name")
    return name


def _from_lines(text: str) -> list[str]:
    lines = [re.sub(r"\s#(\s.*|$)", "", line).strip() for line in text.splitlines()]
    lines = [line for line in lines if line.strip(",;") and not line.startswith("#")]
    if any("\0" in line for line in lines):
        raise ValueError("it is not UTF-8 text")
    for start, delimiter in itertools.product(range(min(3, len(lines))), ",;\t"):
        header = [cell.strip('" ') for cell in lines[start].split(delimiter)]
        if any(map(_NAME_COLUMN.fullmatch, header)) and any(map(_INDEX_COLUMN.fullmatch, header)):
            return _from_table(header, csv.reader(lines[start + 1 :], delimiter=delimiter))
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    rows = [match for match in matches if match]
    if not rows:
        return [_unquoted(line) for line in lines]
    # "20 km/h" is a name. A number before a mere space is an index only in a list that starts at 0.
    indexed = rows[0][2] != " " or int(rows[0][1]) == 0
    if not indexed or 2 * len(rows) < len(lines):
        return [_unquoted(line) for line in lines]
    for line, match in list(zip(lines, matches, strict=True))[matches.index(rows[0]) :]:
        if not match:
            raise ValueError(f"the line '{line}' has no number, unlike those before it")
    return _in_order((int(row[1]), _unquoted(row[3])) for row in rows)


def _from_table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    """Columns in any order, told apart by their headings."""
    name = max(column for column, text in enumerate(header) if _NAME_COLUMN.fullmatch(text))
    index = min(column for column, text in enumerate(header) if _INDEX_COLUMN.fullmatch(text))
    numbered = []
    for place, row in enumerate(rows):
        if name == len(header) - 1:  # A name in the last column needs no quotes around its commas.
            row = [*row[:name], ",".join(row[name:]).rstrip(",")]
        if len(row) <= max(name, index):
            raise ValueError(f"the row '{','.join(row)}' has too few cells")
        number = re.fullmatch(r"\s*(\d{1,9})(\.0)?\s*", row[index])
        numbered.append((int(number[1]) if number else place, row[name].strip()))
    return _in_order(numbered)


def _unquoted(cell: str) -> str:
    """A name without the quotes and empty cells that a spreadsheet or a printed dict adds."""
    cell = cell.rstrip(",;\t ")
    quoted = re.fullmatch(r"""(["'])(.*)\1\}?""", cell)
    return quoted[2].replace('""', '"') if quoted else cell


def _in_order(numbered: Iterable[tuple[int, str]]) -> list[str]:
    """Numbers may start at 0 or run from 1 without a gap. A class left out is named by number."""
    names: dict[int, str] = {}
    for number, name in numbered:
        if number in names:
            raise ValueError(f"class {number} is both '{names[number]}' and '{name}'")
        if number > MAX_LABELS:
            raise ValueError(f"it names class {number:,}; the limit is {MAX_LABELS:,}")
        names[number] = name
    last = max(names, default=-1)
    first = 1 if 0 not in names and last == len(names) else 0
    return [names.get(number) or str(number) for number in range(first, last + 1)]
