"""Accept dropped files anywhere on a window, before a text box or a plot can take them."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QDropEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app.state.inputs.intake import Intake
from app.widgets import theme

_INVITATION = "Drop to open"
_DRAGS = {QEvent.Type.DragEnter, QEvent.Type.DragMove, QEvent.Type.Drop, QEvent.Type.DragLeave}


class Drops(QWidget):
    """Filters drag events, and is the overlay that covers the window while files hover over it."""

    def __init__(self, window: QWidget, intake: Intake) -> None:
        super().__init__(window)
        self._intake = intake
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
            if event.type() == QEvent.Type.Drop:
                self._intake.take(event.mimeData())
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
            painter.drawRoundedRect(self.rect().adjusted(14, 14, -14, -14), 12, 12)
            painter.setFont(font)
            plate = painter.boundingRect(self.rect(), Qt.AlignmentFlag.AlignCenter, _INVITATION)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(scheme.accent))
            painter.drawRoundedRect(plate.adjusted(-28, -14, 28, 14), 10, 10)
            painter.setPen(QColor(scheme.on_accent))
            painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, _INVITATION)
