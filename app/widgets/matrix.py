"""A confusion matrix. Rows are the truth, and columns the prediction."""

from collections import Counter
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from app.widgets import theme
from app.widgets.basics import tip
from app.widgets.table import ROOT, CopyingView, Index, Role, copy_cells
from engine.colours import ORANGE, SKY
from engine.vision import Confusion

_MAX_STRETCHED_COLUMNS = 12


class _Counts(QAbstractTableModel):
    confusion = Confusion((), (), {}, 0)

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.confusion.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.confusion.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        truth = self.confusion.rows[index.row()]
        predicted = self.confusion.columns[index.column()]
        count = len(self.confusion.cells.get((truth, predicted), ()))
        if role == Role.BackgroundRole and count:
            colour = QColor(SKY if truth == predicted else ORANGE)
            colour.setAlphaF(0.18 + 0.5 * count / self.totals[truth])
            return colour
        answers: dict[int, Any] = {
            Role.DisplayRole: f"{count:,}" if count else "",
            Role.TextAlignmentRole: Qt.AlignmentFlag.AlignCenter,
            Role.ToolTipRole: tip(
                f"{count:,} of {self.totals[truth]:,} {truth} taken for {predicted}"
            ),
        }
        return answers.get(role)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        names = (
            self.confusion.rows
            if orientation == Qt.Orientation.Vertical
            else self.confusion.columns
        )
        if role == Role.DisplayRole:
            return names[section][:24]
        return tip(names[section]) if role == Role.ToolTipRole else None

    def set_confusion(self, confusion: Confusion) -> None:
        self.beginResetModel()
        self.confusion = confusion
        self.totals = Counter[str]()
        for (truth, _), sources in confusion.cells.items():
            self.totals[truth] += len(sources)
        self.endResetModel()


class _Outlined(QStyledItemDelegate):
    """Outlines the selected cell, so that it keeps the colour that marks it right or wrong."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        selected = option.state & QStyle.StateFlag.State_Selected
        option.state &= ~QStyle.StateFlag.State_Selected
        super().paint(painter, option, index)
        if selected:
            painter.setPen(QPen(QColor(theme.colours().text), 2))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))


class Matrix(CopyingView):
    cell_picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._counts = _Counts(self)
        self.setModel(self._counts)
        self.setAccessibleName("Confusion matrix")
        self.setShowGrid(True)
        self.setAlternatingRowColors(False)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setItemDelegate(_Outlined(self))
        self.horizontalHeader().setDefaultSectionSize(76)
        self.horizontalHeader().setMaximumSectionSize(130)
        for signal in self.clicked, self.activated:
            signal.connect(self._on_cell)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 12)

    def set_confusion(self, confusion: Confusion) -> None:
        self._counts.set_confusion(confusion)
        fits = len(confusion.columns) <= _MAX_STRETCHED_COLUMNS
        modes = QHeaderView.ResizeMode
        self.horizontalHeader().setSectionResizeMode(modes.Stretch if fits else modes.Interactive)

    def _on_cell(self, index: QModelIndex) -> None:
        counted = self._counts.confusion
        self.cell_picked.emit((counted.rows[index.row()], counted.columns[index.column()]))

    def copy_all(self) -> None:
        counted = self._counts.confusion
        rows = ([name, *counts] for name, counts in zip(counted.rows, counted.counts, strict=True))
        copy_cells([["", *counted.columns], *rows])

    copy = copy_all
