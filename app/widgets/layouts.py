"""Rows, columns and the widgets that hold them."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QLayout, QScrollArea, QSplitter, QWidget

Part = QWidget | QLayout | None
"""`None` is a stretch."""


def row(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, margin, spacing)


def holder(layout: QLayout) -> QWidget:
    made = QWidget()
    made.setLayout(layout)
    return made


def scrolling(content: QWidget) -> QScrollArea:
    made = QScrollArea(widgetResizable=True)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    made.setWidget(content)
    return made


def clear(layout: QLayout) -> None:
    """Delete the layout's widgets."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def side_by_side(
    parts: Sequence[QWidget | QLayout], shares: Sequence[int], name: str = ""
) -> QSplitter:
    """How the user divides one that has a `name` is remembered."""
    splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
    splitter.setObjectName(name)
    for part in parts:
        splitter.addWidget(part if isinstance(part, QWidget) else holder(part))
    splitter.setProperty("first", sizes := [1000 * share for share in shares])
    splitter.setSizes(sizes)
    splitter.splitterMoved.connect(lambda: splitter.setProperty("moved", True))
    return splitter


def stacked(parts: Sequence[QWidget | QLayout], shares: Sequence[int], name: str = "") -> QSplitter:
    splitter = side_by_side(parts, shares, name)
    splitter.setOrientation(Qt.Orientation.Vertical)
    return splitter


def frame(layout: QLayout, role: str) -> QFrame:
    """A holder with a background. The roles are strip, rail, card, info, caution and failure."""
    made = QFrame()
    made.setProperty("role", role)
    made.setLayout(layout)
    return made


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
