"""A table that sorts by value, filters, and copies into a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from types import MappingProxyType
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QSortFilterProxyModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QFont, QGuiApplication, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from app.widgets.basics import action, tip
from engine import escape_formula
from engine.tables import Column, Table

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
MAX_COLUMN_WIDTH = 260
ROOT = QModelIndex()
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def copy_cells(rows: Iterable[Iterable[object]]) -> None:
    """Put cells on the clipboard as tab-separated text, escaped so that none is a formula."""
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(
        map(escape_formula, r) for r in rows
    )
    QGuiApplication.clipboard().setText(text.getvalue())


class CopyingView(QTableView):
    """A compact table view whose selection can be copied."""

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        self.horizontalHeader().setHighlightSections(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        copy = action(
            self, "&Copy", self.copy, icon="content-copy", keys=QKeySequence.StandardKey.Copy
        )
        copy.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.addActions([copy, action(self, "Copy &all", self.copy_all)])

    def copy(self) -> None:
        raise NotImplementedError

    def copy_all(self) -> None:
        raise NotImplementedError


class _Rows(QAbstractTableModel):
    columns: Sequence[Column] = ()
    rows: Sequence[Sequence[Any]] = ()
    hints: Sequence[str] = ()
    arrows: Mapping[int, str] = MappingProxyType({})
    """The arrow before the sorted column's title. Qt's own would cover a right-aligned title."""
    totals: frozenset[int] = frozenset()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        value = self.rows[index.row()][index.column()]
        column = self.columns[index.column()]
        if role == Role.UserRole:
            return float("-inf" if value is None else value) if column.format else str(value or "")
        if role == Role.DisplayRole:
            return column.show(value)
        if role == Role.ToolTipRole and (self.hints or isinstance(value, str)):
            return tip(self.hints[index.row()] if self.hints else value)
        if role == Role.FontRole and index.row() in self.totals:
            bold = QFont()
            (bold).setBold(True)
            return bold
        return (RIGHT if column.format else LEFT) if role == Role.TextAlignmentRole else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        column = self.columns[section]
        answers: dict[int, Any] = {
            Role.DisplayRole: f"{self.arrows.get(section, '')}{column.title}",
            Role.ToolTipRole: tip(column.help) or None,
            Role.TextAlignmentRole: RIGHT if column.format else LEFT,
            Role.InitialSortOrderRole: int(column.format != "" and column.title != "#"),
        }
        return answers.get(role)


class TableView(CopyingView):
    """A view of a `Table`. Row numbers are indices into the table, however the user sorts it.

    With `fitted`, the last column shrinks so that the view never scrolls horizontally.
    """

    row_picked = Signal(int)
    """Emitted when the user selects a row. `select_row` does not emit it."""

    def __init__(self, *, fitted: bool = False) -> None:
        super().__init__()
        self._rows = _Rows(self)
        self._fitted = fitted
        self._shown = QSortFilterProxyModel(self, sortRole=Role.UserRole, filterKeyColumn=-1)
        self._shown.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._shown.setSourceModel(self._rows)
        self._selecting = self._sorted_by_user = False
        self.horizontalHeader().sectionClicked.connect(self._on_header)
        self.setModel(self._shown)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.horizontalHeader().setSortIndicatorClearable(True)
        self.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.horizontalHeader().setSortIndicatorShown(False)
        self.horizontalHeader().sortIndicatorChanged.connect(self._on_sorted)
        self.selectionModel().currentRowChanged.connect(self._on_current)

    @property
    def rows(self) -> Sequence[Sequence[Any]]:
        return self._rows.rows

    def set_table(self, table: Table) -> None:
        self._rows.beginResetModel()
        self._rows.rows = table.rows
        self._rows.columns = table.columns
        self._rows.hints = table.hints
        self._rows.totals = table.totals
        self._rows.endResetModel()
        header = self.horizontalHeader()
        last = len(table.columns) - 1
        for number, column in enumerate(table.columns):
            texts = nlargest(8, {column.show(row[number]) for row in table.rows}, key=len)
            width = self.fontMetrics().horizontalAdvance
            title = width(column.title)
            cell = max(map(width, texts), default=0)
            header.resizeSection(
                number, min(max(title + 28, cell + (32 if table.totals else 20)), MAX_COLUMN_WIDTH)
            )
        if self._fitted:
            header.setSectionResizeMode(last, QHeaderView.ResizeMode.Stretch)
        else:
            header.setStretchLastSection(not table.columns[last].format)

    def stretch_columns(self, numbers: Iterable[int]) -> None:
        """Let columns share the room that the others leave, so that nothing scrolls sideways."""
        for number in numbers:
            self.horizontalHeader().setSectionResizeMode(number, QHeaderView.ResizeMode.Stretch)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)

    def select_row(self, row: int | None) -> None:
        self._selecting = True
        self.setCurrentIndex(
            ROOT if row is None else self._shown.mapFromSource(self._rows.index(row, 0))
        )
        self._selecting = False

    def sort_descending(self, title: str) -> None:
        """Sort by the column with this title, unless the user has chosen an order."""
        titles = [column.title for column in self._rows.columns]
        if title in titles and not self._sorted_by_user:
            self.sortByColumn(titles.index(title), Qt.SortOrder.DescendingOrder)

    def search(self, text: str) -> None:
        self._shown.setFilterFixedString(text)

    def copy(self) -> None:
        copy_cells(self._cells(sorted(i.row() for i in self.selectionModel().selectedRows())))

    def copy_all(self) -> None:
        titles = [column.title for column in self._rows.columns]
        copy_cells([titles, *self._cells(range(self._shown.rowCount()))])

    def _cells(self, shown_rows: Iterable[int]) -> list[Sequence[Any]]:
        return [
            self.rows[self._shown.mapToSource(self._shown.index(r, 0)).row()] for r in shown_rows
        ]

    def _on_sorted(self, column: int, order: Qt.SortOrder) -> None:
        self._rows.arrows = {column: "▾ " if order == Qt.SortOrder.DescendingOrder else "▴ "}
        self.horizontalHeader().viewport().update()

    def _on_header(self) -> None:
        self._sorted_by_user = True

    def _on_current(self, index: QModelIndex) -> None:
        if index.isValid() and not self._selecting:
            self.row_picked.emit(self._shown.mapToSource(index).row())


class SmallTable(TableView):
    """An unsortable table that is as tall as its rows, for a page that scrolls as a whole."""

    def __init__(self) -> None:
        super().__init__()
        self.setSortingEnabled(False)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrap(True)
        rows = self.verticalHeader()
        rows.setMinimumSectionSize(rows.defaultSectionSize())
        self.horizontalHeader().sectionResized.connect(self._fit_height)

    def set_table(self, table: Table) -> None:
        super().set_table(table)
        header = self.horizontalHeader()
        header.setStretchLastSection(False)
        texts = [n for n, column in enumerate(table.columns) if not column.format]
        for number in range(len(table.columns)):
            stretches = number in (texts[1:] or texts)
            modes = QHeaderView.ResizeMode
            header.setSectionResizeMode(number, modes.Stretch if stretches else modes.Fixed)
        self.setVisible(bool(table.rows))
        self._fit_height()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        flags = Qt.TextFlag.TextWordWrap
        metrics = self.fontMetrics()
        for number, cells in enumerate(self.rows):
            heights = (
                metrics.boundingRect(0, 0, self.columnWidth(n) - 18, 0, flags, cell).height()
                for n, cell in enumerate(cells)
                if isinstance(cell, str)
            )
            self.setRowHeight(number, max(heights, default=0) + 7)
        header = self.horizontalHeader()
        header_height = 0 if header.isHidden() else header.sizeHint().height()
        self.setFixedHeight(self.verticalHeader().length() + header_height)
