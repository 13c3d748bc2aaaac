"""A widget that shows an image with a prediction drawn over it, and can be zoomed and panned."""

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
from app.widgets.painting import Painting, paint_grid, rectangle
from app.widgets.pixels import to_image
from app.widgets.zoom import wheel_zoom
from engine.graph import Array
from engine.vision import OPACITY, Box, Figure, Grid

MAX_ZOOM = 64.0
SHARP_FROM = 3.0
"""At this many screen pixels per image pixel or more, pixels are drawn as squares."""
GRIP = 8
"""The before/after divider can be grabbed within this many pixels."""


class Canvas(QWidget):
    """An image view. `zoom` is in logical screen pixels per image pixel.

    Line widths and text do not change with the zoom.
    """

    box_picked = Signal(object)
    """Emitted with the index of the finding that was clicked, or with None."""
    stepped = Signal(int)
    zoomed = Signal()
    divided = Signal(float)
    moved = Signal(object)
    """Emitted with this canvas after it has been zoomed or panned."""

    def __init__(self, margin: int = 10) -> None:
        super().__init__(accessibleName="Image", focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.zoom = 1.0
        self._margin = margin
        self.painting = Painting()
        self.opacity = OPACITY
        """The opacity of masks and other translucent figures."""
        self.divide = 0.5
        """The fraction of the view that shows the input image, left of the output image."""
        self._dividing = False
        self.picked: int | None = None
        self.captioned = True
        """Whether every box has a caption. If false, only the selected box has one."""
        self.overlay: tuple[QImage, QRectF] | None = None
        self.grid: Grid | None = None
        self._levels: list[QImage] = []
        self._centre = QPointF()
        """The point of the image that is in the middle of the widget."""
        self._fitted = True
        self._pressed_at = self._dragged_to = QPointF()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(60, 60)

    def set_image(self, levels: Sequence[Array]) -> None:
        """Show an image, given with any smaller copies.

        The zoom is kept if the size is the same.
        """
        before = self._size()
        self._levels = [to_image(level) for level in levels]
        if self._fitted or self._size() != before:
            self.fit()
        self.update()

    def set_figures(self, figures: Sequence[Figure], picked: int | None) -> None:
        self.painting = Painting(figures)
        self.picked = picked
        self.update()

    def set_grid(self, grid: Grid | None) -> None:
        self.grid = grid
        self.update()

    def set_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.update()

    def set_divide(self, fraction: float) -> None:
        self.divide = min(max(fraction, 0), 1)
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
        self._set_view(self._fitting_zoom(), QRectF(QPointF(), self._size()).center())
        self._fitted = True

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        smallest = min(self._fitting_zoom(), 1 / self.devicePixelRatio())
        zoom = min(max(self.zoom * factor, smallest), max(MAX_ZOOM, self._fitting_zoom()))
        fixed = self.to_image(about)
        self._set_view(zoom, fixed + (self._centre - fixed) * (self.zoom / zoom))

    def follow(self, other: "Canvas") -> None:
        """Copy the zoom and position of another canvas that shows an image of the same size."""
        if self.isVisible() and other._size() == self._size():
            with QSignalBlocker(self):
                self._set_view(self._fitting_zoom() if other._fitted else other.zoom, other._centre)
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
            if self.grid:
                paint_grid(painter, view, self.grid, self._visible())
            self.painting.paint_lines(painter, view, self.picked, self._visible(), self.captioned)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._fitted:
            self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(wheel_zoom(event), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = self._dragged_to = event.position()
        near = abs(event.position().x() - self._dividing_line()) <= GRIP
        self._dividing = near and self.painting.has_output_image

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dividing:
            self.set_divide(
                (event.position().x() - self._visible().left()) / self._visible().width()
            )
            self.divided.emit(self.divide)
        elif self._is_drag(event) or self._dragged_to != self._pressed_at:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self._set_view(
                self.zoom, self._centre - (event.position() - self._dragged_to) / self.zoom
            )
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
        if not (direction := arrows.get(event.key())):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._set_view(self.zoom, self._centre + QPointF(*direction) * (60 / self.zoom))
        else:
            self.stepped.emit(sum(direction))

    def _size(self) -> QSizeF:
        return QSizeF(self._levels[0].size()) if self._levels else QSizeF(1, 1)

    def _fitting_zoom(self) -> float:
        size = self._size()
        room = self.size() - QSize(2, 2) * self._margin
        return max(min(room.width() / size.width(), room.height() / size.height()), 1e-6)

    def _set_view(self, zoom: float, centre: QPointF) -> None:
        """Set the zoom and the centre, clamped so that as little background as possible shows."""

        def clamped(at: float, extent: float, room: int) -> float:
            half = min((room / 2 - self._margin) / zoom, extent / 2)
            return min(max(at, half), extent - half)

        size = self._size()
        x = clamped(centre.x(), size.width(), self.width())
        self._centre = QPointF(x, clamped(centre.y(), size.height(), self.height()))
        self.zoom = zoom
        self._fitted = zoom == self._fitting_zoom()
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
        visible = self._visible()
        x = self._dividing_line()
        for image, raster in self.painting.rasters:
            after = QRectF(QPointF(x, visible.top()), visible.bottomRight())
            painter.setClipRect(visible if raster.translucent else after)
            painter.setOpacity(self.opacity if raster.translucent else 1)
            self._paint_image(painter, self.to_screen(rectangle(raster.box)), image)
        painter.setClipping(False)
        painter.setOpacity(1)
        if self.painting.has_output_image:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(QRectF(x - 1, visible.top(), 2, visible.height()), QColor("white"))
            painter.setPen(QPen(QColor("black"), 1))
            painter.setBrush(QColor("white"))
            painter.drawEllipse(QPointF(x, visible.center().y()), GRIP, GRIP)
            painter.setBrush(Qt.BrushStyle.NoBrush)
