"""Print tables and sentences. A terminal gets the columns that fit, and a pipe gets all."""

import shutil
import sys
from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING

from app.commands.console import plain

if TYPE_CHECKING:
    from engine.tables import Table

LEAST_COLUMNS = 5


def print_table(table: "Table") -> None:
    from rich.cells import cell_len
    from rich.console import Console

    lines = [[column.title for column in table.columns], *table.texts()]
    lines = [[" ".join(plain(text).split()) for text in line] for line in lines]
    widths = [max(map(cell_len, texts)) for texts in zip(*lines, strict=True)]
    terminal = sys.stdout.isatty()
    if terminal:
        room = shutil.get_terminal_size().columns + 2
        fitting = sum(end <= room for end in accumulate(width + 2 for width in widths))
        widths = widths[: max(fitting, LEAST_COLUMNS)]
    for row, line in enumerate(lines, start=-1):
        cells = []
        for width, column, text in zip(widths, table.columns, line, strict=False):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if column.format else text + padding)
        text = "  ".join(cells).rstrip()
        if terminal and (row < 0 or row in table.totals):
            Console().out(text, style="bold", highlight=False)
        else:
            print(text)
    hidden = [column.title for column in table.columns[len(widths) :]]
    if hidden:
        print(f"(In a wider terminal or a pipe: {', '.join(hidden)})")
    print()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line))
