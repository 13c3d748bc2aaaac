"""A pyqtgraph plot that follows the light or dark look. Import pyqtgraph after this module."""

from PySide6.QtCore import QEvent, Signal

# pyqtgraph binds to whichever Qt is already imported.
# isort: split
import pyqtgraph as pg

from app.widgets import theme

pg.setConfigOptions(imageAxisOrder="row-major", antialias=True)


class Plot(pg.PlotWidget):
    """Axes and background are kept in step with the theme; recolour items on `restyled`."""

    restyled = Signal()

    def __init__(self, bottom: str = "", left: str = "") -> None:
        super().__init__(enableMenu=False)
        self.plotItem.setContentsMargins(4, 8, 10, 2)
        for side, title in (("bottom", bottom), ("left", left)):
            self.getAxis(side).enableAutoSIPrefix(False)
            if title:
                self.setLabel(side, title)
        self._restyle()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self.__dict__.get("plotItem"):
            self._restyle()
            self.restyled.emit()

    def _restyle(self) -> None:
        look = theme.colours()
        self.setBackground(look.base)
        for side in ("bottom", "left", "top", "right"):
            self.getAxis(side).setPen(look.line)
            self.getAxis(side).setTickPen(look.muted)
            self.getAxis(side).setTextPen(look.muted)
