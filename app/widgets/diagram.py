"""A network's diagram, which scrolls and zooms. Only what is in view is painted."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView

from app.widgets import theme
from app.widgets.basics import named
from app.widgets.table import LEFT, RIGHT
from app.widgets.zoom import wheel_zoom
from engine.colours import text_colour_on
from engine.graph import Array
from engine.profiling import Group
from engine.reports import FONT_PX, LINE_HEIGHT, PADDING, Box, Diagram, Wire

MIN_ZOOM = 0.04
MAX_ZOOM = 3.0
MIN_READABLE_ZOOM = 0.4
"""Below this zoom, text is not drawn and edges are straight lines."""
MARGIN = 24


class DiagramCanvas(QGraphicsView):
    layer_picked = Signal(int)
    block_picked = Signal(object)
    block_toggled = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        named(self, "Graph").setScene(QGraphicsScene(self))
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        self.diagram: Diagram | None = None
        self.fills: Mapping[str, str] = {}
        self.marked: Box | None = None
        self._layer: int | None = None
        self._boxes = self._wires = np.zeros((0, 4))
        self._pressed_at = QPointF()
        self._font = QFont(self.font())
        self._bold = QFont(self.font())
        for font in self._font, self._bold:
            font.setPixelSize(FONT_PX)
        self._bold.setWeight(QFont.Weight.DemiBold)

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    def set_diagram(self, diagram: Diagram) -> None:
        """Show a diagram.

        The marked box, or the first visible one, keeps its position if it can.
        """
        seen = (
            [self.diagram.boxes[n] for n in _within(self._boxes, self._view())]
            if self.diagram
            else []
        )
        anchor = self.marked if self.marked in seen else next(iter(seen), None)
        before = _top(anchor) - self._view().center() if anchor else None
        self.diagram = diagram
        self.marked = None
        self._boxes = np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in diagram.boxes])
        self._wires = np.array([_bounds(wire) for wire in diagram.wires]).reshape(-1, 4)
        whole = QRectF(0, 0, diagram.width, diagram.height)
        self.setSceneRect(whole.adjusted(-MARGIN, 0, MARGIN, MARGIN))
        same = (
            b
            for b in diagram.boxes
            if anchor and (b.group.key, b.group.title) == (anchor.group.key, anchor.group.title)
        )
        if (after := next(same, None)) and before is not None:
            self.centerOn(_top(after) - before)
        else:
            self.centerOn(_top(diagram.boxes[0]))
        self.viewport().update()

    def set_fills(self, fills: Mapping[str, str]) -> None:
        self.fills = fills
        self.viewport().update()

    def mark(self, layer: int | None, block: Group | None) -> None:
        """Highlight a layer or a block, and scroll to it."""
        boxes = self.diagram.boxes if self.diagram else []
        holding = (b for b in boxes if b.form != "frame" and layer in b.group.layers)
        self._layer = layer
        self.marked = next((b for b in boxes if b.group is block), next(holding, None))
        if self.marked:
            top = _top(self.marked) + QPointF(0, LINE_HEIGHT)
            if not self._view().contains(top):
                self.centerOn(top)
        self.viewport().update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        middle = self._view().center()
        zoom = min(max(self.zoom * factor, MIN_ZOOM), MAX_ZOOM)
        fixed = middle if about is None else self.mapToScene(about.toPoint())
        centre = fixed + (middle - fixed) * (self.zoom / zoom)
        self.setTransform(QTransform.fromScale(zoom, zoom))
        self.centerOn(centre)

    def fit(self) -> None:
        whole = self.sceneRect()
        room = self.maximumViewportSize()
        fitting = min(room.width() / whole.width(), room.height() / whole.height(), 1)
        self.zoom_by(0.99 * fitting / self.zoom)

    def actual_size(self) -> None:
        self.zoom_by(1 / self.zoom)

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        scheme = theme.colours()
        detailed = self.zoom >= MIN_READABLE_ZOOM
        painter.fillRect(rect, QColor(scheme.base))
        if not self.diagram:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, detailed)
        boxes = [self.diagram.boxes[n] for n in _within(self._boxes, QRectF(rect))]
        for box in (box for box in boxes if box.form == "frame"):
            tint = QColor(scheme.muted)
            (tint).setAlpha(20)
            self._paint_box(painter, box, tint, scheme.text, detailed)
        painter.setPen(QPen(QColor(scheme.muted), 1.2 if detailed else 0))
        for n in _within(self._wires, QRectF(rect)):
            _paint_wire(painter, self.diagram.wires[n], detailed)
        for box in (box for box in boxes if box.form != "frame"):
            fill = QColor(self.fills.get(box.group.key, scheme.raised))
            self._paint_box(
                painter, box, fill, text_colour_on(fill.red(), fill.green(), fill.blue()), detailed
            )
        if self.marked:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(QColor(scheme.accent), 3 / min(self.zoom, 1)))
            painter.drawRoundedRect(_area(self.marked).adjusted(-3, -3, 3, 3), 8, 8)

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

    def _view(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    def _box_at(self, point: QPointF) -> Box | None:
        found = _within(self._boxes, QRectF(point, point))
        return self.diagram.boxes[found[-1]] if self.diagram and found else None

    def _pick(self, box: Box, line: int) -> None:
        if box.group.children:
            self.block_picked.emit(box.group)
        else:
            self.layer_picked.emit(box.group.layers[min(max(line, 1), len(box.lines) - 1) - 1])

    def _paint_box(
        self, painter: QPainter, box: Box, fill: QColor, text_colour: str, detailed: bool
    ) -> None:
        if not detailed:
            return painter.fillRect(_area(box), fill)
        painter.setBrush(fill)
        painter.setPen(QPen(QColor(theme.colours().muted), 2 if box.form == "folded" else 0.7))
        painter.drawRoundedRect(_area(box), 6, 6)
        for number, line in enumerate(box.lines):
            area = QRectF(
                box.x + PADDING, box.line_top(number), box.width - 2 * PADDING, LINE_HEIGHT
            )
            if line.layer is not None:
                tint = QColor(text_colour)
                (tint).setAlpha(70 if line.layer == self._layer else 18)
                painter.fillRect(area.adjusted(-PADDING / 2, 1, PADDING / 2, 0), tint)
            painter.setPen(QColor(text_colour))
            painter.setFont(self._font)
            painter.drawText(area, RIGHT, line.right)
            room = area.width() - QFontMetricsF(self._font).horizontalAdvance(line.right) - PADDING
            font = self._font if number else self._bold
            painter.setFont(font)
            elided = QFontMetricsF(font).elidedText(line.left, Qt.TextElideMode.ElideMiddle, room)
            painter.drawText(area, LEFT, elided)


def _paint_wire(painter: QPainter, wire: Wire, detailed: bool) -> None:
    if not detailed:
        return painter.drawPolyline([QPointF(*point) for point in wire.points])
    path = QPainterPath(QPointF(*wire.points[0]))
    x, y = wire.points[-1]
    for a, b, c in wire.curves():
        path.cubicTo(*a, *b, *c)
    painter.strokePath(path, painter.pen())
    if wire.arrow:
        painter.setBrush(painter.pen().color())
        painter.drawPolygon([QPointF(x, y - 1), QPointF(x - 3, y - 7), QPointF(x + 3, y - 7)])


def _within(bounds: Array, area: QRectF) -> list[int]:
    """Return the indices of the rectangles in `bounds` that intersect `area`."""
    left, top, right, bottom = bounds.T
    across = (right >= area.left() - 4) & (left <= area.right() + 4)
    return np.flatnonzero(across & (bottom >= area.top()) & (top <= area.bottom())).tolist()


def _bounds(wire: Wire) -> tuple[float, ...]:
    xs, ys = zip(*wire.points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _area(box: Box) -> QRectF:
    return QRectF(box.x, box.y, box.width, box.height)


def _top(box: Box) -> QPointF:
    return QPointF(box.x + box.width / 2, box.y)
