"""The buttons that zoom a canvas."""

from typing import Protocol

from PySide6.QtWidgets import QBoxLayout, QWidget

from app.widgets.basics import action, tool
from app.widgets.layouts import row


class Zoomable(Protocol):
    def zoom_by(self, factor: float) -> None: ...
    def fit(self) -> None: ...
    def actual_size(self) -> None: ...


def zoom_buttons(parent: QWidget, canvas: Zoomable) -> QBoxLayout:
    commands = (
        action(parent, "Zoom out", lambda: canvas.zoom_by(1 / 1.5), icon="magnify-minus-outline"),
        action(parent, "Zoom in", lambda: canvas.zoom_by(1.5), icon="magnify-plus-outline"),
        action(parent, "Fit to window", canvas.fit, icon="fit-to-screen-outline"),
        action(parent, "Actual size", canvas.actual_size, icon="numeric-1-box-outline"),
    )
    return row(*map(tool, commands), spacing=0)
