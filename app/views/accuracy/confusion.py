"""The Accuracy panel: a confusion matrix whose cells filter the gallery."""

from collections import Counter
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from app.session import Session
from app.widgets import theme
from app.widgets.basics import Panel, button, label, tip
from app.widgets.layouts import column, holder, row
from app.widgets.table import ROOT, CopyingView, Index, Role, copy_cells
from engine.colours import ORANGE, SKY
from engine.vision import Confusion

_HINT = (
    "Drop a folder whose subfolders are named after the model's classes, such as free/ and busy/, "
    "and run all its images."
)


class AccuracyView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("view-grid-outline", "No accuracy yet", _HINT)
        self._session = session
        self.figure, self.detail = label("", "heading"), label("", "muted", wrap=True)
        font = self.figure.font()
        font.setPointSizeF(font.pointSizeF() * 2.2)
        self.figure.setFont(font)
        self.matrix = _Matrix()
        self._everything = button("Show all images", lambda: session.accuracy.show_cell(None))
        side = holder(
            column(
                self.figure, self.detail, None, row(self._everything, None), margin=10, spacing=2
            )
        )
        side.setFixedWidth(212)
        legend = label(
            "Rows: the folder's class. Columns: the prediction. Click a cell to see its images.",
            "muted",
            wrap=True,
        )
        self.set_content(row(side, column(legend, self.matrix, margin=8, spacing=2)))
        self.setFocusProxy(self.matrix)
        for signal in self.matrix.clicked, self.matrix.activated:
            signal.connect(self._on_cell)
        session.accuracy.changed.connect(self._refresh)
        session.gallery.shown_changed.connect(self._show_cell)

    def _refresh(self) -> None:
        counted = self._session.accuracy.confusion
        if not counted:
            self.show_empty("No accuracy yet", _HINT)
            return
        waiting = self._session.gallery.waiting
        lines = [f"{counted.correct:,} of {counted.total:,} are right."]
        lines += [f"{waiting:,} files have not run yet."] * (waiting > 0)
        lines += [f"{counted.skipped:,} failed or have no class."] * (counted.skipped > 0)
        self.figure.setText(f"{counted.accuracy:.1%}")
        self.detail.setText("\n".join([*lines, *counted.notes]))
        self.matrix.set_confusion(counted)
        self._show_cell()
        self.show_content()

    def _on_cell(self, index: QModelIndex) -> None:
        if counted := self._session.accuracy.confusion:
            self._session.accuracy.show_cell(
                (counted.rows[index.row()], counted.columns[index.column()])
            )
            self._session.notices.reveal("Images")

    def _show_cell(self) -> None:
        cell = self._session.gallery.filter.cell
        self._everything.setVisible(cell is not None)
        self.matrix.select(cell)


class _Counts(QAbstractTableModel):
    confusion = Confusion((), (), {}, 0)

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.confusion.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.confusion.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        truth, predicted = self.confusion.rows[index.row()], self.confusion.columns[index.column()]
        count = len(self.confusion.cells.get((truth, predicted), ()))
        if role == Role.BackgroundRole and count:
            colour = QColor(SKY if truth == predicted else ORANGE)
            colour.setAlphaF(0.18 + 0.5 * count / self.totals[truth])
            return colour
        answers: dict[int, Any] = {
            Role.DisplayRole: f"{count:,}",
            Role.ForegroundRole: None if count else QColor(theme.colours().muted),
            Role.TextAlignmentRole: Qt.AlignmentFlag.AlignCenter,
            Role.ToolTipRole: tip(
                f"{count:,} of {self.totals[truth]:,} {truth} taken for {predicted}"
            ),
        }
        return answers.get(role)

    def headerData(self, section: int, side: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        names = self.confusion.rows if side == Qt.Orientation.Vertical else self.confusion.columns
        if role == Role.DisplayRole:
            return names[section][:24]
        return tip(names[section]) if role == Role.ToolTipRole else None

    def set_confusion(self, confusion: Confusion) -> None:
        self.beginResetModel()
        self.confusion, self.totals = confusion, Counter[str]()
        for (truth, _), sources in confusion.cells.items():
            self.totals[truth] += len(sources)
        self.endResetModel()


class _Outlined(QStyledItemDelegate):
    """A selected cell keeps its colour, which tells right from wrong."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        selected = option.state & QStyle.StateFlag.State_Selected
        option.state &= ~QStyle.StateFlag.State_Selected
        super().paint(painter, option, index)
        if selected:
            painter.setPen(QPen(QColor(theme.colours().text), 2))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))


class _Matrix(CopyingView):
    def __init__(self) -> None:
        super().__init__()
        self._counts = _Counts(self)
        self.setModel(self._counts)
        self.setAccessibleName("Confusion matrix")
        self.setShowGrid(True)
        self.setAlternatingRowColors(False)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setItemDelegate(_Outlined(self))
        self.horizontalHeader().setDefaultSectionSize(84)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 12)

    def set_confusion(self, confusion: Confusion) -> None:
        self._counts.set_confusion(confusion)

    def select(self, cell: tuple[str, str] | None) -> None:
        counted = self._counts.confusion
        if cell and cell[0] in counted.rows and cell[1] in counted.columns:
            self.setCurrentIndex(
                self._counts.index(counted.rows.index(cell[0]), counted.columns.index(cell[1]))
            )
        else:
            self.clearSelection()

    def copy_all(self) -> None:
        counted = self._counts.confusion
        rows = ([name, *counts] for name, counts in zip(counted.rows, counted.counts, strict=True))
        copy_cells([["", *counted.columns], *rows])

    copy = copy_all
