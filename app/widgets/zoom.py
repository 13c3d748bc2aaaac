"""The buttons and the wheel movement that zoom a canvas."""

from typing import Protocol

from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from app.widgets.basics import action, tool
from app.widgets.layouts import row

ZOOM_STEP = 1.5
"""The factor by which a zoom button or menu command changes the zoom."""
WHEEL_ZOOM_STEP = 1.25
"""The factor by which one notch of the mouse wheel changes the zoom."""
WHEEL_NOTCH = 120
"""Qt reports wheel movement in eighths of a degree, and one notch is 15 degrees."""


class Zoomable(Protocol):
    def zoom_by(self, factor: float) -> None: ...
    def fit(self) -> None: ...
    def actual_size(self) -> None: ...


def wheel_zoom(event: QWheelEvent) -> float:
    """Return the zoom factor that a movement of the mouse wheel asks for."""
    return WHEEL_ZOOM_STEP ** (event.angleDelta().y() / WHEEL_NOTCH)


def zoom_buttons(parent: QWidget, canvas: Zoomable) -> QBoxLayout:
    commands = (
        action(
            parent, "Zoom out", lambda: canvas.zoom_by(1 / ZOOM_STEP), icon="magnify-minus-outline"
        ),
        action(parent, "Zoom in", lambda: canvas.zoom_by(ZOOM_STEP), icon="magnify-plus-outline"),
        action(parent, "Fit to window", canvas.fit, icon="fit-to-screen-outline"),
        action(parent, "Actual size", canvas.actual_size, icon="numeric-1-box-outline"),
    )
    return row(*map(tool, commands), spacing=0)
