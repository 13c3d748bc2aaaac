"""Labels with one on each line: plain, numbered on either side, or as a table with headings."""

import csv
import itertools
import re
from collections.abc import Iterable

from engine.formats.labels.numbering import in_order, with_and_without_gaps

_NUMBER_FIRST = re.compile(r"\{?\"?(\d{1,9})\"?(\s*[,;:\t]|[.)]\s|\s)\s*(.*)")
_NUMBER_LAST = re.compile(r"(.*?\S)(\s*[,;:=\t]\s*|\s+)\"?(\d{1,9})\"?[,;]*")
_NAME_COLUMN = re.compile(r"(?i)((class|label|category|display)[ _]?)?name|label|class|category")
_INDEX_COLUMN = re.compile(r"(?i)((class|label|category)[ _]?)?(index|idx|id|number)|")


def readings(text: str) -> list[list[str] | ValueError]:
    """The likeliest first. One that fails is its error."""
    written = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [re.sub(r"\s#(\s.*|$)", "", line).strip() for line in written]
    lines = [line for line in lines if line.strip(",;") and not line.startswith("#")]
    for start, delimiter in itertools.product(range(min(3, len(lines))), ",;\t"):
        header = [cell.strip('" ') for cell in lines[start].split(delimiter)]
        if any(map(_NAME_COLUMN.fullmatch, header)) and any(map(_INDEX_COLUMN.fullmatch, header)):
            rows = (f"{line}\n" for line in lines[start + 1 :])
            return [*_from_table(header, csv.reader(rows, delimiter=delimiter))]
    plain: list[list[str] | ValueError] = [[_unquoted(line) for line in lines], written]
    try:
        return [*(_number_first(lines) or _number_last(lines)), *plain]
    except ValueError as error:
        return [error, *plain]


def _number_first(lines: list[str]) -> list[list[str]]:
    matches = [_NUMBER_FIRST.fullmatch(line) for line in lines]
    rows = [match for match in matches if match]
    if 2 * len(rows) < max(len(lines), 1):
        return []
    numbered = [(int(row[1]), _unquoted(row[3])) for row in rows]
    # "20 km/h" and "2 fingers" are names. After a mere space, it takes a run of numbers with
    # names that differ by more than a plural.
    if rows[0][2] == " " and not (_counts(numbered, dense=0.5) and _differ(numbered)):
        return []
    for line, match in list(zip(lines, matches, strict=True))[matches.index(rows[0]) :]:
        if not match:
            raise ValueError(f"the line '{line}' has no number, unlike those before it")
    return with_and_without_gaps(numbered)


def _number_last(lines: list[str]) -> list[list[str]]:
    rows = [match for line in lines if (match := _NUMBER_LAST.fullmatch(line))]
    numbered = [(int(row[3]), _unquoted(row[1])) for row in rows]
    fits = len(rows) == len(lines) > 1 and _counts(numbered, dense=1) and _differ(numbered)
    return [in_order(numbered)] if fits else []


def _counts(numbered: list[tuple[int, str]], dense: float) -> bool:
    """Whether the numbers start at 0 or 1, and fill that share of their range."""
    numbers = {number for number, _ in numbered}
    filled = len(numbers) / (max(numbers) - min(numbers) + 1)
    return len(numbers) == len(numbered) and min(numbers) <= 1 and filled >= dense


def _differ(numbered: list[tuple[int, str]]) -> bool:
    return len({name.removesuffix("s") for _, name in numbered}) > 0.95 * len(numbered)


def _from_table(header: list[str], rows: Iterable[list[str]]) -> list[list[str]]:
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
    return with_and_without_gaps(numbered)


def _unquoted(cell: str) -> str:
    """A name without the quotes and empty cells that a spreadsheet or a printed dict adds."""
    cell = cell.rstrip(",;\t ")
    quoted = re.fullmatch(r"""(["'])(.*)\1\}?""", cell)
    return quoted[2].replace('""', '"') if quoted else cell
