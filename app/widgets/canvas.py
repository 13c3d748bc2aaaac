"""A picture with figures, which can be zoomed and panned."""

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
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QWidget

from app.widgets import theme
from app.widgets.painting import Painting, rectangle
from app.widgets.pixels import to_image
from engine.graph import Array
from engine.vision import OPACITY, Box, Figure

LARGEST_ZOOM = 64.0
SHARP_FROM = 3.0
"""From this many screen pixels for each of the picture's, pixels show as squares."""
GRIP = 8
"""How far from the line between before and after it can be taken."""


class Canvas(QWidget):
    """`zoom` is in logical screen pixels for each of the picture's. Lines and text do not zoom."""

    box_picked = Signal(object)
    """With a position in the findings, or None."""
    stepped = Signal(int)
    zoomed = Signal()
    divided = Signal(float)
    moved = Signal(object)
    """With itself, when it has been zoomed or panned."""

    def __init__(self, margin: int = 10) -> None:
        super().__init__(accessibleName="Image", focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.zoom, self._margin = 1.0, margin
        self.painting = Painting()
        self.opacity, self.divide = OPACITY, 0.5
        """Of what is translucent; and the share of the view that shows the picture as it was."""
        self._dividing = False
        self.picked: int | None = None
        self.captioned = True
        """If not, only the picked box has its label."""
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
        self.painting, self.picked = Painting(figures), picked
        self.update()

    def set_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.update()

    def set_divide(self, share: float) -> None:
        self.divide = min(max(share, 0), 1)
        self.update()

    def pick(self, position: int | None) -> None:
        self.picked = position
        self.update()

    def show_captions(self, shown: bool) -> None:
        self.captioned = shown
        self.update()

    def set_overlay(self, rgba: Array | None, box: Box = (0, 0, 0, 0)) -> None:
        self.overlay = None if rgba is None else (to_image(rgba), rectangle(box))
        self.update()

    def fit(self) -> None:
        self._look(self._fitting_zoom(), QRectF(QPointF(), self._size()).center())
        self._fitted = True

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        smallest = min(self._fitting_zoom(), 1 / self.devicePixelRatio())
        zoom = min(max(self.zoom * factor, smallest), max(LARGEST_ZOOM, self._fitting_zoom()))
        fixed = self.to_image(about)
        self._look(zoom, fixed + (self._centre - fixed) * (self.zoom / zoom))

    def follow(self, other: "Canvas") -> None:
        """Look where another canvas of the same picture does."""
        if self.isVisible() and other._size() == self._size():
            with QSignalBlocker(self):
                self._look(self._fitting_zoom() if other._fitted else other.zoom, other._centre)
            self.zoomed.emit()

    def actual_size(self) -> None:
        self.zoom_by(1 / (self.zoom * self.devicePixelRatio()))

    def to_image(self, point: QPointF) -> QPointF:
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
            self._paint_image(painter, area, image)
            self._paint_rasters(painter)
            view = QTransform(self.zoom, 0, 0, self.zoom, area.left(), area.top())
            self.painting.paint_areas(painter, view, self.picked, self.opacity)
            if self.overlay:
                painter.setClipRect(area)
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(self.to_screen(self.overlay[1]), self.overlay[0])
                painter.setClipping(False)
            self.painting.paint_lines(painter, view, self.picked, self._visible(), self.captioned)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._fitted:
            self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = self._dragged_to = event.position()
        near = abs(event.position().x() - self._dividing_line()) <= GRIP
        self._dividing = near and self.painting.has_successor

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dividing:
            self.set_divide(
                (event.position().x() - self._visible().left()) / self._visible().width()
            )
            self.divided.emit(self.divide)
        elif self._is_drag(event) or self._dragged_to != self._pressed_at:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self._look(self.zoom, self._centre - (event.position() - self._dragged_to) / self.zoom)
            self._dragged_to = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.unsetCursor()
        if self._dragged_to == self._pressed_at and event.button() == Qt.MouseButton.LeftButton:
            self.box_picked.emit(self.painting.finding_at(self.to_image(event.position())))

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

    def _visible(self) -> QRectF:
        return self.to_screen(QRectF(QPointF(), self._size())).intersected(QRectF(self.rect()))

    def _dividing_line(self) -> float:
        return self._visible().left() + self.divide * self._visible().width()

    def _paint_image(self, painter: QPainter, area: QRectF, image: QImage) -> None:
        smooth = area.width() * self.devicePixelRatio() < SHARP_FROM * image.width()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        painter.drawImage(area, image)

    def _paint_rasters(self, painter: QPainter) -> None:
        visible, x = self._visible(), self._dividing_line()
        for image, raster in self.painting.rasters:
            after = QRectF(QPointF(x, visible.top()), visible.bottomRight())
            painter.setClipRect(visible if raster.translucent else after)
            painter.setOpacity(self.opacity if raster.translucent else 1)
            self._paint_image(painter, self.to_screen(rectangle(raster.box)), image)
        painter.setClipping(False)
        painter.setOpacity(1)
        if self.painting.has_successor:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(QRectF(x - 1, visible.top(), 2, visible.height()), QColor("white"))
            painter.setPen(QPen(QColor("black"), 1))
            painter.setBrush(QColor("white"))
            painter.drawEllipse(QPointF(x, visible.center().y()), GRIP, GRIP)
            painter.setBrush(Qt.BrushStyle.NoBrush)
