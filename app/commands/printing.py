"""Tables and sentences on standard output. Nothing is cut off, so a pipe gets every name whole."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from app.commands.console import plain

if TYPE_CHECKING:
    from engine.analysis.tables import Table


def print_table(table: "Table") -> None:
    from rich.cells import cell_len

    lines = [[column.title for column in table.columns], *table.texts()]
    lines = [[" ".join(plain(text).split()) for text in line] for line in lines]
    widths = [max(map(cell_len, texts)) for texts in zip(*lines, strict=True)]
    for row, line in enumerate(lines, start=-1):
        cells = []
        for column, width, text in zip(table.columns, widths, line, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if column.format else text + padding)
        bold = sys.stdout.isatty() and (row < 0 or row in table.totals)
        print(("\033[1m{}\033[0m" if bold else "{}").format("  ".join(cells).rstrip()))
    print()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line))
