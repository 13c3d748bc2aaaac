"""What the window remembers from one start to the next."""

import json
import logging
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QLockFile, QObject, QTimer

from engine import settings_folder, store_json
from engine.errors import OutputError

log = logging.getLogger(__name__)

FORMAT = 1
T = TypeVar("T")


class Settings(QObject):
    """JSON values by key. Only what changed is saved, so that two windows do not undo each other.

    A damaged file is kept aside, and a later version's is left alone. `problem` says so.
    """

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._path = settings_folder() / "window.json"
        self.problem = ""
        self._saved = self._read() or {}
        self._values = dict(self._saved)
        self._soon = QTimer(self, singleShot=True, interval=500)
        self._soon.timeout.connect(self.save)

    def get(self, key: str, default: T) -> T:
        """The stored value, if it has the default's type."""
        value = self._values.get(key)
        return value if isinstance(value, type(default)) else default

    def set(self, key: str, value: object) -> None:
        self._values[key] = json.loads(json.dumps(value))
        self._soon.start()

    def save(self) -> None:
        self._soon.stop()
        lock = QLockFile(f"{self._path}.lock")
        lock.tryLock(1000)
        try:
            if (stored := self._read()) is not None:
                store_json(
                    self._path, _merged(self._saved, self._values, stored) | {"format": FORMAT}
                )
                self._saved = dict(self._values)
        except OutputError as error:
            log.warning("The window's settings were not saved: %s", error)
        finally:
            lock.unlock()

    def _read(self) -> dict[str, Any] | None:
        """None for a file that must not be written over."""
        try:
            stored = json.loads(self._path.read_text(encoding="utf-8-sig"))
            if stored.get("format", FORMAT) <= FORMAT:
                return dict(stored)
            self.problem = f"{self._path} is from a later Layerscope, so nothing is remembered."
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            self.problem = (
                f"{self._path} cannot be read ({error.strerror}), so nothing is remembered."
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            return self._put_aside()
        return None

    def _put_aside(self) -> dict[str, Any] | None:
        names = (Path(f"{self._path}.damaged-{n}") for n in range(1, 1000))
        try:
            aside = self._path.rename(next(name for name in names if not name.exists()))
        except (OSError, StopIteration):
            self.problem = f"{self._path} is damaged, so nothing is remembered."
            return None
        self.problem = (
            f"The window's settings were damaged, and start afresh. They are kept as {aside}."
        )
        return {}


def _merged(before: Any, ours: Any, theirs: Any) -> Any:
    """What is stored now, with this window's changes since it last saved."""
    if all(isinstance(each, dict) for each in (ours, theirs)):
        before = before if isinstance(before, dict) else {}
        added = {
            key: value for key, value in theirs.items() if key not in before and key not in ours
        }
        kept = (key for key in ours if key in theirs or ours[key] != before.get(key))
        return added | {key: _merged(before.get(key), ours[key], theirs.get(key)) for key in kept}
    if all(
        isinstance(each, list) and all(isinstance(x, str) for x in each) for each in (ours, theirs)
    ):
        before = before if isinstance(before, list) else []
        others = [x for x in theirs if x not in before and x not in ours]
        return others + [x for x in ours if x in theirs or x not in before]
    return theirs if ours == before else ours
