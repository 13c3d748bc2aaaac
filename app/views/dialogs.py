"""File dialogs that open in the folder that was last used."""

import re
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from app.state.settings import Settings
from app.views.folder_dialog import FolderDialog


def ask_files(parent: QWidget, settings: Settings, title: str, kinds: str) -> list[Path]:
    """Ask for files to open. `kinds` is a Qt name filter."""
    names, _ = QFileDialog.getOpenFileNames(
        parent, title, _start(settings), f"{kinds};;All files (*)"
    )
    if names:
        settings.set("folder", str(Path(names[0]).parent))
    return [Path(name) for name in names]


def ask_folder(parent: QWidget, settings: Settings, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title, _start(settings))
    if name:
        settings.set("folder", str(Path(name).parent))
    return Path(name) if name else None


def ask_output_folder(parent: QWidget, settings: Settings, title: str, name: str) -> Path | None:
    """Ask for a folder to write to, which need not exist yet. `name` is the suggestion."""
    dialog = FolderDialog(parent, title, _suggestion(settings, name))
    folder = dialog.folder if dialog.exec() else None
    dialog.deleteLater()
    if folder:
        settings.set("folder", str(folder.parent))
    return folder


def ask_save(
    parent: QWidget, settings: Settings, title: str, name: str, kinds: Mapping[str, str]
) -> Path | None:
    """Ask for a path to save to, which always ends in one of the suffixes in `kinds`."""
    suffixes = {f"{kind} (*{suffix})": suffix for kind, suffix in kinds.items()}
    suggestion = str(_suggestion(settings, name))
    chosen, kind = QFileDialog.getSaveFileName(parent, title, suggestion, ";;".join(suffixes))
    if not chosen:
        return None
    path = Path(chosen)
    settings.set("folder", str(path.parent))
    if path.suffix.lower() in kinds.values():
        return path
    path = path.with_name(path.name + suffixes.get(kind, next(iter(kinds.values()))))
    return path if not path.exists() or confirm(parent, f"Replace {path.name}?") else None


def confirm(parent: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(
        QMessageBox.Icon.Question, "Layerscope", question, buttons.Yes | buttons.No, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box.exec() == buttons.Yes


def _suggestion(settings: Settings, name: str) -> Path:
    return Path(_start(settings)) / re.sub(r"[^\w .-]", "_", name)


def _start(settings: Settings) -> str:
    return settings.get("folder", str(Path.cwd()))
