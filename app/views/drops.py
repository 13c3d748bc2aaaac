"""Accept dropped files anywhere on a window, before a text box or a plot can take them."""

from pathlib import Path

from PySide6.QtCore import QEvent, QMimeData, QObject, QPoint, QRect, Qt
from PySide6.QtGui import QColor, QDropEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app.session import Session
from app.widgets import theme
from engine.formats import MODELS, WEIGHTS

_INVITATION = "Drop to open"
_THEN = "Then: run it on each detection"
_DRAGS = {QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop, QEvent.Type.DragLeave}
_MARGIN = 14
_THEN_PADDING = 10
_THEN_WIDTH, _THEN_HEIGHT = 300, 90


class Drops(QWidget):
    """Filters drag events, and is the overlay that covers the window while files hover over it.

    While a model hovers over a detector's window, one area of the overlay stands for "Then".
    """

    def __init__(self, window: QWidget, session: Session, then_target: QWidget) -> None:
        super().__init__(window)
        self._intake = session.intake
        self._models = session.models
        self._then_target = then_target
        self.then_area = QRect()
        """Where a drop makes a second stage. It is empty unless the hovering files could be one."""
        self._is_over_then = False
        self.hide()
        window.setAcceptDrops(True)
        window.winId()
        window.windowHandle().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in _DRAGS:
            return False
        accepted = isinstance(event, QDropEvent) and self._intake.accepts(event.mimeData())
        self.setGeometry(self.window().rect())
        self.setVisible(accepted and event.type() != QEvent.Type.Drop)
        self.raise_()
        if accepted and isinstance(event, QDropEvent):
            event.setDropAction(Qt.DropAction.CopyAction)  # A move would delete the user's file.
            event.accept()
            self._follow(event)
        return accepted

    def paintEvent(self, event: QPaintEvent) -> None:
        scheme = theme.colours()
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 1.8)
        overlay = QColor(scheme.base)
        overlay.setAlpha(215)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), overlay)
            painter.setPen(QPen(QColor(scheme.accent), 2, Qt.PenStyle.DashLine))
            painter.drawRoundedRect(_inset(self.rect(), _MARGIN), 12, 12)
            if not self.then_area.isEmpty():
                _paint_plate(painter, self.then_area, _THEN, self._is_over_then)
            painter.setFont(font)
            words = painter.boundingRect(self.rect(), Qt.AlignmentFlag.AlignCenter, _INVITATION)
            plate = words.adjusted(-28, -14, 28, 14)
            _paint_plate(painter, plate, _INVITATION, not self._is_over_then)

    def _follow(self, event: QDropEvent) -> None:
        paths = _local_paths(event.mimeData())
        self.then_area = self._then_area(paths)
        self._is_over_then = self.then_area.contains(event.position().toPoint())
        if event.type() != QEvent.Type.Drop:
            self.update()
        elif self._is_over_then:
            self._intake.open_stage(paths)
        else:
            self._intake.take(event.mimeData())

    def _then_area(self, paths: list[Path]) -> QRect:
        """Return the area of the Model page's "Then" if that is in sight, or else a corner."""
        if not self._models.takes_stage:
            return QRect()
        suffixes = {path.suffix.lower() for path in paths}
        has_model = not suffixes.isdisjoint((*MODELS, *WEIGHTS))
        target = self._then_target
        if not target.visibleRegion().isEmpty() and (has_model or "" in suffixes):  # Or a folder.
            corner = target.mapTo(self.window(), QPoint())
            return _inset(QRect(corner, target.size()), -_THEN_PADDING)
        area = QRect(0, 0, _THEN_WIDTH, _THEN_HEIGHT)
        area.moveBottomRight(_inset(self.rect(), 2 * _MARGIN).bottomRight())
        return area if has_model else QRect()


def _local_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def _inset(area: QRect, pixels: int) -> QRect:
    return area.adjusted(pixels, pixels, -pixels, -pixels)


def _paint_plate(painter: QPainter, area: QRect, text: str, is_filled: bool) -> None:
    """Paint a target. The one that a drop would now go to is filled."""
    scheme = theme.colours()
    painter.setPen(QPen(QColor(scheme.accent), 2))
    painter.setBrush(QColor(scheme.accent if is_filled else scheme.base))
    painter.drawRoundedRect(area, 10, 10)
    painter.setPen(QColor(scheme.on_accent if is_filled else scheme.text))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
