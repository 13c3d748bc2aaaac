"""A pyqtgraph plot that follows the light or dark theme. Import pyqtgraph after this module."""

from PySide6.QtCore import QEvent, Signal

# pyqtgraph binds to whichever Qt is already imported.
# isort: split
import pyqtgraph as pg

from app.widgets import theme

pg.setConfigOptions(imageAxisOrder="row-major", antialias=True)


class Plot(pg.PlotWidget):
    """A plot whose axes and background follow the theme. Recolour its items on `restyled`."""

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
        scheme = theme.colours()
        self.setBackground(scheme.base)
        for side in ("bottom", "left", "top", "right"):
            self.getAxis(side).setPen(scheme.line)
            self.getAxis(side).setTickPen(scheme.muted)
            self.getAxis(side).setTextPen(scheme.muted)
