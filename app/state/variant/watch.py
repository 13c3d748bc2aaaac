"""Notice when files change on disk, also when they are replaced or deleted and written anew."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal

from engine.variants import file_state

QUIET_MS = 400
"""A change is reported after this long without another, as the file may still be written."""


class Watch(QObject):
    changed = Signal(str)
    """Emitted with the file's name."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._quiet = QTimer(self, singleShot=True, interval=QUIET_MS)
        self._quiet.timeout.connect(self._compare)
        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(lambda: self._quiet.start())
        self._watcher.directoryChanged.connect(self._on_folder_change)

    def follow(self, paths: Iterable[Path]) -> None:
        """Watch these files, as they are now, and no others."""
        self._stamps = {path: file_state(path) for path in paths}
        watched = self._watcher.files() + self._watcher.directories()
        if watched:
            self._watcher.removePaths(watched)
        for path in {*self._stamps, *(path.parent for path in self._stamps)}:
            self._watcher.addPath(str(path))

    def _on_folder_change(self) -> None:
        if not self._quiet.isActive():
            self._quiet.start()

    def _compare(self) -> None:
        changed = [
            path for path, old in self._stamps.items() if file_state(path) not in (old, None)
        ]
        if changed:
            self.follow(list(self._stamps))
            self.changed.emit(changed[0].name)
