"""A table as plain data, which the terminal, the window, spreadsheets and pages all can show."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | float | None


@dataclass(frozen=True)
class Column:
    title: str
    format: str = ""
    """The format specification of its numbers. A column of text has none."""
    help: str = ""

    def show(self, cell: Cell) -> str:
        return "" if cell is None else format(cell, self.format)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    totals: frozenset[int] = frozenset()
    """The indices of the rows that sum up other rows."""
    hints: Sequence[str] = ()
    """An explanation of each row, for a table whose rows need one."""

    def only(self, *titles: str) -> "Table":
        """Return a table of the columns with these titles. Titles that it lacks are skipped."""
        indices = {column.title: index for index, column in enumerate(self.columns)}
        kept = [indices[title] for title in titles if title in indices]
        rows = [[row[index] for index in kept] for row in self.rows]
        return Table([self.columns[index] for index in kept], rows, self.totals)

    def filled(self) -> "Table":
        """Return the table without the columns in which every cell is empty."""
        titles = []
        for column, *cells in zip(self.columns, *self.rows, strict=True):
            if not cells or any(cell not in (None, "") for cell in cells):
                titles.append(column.title)
        return self.only(*titles)

    def explain(self, row: int) -> str:
        """Return a row as lines of text. Its first two cells must be a number and a name."""
        number, name, *cells = self.rows[row]
        lines = [f"{number}. {name}"]
        for column, cell in zip(self.columns[2:], cells, strict=True):
            if cell not in (None, ""):
                lines.append(f"{column.title}: {column.show(cell)}")
        return "\n".join(lines)

    def texts(self) -> list[list[str]]:
        """Return every cell as formatted text."""
        return [
            [column.show(cell) for column, cell in zip(self.columns, row, strict=True)]
            for row in self.rows
        ]


# Columns that several tables of layers and steps have in common.
NUMBER = Column("#", "d", "The step's position in the run")
STEP = Column("Step", help="One or more fused layers that run together, named after the first")
KIND = Column("Kind", help="The type of its main layer")
DTYPE = Column("Runs in", help="The data type in which it multiplies")
SOURCE_LAYERS = Column("Source layers", help="The model's layers that the step computes")
SHAPE = Column("Shape", help="The shape of the output")
KERNEL = Column("Kernel", help="The OpenCL kernel and its tile sizes")
MFLOP = Column("MFLOP", ",.2f", "The textbook algorithm's arithmetic; a multiply-add is two")
MS = Column("ms", ",.3f", "The median time by the device's clock")
PERCENT = Column("%", ".1f", "Its percentage of all kernel time")
BOUND = Column("Bound", help="The device limit that would slow a perfect kernel the most")
HEADROOM = Column("Headroom ms", ",.3f", "The time saved if the step ran at the device's limit")
SENSITIVITY = Column("Error %", ".2f", "What it alone adds, in int8, to the last layers' outputs")
PARAMETERS = Column("Parameters", ",d", "The number of learnt weights")
