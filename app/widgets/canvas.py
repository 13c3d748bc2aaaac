"""A picture with boxes, which can be zoomed and panned."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, QSignalBlocker, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QWidget

from app.widgets import theme
from app.widgets.pixels import to_image
from engine.colours import ink_on
from engine.graph import Array
from engine.vision import Box, Figure, Outline, caption_place

LARGEST_ZOOM = 64.0
SHARP_FROM = 3.0
"""From this many screen pixels for each of the picture's, pixels show as squares."""
MOST_CAPTIONS = 60


class Canvas(QWidget):
    """`zoom` is in logical screen pixels for each of the picture's. Lines and text do not zoom."""

    box_picked = Signal(object)
    """With a position in the findings, or None."""
    stepped = Signal(int)
    zoomed = Signal()
    moved = Signal(object)
    """With itself, when it has been zoomed or panned."""

    def __init__(self, margin: int = 10) -> None:
        super().__init__(accessibleName="Image", focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.zoom, self._margin = 1.0, margin
        self.outlines: dict[int, Outline] = {}
        self.picked: int | None = None
        self.captioned = True
        """If not, only the picked box has its label."""
        self.captions: dict[int, QRectF] = {}
        """Where each was last drawn."""
        self.overlay: tuple[QImage, QRectF] | None = None
        self._levels: list[QImage] = []
        self._centre = QPointF()
        """The point of the picture that is in the middle of the widget."""
        self._fitted = True
        self._pressed_at = self._dragged_to = QPointF()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(60, 60)

    def set_picture(self, levels: Sequence[Array]) -> None:
        """The picture, and any smaller copies. One of the same size keeps the zoom."""
        before = self._size()
        self._levels = [to_image(level) for level in levels]
        if self._fitted or self._size() != before:
            self.fit()
        self.update()

    def set_figures(self, figures: Sequence[Figure], picked: int | None) -> None:
        self.outlines = {each.finding: each for each in figures if isinstance(each, Outline)}
        self.picked = picked
        self.update()

    def pick(self, position: int | None) -> None:
        self.picked = position
        self.update()

    def show_captions(self, shown: bool) -> None:
        self.captioned = shown
        self.update()

    def set_overlay(self, rgba: Array | None, box: Box = (0, 0, 0, 0)) -> None:
        self.overlay = None if rgba is None else (to_image(rgba), _rectangle(box))
        self.update()

    def fit(self) -> None:
        self._look(self._fitting_zoom(), QRectF(QPointF(), self._size()).center())
        self._fitted = True

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        smallest = min(self._fitting_zoom(), 1 / self.devicePixelRatio())
        zoom = min(max(self.zoom * factor, smallest), max(LARGEST_ZOOM, self._fitting_zoom()))
        fixed = self.to_picture(about)
        self._look(zoom, fixed + (self._centre - fixed) * (self.zoom / zoom))

    def follow(self, other: "Canvas") -> None:
        """Look where another canvas of the same picture does."""
        if self.isVisible() and other._size() == self._size():
            with QSignalBlocker(self):
                self._look(self._fitting_zoom() if other._fitted else other.zoom, other._centre)
            self.zoomed.emit()

    def actual_size(self) -> None:
        self.zoom_by(1 / (self.zoom * self.devicePixelRatio()))

    def to_picture(self, point: QPointF) -> QPointF:
        return (point - QRectF(self.rect()).center()) / self.zoom + self._centre

    def to_screen(self, area: QRectF) -> QRectF:
        corner = (area.topLeft() - self._centre) * self.zoom + QRectF(self.rect()).center()
        return QRectF(corner, area.size() * self.zoom)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.colours().canvas))
            if not self._levels:
                return
            area = self.to_screen(QRectF(QPointF(), self._size()))
            needed = area.width() * self.devicePixelRatio()
            image = next((i for i in self._levels[::-1] if i.width() >= needed), self._levels[0])
            smooth = needed < SHARP_FROM * image.width()
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
            painter.drawImage(area, image)
            if self.overlay:
                painter.setClipRect(area)
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(self.to_screen(self.overlay[1]), self.overlay[0])
                painter.setClipping(False)
            self._paint_boxes(painter, area.intersected(QRectF(self.rect())))

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._fitted:
            self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = self._dragged_to = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._is_drag(event) or self._dragged_to != self._pressed_at:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self._look(self.zoom, self._centre - (event.position() - self._dragged_to) / self.zoom)
            self._dragged_to = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.unsetCursor()
        if self._dragged_to == self._pressed_at and event.button() == Qt.MouseButton.LeftButton:
            under = [
                (a.width() * a.height(), n)
                for n, a in self._boxes()
                if a.contains(event.position())
            ]
            self.box_picked.emit(min(under)[1] if under else None)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys = Qt.Key
        arrows: dict[int, tuple[int, int]] = {
            keys.Key_Left: (-1, 0), keys.Key_Right: (1, 0),
            keys.Key_Up: (0, -1), keys.Key_Down: (0, 1),
        }  # fmt: skip
        if not (way := arrows.get(event.key())):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._look(self.zoom, self._centre + QPointF(*way) * (60 / self.zoom))
        else:
            self.stepped.emit(sum(way))

    def _size(self) -> QSizeF:
        return QSizeF(self._levels[0].size()) if self._levels else QSizeF(1, 1)

    def _fitting_zoom(self) -> float:
        size, room = self._size(), self.size() - QSize(2, 2) * self._margin
        return max(min(room.width() / size.width(), room.height() / size.height()), 1e-6)

    def _look(self, zoom: float, centre: QPointF) -> None:
        """No more of the background comes into view than must."""

        def held(at: float, extent: float, room: int) -> float:
            half = min((room / 2 - self._margin) / zoom, extent / 2)
            return min(max(at, half), extent - half)

        size = self._size()
        x = held(centre.x(), size.width(), self.width())
        self._centre = QPointF(x, held(centre.y(), size.height(), self.height()))
        self.zoom, self._fitted = zoom, zoom == self._fitting_zoom()
        self.zoomed.emit()
        self.moved.emit(self)
        self.update()

    def _is_drag(self, event: QMouseEvent) -> bool:
        moved = event.position() - self._pressed_at
        return moved.manhattanLength() >= QApplication.startDragDistance()

    def _boxes(self) -> list[tuple[int, QRectF]]:
        """On screen, with the best last and the picked one after that."""
        boxes = [(n, self.to_screen(_rectangle(each.bounds))) for n, each in self.outlines.items()]
        return sorted(boxes, key=lambda box: (box[0] == self.picked, -box[0]))

    def _paint_boxes(self, painter: QPainter, visible: QRectF) -> None:
        boxes = [(n, area) for n, area in self._boxes() if area.intersects(visible)]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, len(boxes) <= MOST_CAPTIONS)
        for n, area in boxes:
            painter.setOpacity(1 if self.picked in (None, n) else 0.45)
            colour, width = QColor(*self.outlines[n].colour), 3 if n == self.picked else 2
            painter.setPen(
                QPen(QColor(255, 255, 255) if n == self.picked else QColor(0, 0, 0, 70), width + 2)
            )
            painter.drawRect(area)
            painter.setPen(QPen(colour, width))
            painter.drawRect(area)
        self._paint_captions(painter, boxes[::-1][:MOST_CAPTIONS], visible)

    def _paint_captions(
        self, painter: QPainter, boxes: list[tuple[int, QRectF]], visible: QRectF
    ) -> None:
        """The better box has the first choice of a place. One that finds none goes without."""
        metrics, taken, self.captions = self.fontMetrics(), list[Box](), {}
        for n, area in (box for box in boxes if self.captioned or box[0] == self.picked):
            outline = self.outlines[n]
            text = metrics.elidedText(outline.caption, Qt.TextElideMode.ElideMiddle, 220)
            size = metrics.horizontalAdvance(text) + 8, metrics.height() + 2
            if text and (found := caption_place(_edges(area), *size, _edges(visible), taken)):
                self.captions[n] = place = _rectangle(found)
                painter.setOpacity(1 if self.picked in (None, n) else 0.75)
                painter.fillRect(place, QColor(*outline.colour))
                painter.setOpacity(1)
                painter.setPen(QColor(ink_on(*outline.colour)))
                painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)


def _edges(area: QRectF) -> Box:
    return round(area.left()) - 1, round(area.top()), round(area.right()) + 1, round(area.bottom())


def _rectangle(box: Box) -> QRectF:
    return QRectF(QPointF(*box[:2]), QPointF(*box[2:]))
