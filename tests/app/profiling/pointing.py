"""Point at a chart's data as a person would."""

from PySide6.QtCore import QCoreApplication, QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest

from tests.app.driving import pump, settle


def panel(window, name):
    window.reveal(name)
    pump(20)
    settle(window)
    return window.panels[name]


def _place(chart, x, y):
    return chart.mapFromScene(chart.getViewBox().mapViewToScene(QPointF(x, y)))


def hover(chart, x, y):
    """The explanation that appears."""
    pump(15)  # pyqtgraph passes on at most 100 moves a second.
    place, none = _place(chart, x, y), Qt.MouseButton.NoButton
    on_screen = chart.viewport().mapToGlobal(place)
    move = QMouseEvent(
        QEvent.Type.MouseMove, place, on_screen, none, none, Qt.KeyboardModifier.NoModifier
    )
    QCoreApplication.sendEvent(chart.viewport(), move)
    return chart.toolTip()


def click(chart, x, y):
    QTest.mouseClick(chart.viewport(), Qt.MouseButton.LeftButton, pos=_place(chart, x, y))
