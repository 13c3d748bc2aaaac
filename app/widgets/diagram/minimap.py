"""A small picture of the whole diagram, which shows the part in view and moves it on a click."""

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from PySide6.QtWidgets import QWidget

from app.widgets import theme
from app.widgets.basics import named
from app.widgets.diagram.canvas import DiagramCanvas
from app.widgets.diagram.painting import area_of

_WIDTH = 76
_MARGIN = 6
_MAX_STRETCH = 2
"""A short diagram is stretched downwards by at most this factor. A long one is squeezed to fit."""
_MIN_VIEW_PX = 5


class Minimap(QWidget):
    def __init__(self, canvas: DiagramCanvas) -> None:
        super().__init__()
        named(self, "Minimap", "The whole network. Click or drag to move the view.")
        self._canvas = canvas
        self._picture: QPixmap | None = None
        self.setFixedWidth(_WIDTH)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        canvas.content_changed.connect(self._forget_picture)
        canvas.view_changed.connect(self.update)

    @property
    def to_map(self) -> QTransform:
        """The transform from the diagram's coordinates to this widget's."""
        diagram = self._canvas.diagram
        assert diagram
        scale_x = (self.width() - 2 * _MARGIN) / diagram.width
        scale_y = min((self.height() - 2 * _MARGIN) / diagram.height, _MAX_STRETCH * scale_x)
        return QTransform(scale_x, 0, 0, scale_y, _MARGIN, _MARGIN)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.PaletteChange):
            self._forget_picture()
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._canvas.diagram:
            self._canvas.centerOn(self.to_map.inverted()[0].map(event.position()))

    def paintEvent(self, event: QPaintEvent) -> None:
        canvas = self._canvas
        if not canvas.diagram:
            return
        self._picture = self._picture or self._draw_picture()
        whole = QRectF(0, 0, canvas.diagram.width, canvas.diagram.height)
        view = self.to_map.mapRect(canvas.visible_area & whole).adjusted(-3, -2, 3, 0)
        view.setHeight(max(view.height(), _MIN_VIEW_PX))
        accent = QColor(theme.colours().accent)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._picture)
            if canvas.marked:
                marked = self.to_map.mapRect(area_of(canvas.marked))
                painter.fillRect(QRectF(0, marked.top(), 3, max(marked.height(), 3)), accent)
            painter.setPen(QPen(accent, 1.5))
            accent.setAlpha(28)
            painter.setBrush(accent)
            painter.drawRect(view)

    def _forget_picture(self) -> None:
        self._picture = None
        self.update()

    def _draw_picture(self) -> QPixmap:
        canvas = self._canvas
        assert canvas.diagram
        scheme = theme.colours()
        picture = QPixmap(self.size() * self.devicePixelRatio())
        picture.setDevicePixelRatio(self.devicePixelRatio())
        picture.fill(QColor(scheme.raised))
        to_map = self.to_map
        with QPainter(picture) as painter:
            for box in canvas.diagram.boxes:
                if box.form != "frame":
                    area = to_map.mapRect(area_of(box))
                    area.setSize(area.size().expandedTo(QRectF(0, 0, 1, 1).size()))
                    painter.fillRect(area, QColor(canvas.fills.get(box.group.key, scheme.base)))
        return picture
