"""What the window remembers from one start to the next."""

import json
import logging
from contextlib import suppress
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer

from engine.errors import OutputError
from engine.storage import settings_folder, store_json

log = logging.getLogger(__name__)

FORMAT = 1
T = TypeVar("T")


class Settings(QObject):
    """JSON values by key. A damaged file is started afresh; a later version's is left alone."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._path = settings_folder() / "window.json"
        self._values: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            self._values = dict(json.loads(self._path.read_text(encoding="utf-8-sig")))
        self._ours = self.get("format", FORMAT) <= FORMAT
        if not self._ours:
            log.warning("%s is from a later Layerscope; nothing is remembered.", self._path)
            self._values = {}
        self._soon = QTimer(self, singleShot=True, interval=500)
        self._soon.timeout.connect(self.save)

    def get(self, key: str, default: T) -> T:
        """The stored value, if it has the default's type."""
        value = self._values.get(key)
        return value if isinstance(value, type(default)) else default

    def set(self, key: str, value: object) -> None:
        self._values[key] = value
        self._soon.start()

    def save(self) -> None:
        self._soon.stop()
        if not self._ours:
            return
        try:
            store_json(self._path, self._values | {"format": FORMAT})
        except OutputError as error:
            log.warning("The window's settings were not saved: %s", error)
