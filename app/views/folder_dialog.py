"""The dialog that asks for a folder to write to. Qt's own accepts only folders that exist."""

import os
from pathlib import Path

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QLineEdit, QWidget

from app.widgets.basics import button, label, named
from app.widgets.layouts import column, row
from app.widgets.results import StatusLine


class FolderDialog(QDialog):
    """A path that is typed without a folder is taken to be beside the suggested one."""

    def __init__(self, parent: QWidget, title: str, suggestion: Path) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self._base = suggestion.parent
        self.field = named(QLineEdit(str(suggestion)), "Folder")
        self.status = StatusLine()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.export = buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)
        browse = button("Browse…", self._browse, icon="folder-open-outline")
        browse.setAutoDefault(False)
        line = row(label("Folder", "muted"), self.field, browse)
        self.setLayout(column(line, self.status, None, buttons, margin=12, spacing=10))
        self.setMinimumWidth(560)
        self.export.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.field.textChanged.connect(self._refresh)
        self.field.setFocus()
        self.field.setSelection(len(str(suggestion)) - len(suggestion.name), len(suggestion.name))
        self._refresh()

    @property
    def folder(self) -> Path:
        # `Path.expanduser` raises an error for a name that is half typed, such as `~a`.
        return self._base / os.path.expanduser(self.field.text().strip())  # noqa: PTH111

    def _browse(self) -> None:
        start = self.folder if os.path.isdir(self.folder) else self._base
        chosen = QFileDialog.getExistingDirectory(self, self.windowTitle(), str(start))
        if chosen:
            self.field.setText(chosen)

    def _refresh(self) -> None:
        folder = self.folder
        nearest = next((each for each in (folder, *folder.parents) if os.path.lexists(each)), None)
        if not self.field.text().strip():
            self.status.set("Type a name for the folder.")
        elif not (nearest and os.path.isdir(nearest)):
            self.status.set(f"{nearest or folder.anchor} is not a folder.", "error")
        elif nearest == folder:
            self.status.set(f"The files go into {folder.name or folder}, which exists.")
        else:
            self.status.set(f"{folder.relative_to(nearest)} will be created in {nearest}.")
        self.export.setEnabled(bool(self.field.text().strip()) and self.status.status != "error")
