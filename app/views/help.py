"""The About and Keyboard shortcuts dialogs."""

import html
import platform
import sys
from collections.abc import Mapping
from importlib import metadata

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QLabel, QMainWindow, QMenu, QWidget

import engine
from app.widgets import theme
from app.widgets.basics import button
from app.widgets.layouts import column, row

_LIBRARIES = ("numpy", "opencv-python-headless", "onnx", "pillow", "pyqtgraph")


def show_about(parent: QWidget) -> None:
    versions = {"Python": platform.python_version(), "Qt": qVersion()}
    versions |= {name: _version(name) for name in _LIBRARIES}
    _show_dialog(parent, "About Layerscope", (
        f"<h3>Layerscope {engine.__version__}</h3>"
        "<p>What a vision model predicts, where its time goes, and whether the answer is right,<br>"
        f"on any OpenCL device.<br></p>{_table(versions)}<p>{html.escape(platform.platform())}</p>"
    ))  # fmt: skip


def show_shortcuts(window: QMainWindow) -> None:
    commands = (c for menu in window.menuBar().findChildren(QMenu) for c in menu.actions())
    native = QKeySequence.SequenceFormat.NativeText
    keys = {
        c.iconText().rstrip("…"): c.shortcut().toString(native)
        for c in commands
        if not c.shortcut().isEmpty()
    }
    keys |= {
        "Step through images": "Arrows",
        "Pan the image": "Shift+arrows",
        "Zoom the image": "Wheel",
        "Zoom the graph": "⌘+wheel" if sys.platform == "darwin" else "Ctrl+wheel",
        "Fold or unfold a block": "Return",
    }
    rows = list(keys.items())
    middle = (len(rows) + 1) // 2
    halves = rows[:middle], rows[middle:]
    _show_dialog(
        window,
        "Keyboard shortcuts",
        "<table><tr>" + "".join(f"<td>{_table(dict(half))}" for half in halves),
    )


def _table(rows: Mapping[str, str]) -> str:
    cells = (
        f"<tr><td>{html.escape(key)}&emsp;<td><b>{html.escape(value)}</b>&emsp;"
        for key, value in rows.items()
    )
    return f"<table style='white-space: pre'>{''.join(cells)}</table>"


def _show_dialog(parent: QWidget, title: str, markup: str) -> None:
    box = QDialog(parent)
    box.setWindowTitle(title)
    icon = QLabel(pixmap=theme.app_icon().pixmap(64), alignment=Qt.AlignmentFlag.AlignTop)
    text = QLabel(markup, textFormat=Qt.TextFormat.RichText)
    text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setLayout(
        column(row(icon, text, spacing=16), row(None, button("Close", box.close)), margin=16)
    )
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(version unknown)"
