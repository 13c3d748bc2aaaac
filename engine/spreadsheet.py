"""CSV that opens right in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With the byte-order mark by which Excel knows UTF-8. None is left empty."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, header))
        writer.writerows(map(escape_formula, row) for row in rows)


def escape_formula(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe; numbers never do."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
