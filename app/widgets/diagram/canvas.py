"""A network's diagram, which scrolls and zooms. Only what is in view is painted."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView, QToolTip

from app.widgets import theme
from app.widgets.basics import named, tip
from app.widgets.diagram.painting import DiagramPainter, area_of
from app.widgets.zoom import wheel_zoom
from engine.colours import text_colour_on
from engine.graph import Array
from engine.profiling import Group
from engine.reports import LINE_HEIGHT, PADDING, Box, Diagram, Wire

MIN_ZOOM = 0.04
MAX_ZOOM = 3.0
MAX_FITTED_ZOOM = 1.3
MIN_READABLE_ZOOM = 0.4
"""Below this zoom, text is not drawn and edges are straight lines."""
COMFORTABLE_ZOOM = 0.85
"""When a block of the overview is unfolded, the zoom rises to at least this."""
MARGIN = 10


class DiagramCanvas(QGraphicsView):
    layer_picked = Signal(int)
    block_picked = Signal(object)
    block_toggled = Signal(object)
    content_changed = Signal()
    view_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        named(self, "Graph").setScene(QGraphicsScene(self))
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        self.diagram: Diagram | None = None
        self.fills: Mapping[str, str] = {}
        self.marked: Box | None = None
        self.is_fitted = False
        """Whether the zoom follows the window's size, so that the whole diagram stays in view."""
        self._layer: int | None = None
        self._boxes = self._wires = self._labels = np.zeros((0, 4))
        self._pressed_at = QPointF()

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    @property
    def visible_area(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    def set_diagram(self, diagram: Diagram, fit: bool = False) -> None:
        """Show a diagram, and with `fit` the whole of it.

        Otherwise the marked box, or the first visible one, keeps its position if it can.
        """
        seen = (
            [self.diagram.boxes[n] for n in _within(self._boxes, self.visible_area)]
            if self.diagram
            else []
        )
        anchor = self.marked if self.marked in seen else next(iter(seen), None)
        before = _top(anchor) - self.visible_area.center() if anchor else None
        self.diagram = diagram
        self.marked = None
        self._boxes = np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in diagram.boxes])
        self._wires = np.array([_bounds(wire) for wire in diagram.wires]).reshape(-1, 4)
        corners = [(x.x, x.y, x.x + x.width, x.y + x.height) for x in diagram.labels]
        self._labels = np.array(corners).reshape(-1, 4)
        whole = QRectF(0, 0, diagram.width, diagram.height)
        self.setSceneRect(whole.adjusted(-MARGIN, MARGIN, MARGIN, 0))
        if self.is_fitted and not fit:
            self.zoom_by(max(COMFORTABLE_ZOOM / self.zoom, 1))
        same = (
            b
            for b in diagram.boxes
            if anchor and (b.group.key, b.group.title) == (anchor.group.key, anchor.group.title)
        )
        if fit:
            self.fit()
        elif (after := next(same, None)) and before is not None:
            self.centerOn(_top(after) - before)
        else:
            self.centerOn(_top(diagram.boxes[0]))
        self.viewport().update()
        self.content_changed.emit()

    def set_fills(self, fills: Mapping[str, str]) -> None:
        self.fills = fills
        self.viewport().update()
        self.content_changed.emit()

    def mark(self, layer: int | None, block: Group | None) -> None:
        """Highlight a layer or a block, and scroll to it."""
        boxes = self.diagram.boxes if self.diagram else []
        holding = (b for b in boxes if b.form != "frame" and layer in b.group.layers)
        self._layer = layer
        self.marked = next((b for b in boxes if b.group is block), next(holding, None))
        if self.marked:
            top = _top(self.marked) + QPointF(0, LINE_HEIGHT)
            if not self.visible_area.contains(top):
                self.centerOn(top)
        self.viewport().update()
        self.view_changed.emit()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        middle = self.visible_area.center()
        zoom = min(max(self.zoom * factor, MIN_ZOOM), MAX_ZOOM)
        fixed = middle if about is None else self.mapToScene(about.toPoint())
        centre = fixed + (middle - fixed) * (self.zoom / zoom)
        self.setTransform(QTransform.fromScale(zoom, zoom))
        self.centerOn(centre)
        self.is_fitted = False
        self.view_changed.emit()

    def fit(self) -> None:
        whole = self.sceneRect()
        room = self.maximumViewportSize()
        fitting = min(room.width() / whole.width(), room.height() / whole.height(), MAX_FITTED_ZOOM)
        self.zoom_by(0.99 * fitting / self.zoom)
        self.is_fitted = True

    def actual_size(self) -> None:
        self.zoom_by(1 / self.zoom)

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        scheme = theme.colours()
        detailed = self.zoom >= MIN_READABLE_ZOOM
        painter.fillRect(rect, QColor(scheme.base))
        if not self.diagram:
            return
        area = QRectF(rect)
        paint = DiagramPainter(painter, self.font(), detailed)
        boxes = [self.diagram.boxes[n] for n in _within(self._boxes, area)]
        tint = QColor(scheme.muted)
        tint.setAlpha(20)
        for box in (box for box in boxes if box.form == "frame"):
            paint.box(box, tint, scheme.text, None)
        for n in _within(self._wires, area):
            paint.wire(self.diagram.wires[n])
        for box in (box for box in boxes if box.form != "frame"):
            fill = QColor(self.fills.get(box.group.key, scheme.raised))
            paint.box(box, fill, text_colour_on(fill.red(), fill.green(), fill.blue()), self._layer)
        for n in _within(self._labels, area) if detailed else ():
            paint.label(self.diagram.labels[n])
        if self.marked:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(QColor(scheme.accent), 3 / min(self.zoom, 1)))
            painter.drawRoundedRect(area_of(self.marked).adjusted(-3, -3, 3, 3), 8, 8)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.is_fitted:
            self.fit()
        self.view_changed.emit()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.view_changed.emit()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            box = self._box_at(self.mapToScene(event.pos()))
            QToolTip.showText(event.globalPos(), tip(box.group.title) if box else "", self)
            return True
        return super().viewportEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(wheel_zoom(event), event.position())
        else:
            super().wheelEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        moved = (event.position() - self._pressed_at).manhattanLength()
        point = self.mapToScene(event.position().toPoint())
        if moved < QApplication.startDragDistance() and (box := self._box_at(point)):
            self._pick(box, int((point.y() - box.line_top(0)) // LINE_HEIGHT))
            if (
                box.group.children
                and point.x() < box.x + 3 * PADDING
                and point.y() < box.line_top(1)
            ):
                self.block_toggled.emit(box.group)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        # The release that follows must not count as a click on the box that moves under it.
        self._pressed_at = QPointF(-100, -100)
        box = self._box_at(self.mapToScene(event.position().toPoint()))
        if box and box.group.children:
            self.block_toggled.emit(box.group)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        boxes = self.diagram.boxes if self.diagram else []
        key = event.key()
        if boxes and key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            step = 1 if key == Qt.Key.Key_Down else -1
            index = boxes.index(self.marked) + step if self.marked else 0
            self._pick(boxes[min(max(index, 0), len(boxes) - 1)], 0)
        elif (
            key in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            and self.marked
            and self.marked.group.children
        ):
            self.block_toggled.emit(self.marked.group)
        else:
            super().keyPressEvent(event)

    def _box_at(self, point: QPointF) -> Box | None:
        found = _within(self._boxes, QRectF(point, point))
        return self.diagram.boxes[found[-1]] if self.diagram and found else None

    def _pick(self, box: Box, line: int) -> None:
        if box.group.children:
            self.block_picked.emit(box.group)
        else:
            layers = [each.layer for each in box.lines if each.layer is not None]
            self.layer_picked.emit(layers[min(max(line - 1, 0), len(layers) - 1)])


def _within(bounds: Array, area: QRectF) -> list[int]:
    """Return the indices of the rectangles in `bounds` that intersect `area`."""
    left, top, right, bottom = bounds.T
    across = (right >= area.left() - 4) & (left <= area.right() + 4)
    return np.flatnonzero(across & (bottom >= area.top()) & (top <= area.bottom())).tolist()


def _bounds(wire: Wire) -> tuple[float, ...]:
    xs, ys = zip(*wire.points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _top(box: Box) -> QPointF:
    return QPointF(box.x + box.width / 2, box.y)
