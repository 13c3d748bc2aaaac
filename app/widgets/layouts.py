"""Rows, columns and the widgets that hold them."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QLayout, QScrollArea, QSplitter, QWidget

Part = QWidget | QLayout | None
"""An item of a layout. `None` adds a stretch."""


def row(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, margin, spacing)


def holder(layout: QLayout) -> QWidget:
    """Return a plain widget that has this layout."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def scrolling(content: QWidget) -> QScrollArea:
    widget = QScrollArea(widgetResizable=True)
    widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    widget.setWidget(content)
    return widget


def clear(layout: QLayout) -> None:
    """Delete the layout's widgets."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def side_by_side(
    parts: Sequence[QWidget | QLayout], proportions: Sequence[int], name: str = ""
) -> QSplitter:
    """Return a horizontal splitter. If it has a `name`, its pane sizes are remembered."""
    splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
    splitter.setObjectName(name)
    for part in parts:
        splitter.addWidget(part if isinstance(part, QWidget) else holder(part))
    sizes = [1000 * proportion for proportion in proportions]
    splitter.setProperty("default_sizes", sizes)
    splitter.setSizes(sizes)
    splitter.splitterMoved.connect(lambda: splitter.setProperty("moved", True))
    return splitter


def stacked(
    parts: Sequence[QWidget | QLayout], proportions: Sequence[int], name: str = ""
) -> QSplitter:
    splitter = side_by_side(parts, proportions, name)
    splitter.setOrientation(Qt.Orientation.Vertical)
    return splitter


def frame(layout: QLayout, role: str) -> QFrame:
    """Return a container with a background.

    The roles are strip, rail, card, info, caution and failure.
    """
    widget = QFrame()
    widget.setProperty("role", role)
    widget.setLayout(layout)
    return widget


def _box(
    direction: QBoxLayout.Direction, parts: tuple[Part, ...], margin: int, spacing: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setSpacing(spacing)
    box.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part)
        else:
            box.addWidget(part)
    return box
