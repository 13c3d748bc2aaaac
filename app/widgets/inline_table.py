"""A table that shows a widget right below one of its rows."""

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QWidget

from app.widgets.table import Index, TableView


class InlineTable(TableView):
    """The expanded row is made taller, and `inline` covers the part of it below its cells."""

    def __init__(self, inline: QWidget) -> None:
        self._expanded: int | None = None
        super().__init__()
        self._inline = inline
        self._row_height = self.verticalHeader().defaultSectionSize()
        self.setSortingEnabled(False)
        self.setVerticalScrollMode(TableView.ScrollMode.ScrollPerPixel)
        self.setItemDelegate(_FirstLine(self, self._row_height))
        inline.setParent(self.viewport())
        inline.hide()
        inline.installEventFilter(self)

    def expand(self, row: int) -> None:
        """Show the widget below this row, and scroll both into view."""
        if self._expanded not in (None, row):
            self.setRowHeight(self._expanded, self._row_height)
        self._expanded = row
        self._inline.show()
        self._fit_row()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest and watched is self._inline:
            self._fit_row()
        return super().eventFilter(watched, event)

    def updateGeometries(self) -> None:
        super().updateGeometries()
        self._place_inline()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self._place_inline()

    def _fit_row(self) -> None:
        if self._expanded is not None:
            self.setRowHeight(self._expanded, self._row_height + self._inline.sizeHint().height())
            self.updateGeometries()
            self.scrollTo(self.model().index(self._expanded, 0))

    def _place_inline(self) -> None:
        if self._expanded is not None:
            top = self.rowViewportPosition(self._expanded) + self._row_height
            height = self._inline.sizeHint().height()
            self._inline.setGeometry(0, top, self.viewport().width(), height)


class _FirstLine(QStyledItemDelegate):
    """Paints each cell at the top of its row."""

    def __init__(self, parent: QObject, height: int) -> None:
        super().__init__(parent)
        self._height = height

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        first_line = QStyleOptionViewItem(option)
        area = first_line.rect
        area.setHeight(min(area.height(), self._height))
        first_line.rect = area
        super().paint(painter, first_line, index)
