"""A grid of thumbnails, each with two lines of text."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QRect, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QListView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
)

from app.widgets import theme
from app.widgets.basics import named, tip
from app.widgets.pixels import to_image
from app.widgets.table import LEFT, Index
from engine.graph import Array

_NARROWEST_TILE = 140
_WIDEST_TILE = 190
_TILES_ACROSS = 6
"""Tiles grow with the view, up to their greatest width, to keep about this many in a row."""
_IMAGE_ASPECT = 0.75
_PADDING = 4


class Tile(NamedTuple):
    pixels: Array | None
    """The thumbnail, or None while it is being read."""
    title: str
    subtitle: str
    hint: str
    badge: str = ""
    """The name of an icon for the corner of the image."""


class TileGrid(QListView):
    """Asks `tile_at` only for the tiles that it paints, so it can hold very many."""

    picked = Signal(int)
    opened = Signal(int)
    """Emitted after a double click, or the Enter key."""

    def __init__(self, name: str, tile_at: Callable[[int], Tile]) -> None:
        super().__init__()
        named(self, name)
        self.tile_at = tile_at
        self._names = QStringListModel(self)
        self.setModel(self._names)
        self.setItemDelegate(_TilePainter(self))
        self.setUniformItemSizes(True)
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.selectionModel().currentChanged.connect(self._on_current)
        self.doubleClicked.connect(lambda index: self.opened.emit(index.row()))

    def set_names(self, names: list[str]) -> None:
        """Show a tile for each name, and pick the first. A screen reader says the names."""
        self._names.setStringList(names)
        self.setCurrentIndex(self._names.index(0))
        self.scrollToTop()

    def resizeEvent(self, event: QResizeEvent) -> None:
        room = self.viewport().width() - 1
        wanted = min(max(room // _TILES_ACROSS, _NARROWEST_TILE), _WIDEST_TILE)
        width = max(room // max(room // wanted, 1), 1)
        text_height = 2 * self.fontMetrics().height()
        self.setGridSize(QSize(width, round(_IMAGE_ASPECT * width) + text_height + 2 * _PADDING))
        super().resizeEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self.opened.emit(self.currentIndex().row())
        else:
            super().keyPressEvent(event)

    def _on_current(self, index: QModelIndex) -> None:
        if index.isValid():
            self.picked.emit(index.row())


class _TilePainter(QStyledItemDelegate):
    def __init__(self, grid: TileGrid) -> None:
        super().__init__(grid)
        self._grid = grid

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        tile = self._grid.tile_at(index.row())
        scheme = theme.colours()
        metrics = option.fontMetrics
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(scheme.selection))
            painter.setPen(QColor(scheme.accent))
            painter.drawRect(option.rect.adjusted(0, 0, -1, -1))
        inner = option.rect.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING)
        frame = inner.adjusted(0, 0, 0, -2 * metrics.height() - 2)
        painter.fillRect(frame, QColor(scheme.canvas))
        if tile.pixels is not None:
            image = to_image(tile.pixels)
            size = image.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio)
            target = QRect(frame.topLeft(), size)
            target.moveCenter(frame.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(target, image)
        if tile.badge:
            corner = QRect(frame.right() - 21, frame.top(), 22, 22)
            painter.fillRect(corner, QColor(scheme.base))
            theme.icon(tile.badge, "warning").paint(painter, corner.adjusted(2, 2, -2, -2))
        line = QRect(inner.left(), frame.bottom() + 3, inner.width(), metrics.height())
        for text, colour in (tile.title, scheme.text), (tile.subtitle, scheme.muted):
            painter.setPen(QColor(colour))
            elided = metrics.elidedText(text, Qt.TextElideMode.ElideRight, line.width())
            painter.drawText(line, LEFT, elided)
            line.translate(0, line.height())
        painter.restore()

    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: Index
    ) -> bool:
        if index.isValid():
            QToolTip.showText(event.globalPos(), tip(self._grid.tile_at(index.row()).hint), view)
        return True
