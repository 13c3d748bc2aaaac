"""Parse labels that come one on each line: plain, numbered, or as a table with a header."""

import csv
import itertools
import re
from collections.abc import Iterable

from engine.formats.labels.numbering import are_distinct, in_order, with_and_without_gaps

_NUMBER_FIRST = re.compile(r"\{?\"?(\d{1,9})\"?(\s*[,;:\t]|[.)]\s|\s)\s*(.*)")
_NUMBER_LAST = re.compile(r"(.*?\S)(\s*[,;:=\t]\s*|\s+)\"?(\d{1,9})\"?[,;]*")
_NAME_COLUMN = re.compile(r"(?i)((class|label|category|display)[ _]?)?name|label|class|category")
_INDEX_COLUMN = re.compile(r"(?i)((class|label|category)[ _]?)?(index|idx|id|number)|")
_MAX_LINES_TO_HEADER = 3
"""A table's header is looked for in this many lines, because a title may come before it."""
_MIN_NUMBER_DENSITY = 0.5
"""Class numbers fill at least this fraction of their range. COCO's ids fill 80 of 90."""


def interpretations(text: str) -> list[list[str] | ValueError]:
    """Return each way to read the text, the likeliest first. A way that fails gives its error."""
    verbatim = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [re.sub(r"\s#(\s.*|$)", "", line).strip() for line in verbatim]
    lines = [line for line in lines if line.strip(",;") and not line.startswith("#")]
    table = _read_table(lines)
    if table:
        return [*table]
    plain: list[list[str] | ValueError] = [[_unquoted(line) for line in lines], verbatim]
    try:
        return [*(_number_first(lines) or _number_last(lines)), *plain]
    except ValueError as error:
        return [error, *plain]


def _number_first(lines: list[str]) -> list[list[str]]:
    """Read lines such as "0: cat". The result is empty if most lines are not like that."""
    matches = [_NUMBER_FIRST.fullmatch(line) for line in lines]
    rows = [match for match in matches if match]
    if not rows or len(rows) < len(lines) / 2:
        return []
    numbered = [(int(row[1]), _unquoted(row[3])) for row in rows]
    # "20 km/h" and "2 fingers" are whole labels. So if only a space follows the number, the lines
    # must also look like a numbered list of different names.
    separator = rows[0][2]
    if separator == " " and not _is_numbered_list(numbered, _MIN_NUMBER_DENSITY):
        return []
    for index in range(matches.index(rows[0]), len(lines)):  # Earlier lines are a title.
        if not matches[index]:
            raise ValueError(f"the line '{lines[index]}' has no number, unlike those before it")
    return with_and_without_gaps(numbered)


def _number_last(lines: list[str]) -> list[list[str]]:
    """Read lines such as "cat 0". The result is empty unless every line is like that."""
    rows = [match for match in map(_NUMBER_LAST.fullmatch, lines) if match]
    if len(lines) < 2 or len(rows) < len(lines):
        return []
    numbered = [(int(row[3]), _unquoted(row[1])) for row in rows]
    return [in_order(numbered)] if _is_numbered_list(numbered, min_density=1) else []


def _is_numbered_list(numbered: list[tuple[int, str]], min_density: float) -> bool:
    """Return whether the numbers look like class indices, and the names like distinct labels.

    The numbers must start at 0 or 1, never repeat, and fill `min_density` of their range. The
    names must differ by more than a plural ending.
    """
    numbers = {number for number, _ in numbered}
    density = len(numbers) / (max(numbers) - min(numbers) + 1)
    are_indices = len(numbers) == len(numbered) and min(numbers) <= 1 and density >= min_density
    return are_indices and are_distinct([name.removesuffix("s") for _, name in numbered])


def _read_table(lines: list[str]) -> list[list[str]]:
    """Read a CSV table. The result is empty if no header names an index and a name column."""
    for start, delimiter in itertools.product(range(min(_MAX_LINES_TO_HEADER, len(lines))), ",;\t"):
        header = [cell.strip('" ') for cell in lines[start].split(delimiter)]
        if any(map(_NAME_COLUMN.fullmatch, header)) and any(map(_INDEX_COLUMN.fullmatch, header)):
            rows = (f"{line}\n" for line in lines[start + 1 :])
            return _from_table(header, csv.reader(rows, delimiter=delimiter))
    return []


def _from_table(header: list[str], rows: Iterable[list[str]]) -> list[list[str]]:
    """Read a table's rows. Its columns may come in any order, and the header identifies them."""
    name = max(column for column, text in enumerate(header) if _NAME_COLUMN.fullmatch(text))
    index = min(column for column, text in enumerate(header) if _INDEX_COLUMN.fullmatch(text))
    numbered = []
    for position, row in enumerate(rows):
        if name == len(header) - 1:  # A name in the last column needs no quotes around its commas.
            row = [*row[:name], ",".join(row[name:]).rstrip(",")]
        if len(row) <= max(name, index):
            raise ValueError(f"the row '{','.join(row)}' has too few cells")
        number = re.fullmatch(r"\s*(\d{1,9})(\.0)?\s*", row[index])
        numbered.append((int(number[1]) if number else position, row[name].strip()))
    return with_and_without_gaps(numbered)


def _unquoted(cell: str) -> str:
    """Return a name without the quotes and empty cells that a spreadsheet or a dict adds."""
    cell = cell.rstrip(",;\t ")
    quoted = re.fullmatch(r"""(["'])(.*)\1\}?""", cell)
    return quoted[2].replace('""', '"') if quoted else cell
