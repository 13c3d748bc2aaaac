"""Paint the boxes, wires and labels of a diagram."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen

from app.widgets import theme
from app.widgets.table import LEFT, RIGHT
from engine.reports import (
    BADGE_COLOUR,
    FONT_PX,
    LINE_HEIGHT,
    PADDING,
    SMALL_FONT_PX,
    Box,
    Label,
    Line,
    Wire,
)


def area_of(box: Box) -> QRectF:
    return QRectF(box.x, box.y, box.width, box.height)


class DiagramPainter:
    """Paints the parts of a diagram. Unless it is `detailed`, it leaves out text and curves."""

    def __init__(self, painter: QPainter, font: QFont, detailed: bool) -> None:
        self._painter = painter
        self._detailed = detailed
        self._muted = QColor(theme.colours().muted)
        self._font = _sized(font, FONT_PX)
        self._bold = _sized(font, FONT_PX)
        self._bold.setWeight(QFont.Weight.DemiBold)
        self._small = _sized(font, SMALL_FONT_PX)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, detailed)

    def box(self, box: Box, fill: QColor, text_colour: str, picked_layer: int | None) -> None:
        painter = self._painter
        if not self._detailed:
            return painter.fillRect(area_of(box), fill)
        painter.setBrush(fill)
        painter.setPen(QPen(self._muted, 1.6 if box.form == "folded" else 0.7))
        painter.drawRoundedRect(area_of(box), 6, 6)
        for number, line in enumerate(box.lines):
            top = box.line_top(number)
            area = QRectF(box.x + PADDING, top, box.width - 2 * PADDING, LINE_HEIGHT)
            if number:
                tint = QColor(text_colour)
                tint.setAlpha(70 if line.layer == picked_layer else 18)
                painter.fillRect(area.adjusted(-PADDING / 2, 1, PADDING / 2, 0), tint)
            self._line(line, area, self._font if number else self._bold, QColor(text_colour))

    def wire(self, wire: Wire) -> None:
        painter = self._painter
        painter.setPen(QPen(self._muted, 1.2 if self._detailed else 0))
        if not self._detailed:
            return painter.drawPolyline([QPointF(*point) for point in wire.points])
        path = QPainterPath(QPointF(*wire.points[0]))
        x, y = wire.points[-1]
        for a, b, c in wire.curves():
            path.cubicTo(*a, *b, *c)
        painter.strokePath(path, painter.pen())
        if wire.arrow:
            painter.setBrush(self._muted)
            painter.drawPolygon([QPointF(x, y - 1), QPointF(x - 3, y - 7), QPointF(x + 3, y - 7)])

    def label(self, label: Label) -> None:
        backing = QColor(theme.colours().base)
        backing.setAlpha(215)  # A wire that passes behind the text is faint, but can be followed.
        width = _width(self._small, label.text)
        self._painter.fillRect(
            QRectF(label.x - 1, label.y + 1, width + 2, label.height - 1), backing
        )
        self._painter.setFont(self._small)
        self._painter.setPen(self._muted)
        self._painter.drawText(QPointF(label.x, label.y + SMALL_FONT_PX), label.text)

    def _line(self, line: Line, area: QRectF, font: QFont, colour: QColor) -> None:
        """Paint a line from its right end, so that the name gets the room that is left."""
        painter = self._painter
        painter.setPen(colour)
        painter.setFont(self._font)
        painter.drawText(area, RIGHT, line.right)
        if line.right:
            area.setRight(area.right() - _width(self._font, line.right) - PADDING)
        if line.badge:
            area.setRight(self._badge(line.badge, area) - PADDING)
        name = QFontMetricsF(font).elidedText(line.left, Qt.TextElideMode.ElideLeft, area.width())
        painter.setPen(colour)
        painter.setFont(font)
        painter.drawText(area, LEFT, name)
        area.setLeft(area.left() + _width(font, name) + PADDING)
        if line.note and _width(self._font, line.note) <= area.width():
            painter.setFont(self._font)
            painter.drawText(area, LEFT, line.note)

    def _badge(self, text: str, area: QRectF) -> float:
        """Paint a badge at the right end of an area, and return its left edge."""
        painter = self._painter
        width = _width(self._small, text) + 1.5 * PADDING
        badge = QRectF(area.right() - width, area.top() + 2, width, area.height() - 4)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(BADGE_COLOUR))
        painter.drawRoundedRect(badge, badge.height() / 2, badge.height() / 2)
        painter.setPen(QColor("white"))
        painter.setFont(self._small)
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, text)
        return badge.left()


def _sized(font: QFont, pixels: int) -> QFont:
    sized = QFont(font)
    sized.setPixelSize(pixels)
    sized.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # It is drawn at any zoom.
    return sized


def _width(font: QFont, text: str) -> float:
    return QFontMetricsF(font).horizontalAdvance(text)
