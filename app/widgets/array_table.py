"""A table that shows a tensor of any rank. The last axis runs across, and the others run down."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, Qt, Signal

from app.widgets.table import RIGHT, ROOT, CopyingView, Index, Role, copy_cells
from engine.graph import Array

MAX_COPIED = 1_000_000
MAX_ROWS = 200_000
"""Qt's header keeps a record for each row, so a longer tensor is truncated here."""


class _Values(QAbstractTableModel):
    whole: Array = np.empty((0, 0))
    grid = whole
    row_axes: tuple[int, ...] = ()

    def set_array(self, array: Array) -> None:
        is_vector = array.size == max(array.shape, default=1) or not array.size
        self.whole = array.reshape(-1, 1 if is_vector else array.shape[-1])
        grid = self.whole[:MAX_ROWS, :MAX_ROWS]
        row_axes = (array.size,) if is_vector else tuple(n for n in array.shape[:-1] if n > 1)
        if (grid.shape, row_axes) == (self.grid.shape, self.row_axes):
            self.grid = grid  # The scroll position and selection stay, to compare images.
            return
        self.beginResetModel()
        self.grid = grid
        self.row_axes = row_axes
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return self.grid.shape[0]

    def columnCount(self, parent: Index = ROOT) -> int:
        return self.grid.shape[1]

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.DisplayRole:
            return f"{self.grid[index.row(), index.column()]:.5g}"
        if role == Role.ToolTipRole:
            return str(self.grid[index.row(), index.column()])
        return RIGHT if role == Role.TextAlignmentRole else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        if role != Role.DisplayRole:
            return RIGHT if role == Role.TextAlignmentRole else None
        if orientation == Qt.Orientation.Vertical:
            return ", ".join(map(str, np.unravel_index(section, self.row_axes)))
        return str(section) if self.grid.shape[1] > 1 else "value"


class ArrayTable(CopyingView):
    """A view of a tensor's values. Cells are rounded on screen, and copied at full precision."""

    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._values = _Values(self)
        self.setModel(self._values)
        self.setAccessibleName("Output values")
        self.setSelectionMode(CopyingView.SelectionMode.ContiguousSelection)
        self.setCornerButtonEnabled(False)
        self.horizontalHeader().setDefaultSectionSize(
            self.fontMetrics().horizontalAdvance("-1.2345e-05") + 16
        )
        self.verticalHeader().setHighlightSections(False)

    @property
    def is_cut(self) -> bool:
        return self._values.grid.size < self._values.whole.size

    def set_array(self, array: Array) -> None:
        self._values.set_array(array)
        self.viewport().update()

    def copy(self) -> None:
        selection = self.selectionModel().selection()
        if ranges := [selection.at(n) for n in range(selection.count())]:
            rows = slice(min(r.top() for r in ranges), max(r.bottom() for r in ranges) + 1)
            columns = slice(min(r.left() for r in ranges), max(r.right() for r in ranges) + 1)
            self._copy(self._values.grid[rows, columns])

    def copy_all(self) -> None:
        self._copy(self._values.whole)

    def _copy(self, grid: Array) -> None:
        if grid.size > MAX_COPIED:
            self.refused.emit(
                f"{grid.size:,} values are too many to copy. Select at most {MAX_COPIED:,}, "
                "or save the output as .npy."
            )
        else:
            copy_cells(grid)
