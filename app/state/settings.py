"""What the window remembers from one start to the next."""

import json
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QLockFile, QObject, QTimer

from engine import settings_folder, store_json
from engine.errors import OutputError

log = logging.getLogger(__name__)

FORMAT = 1
SAVE_AFTER_MS = 500
_LOCK_WAIT_MS = 1000
_LARGEST_INTEGER = 2**31 - 1
"""Qt takes no larger integer."""
T = TypeVar("T")


def _between(lowest: float, highest: float) -> Callable[[Any], bool]:
    return lambda number: lowest <= number <= highest


_RULES: dict[str, Callable[[Any], bool]] = {
    "opacity": _between(0, 100),
    "target_ms": _between(1e-6, 1e9),
    "theme": lambda name: name in ("system", "light", "dark"),
    "trusted": lambda digests: all(isinstance(digest, str) for digest in digests),
}
"""What a stored value must satisfy besides having the right type. Every number needs a rule."""


class Settings(QObject):
    """JSON values by key. Only what changed is saved, so that two windows do not undo each other.

    A damaged file is kept aside, and a later version's is left alone. `problem` says so. A value
    that has the wrong type or is out of range counts as absent.
    """

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._path = settings_folder() / "window.json"
        self.problem = ""
        self._saved = self._read() or {}
        self._values = dict(self._saved)
        self._soon = QTimer(self, singleShot=True, interval=SAVE_AFTER_MS)
        self._soon.timeout.connect(self.save)

    def get(self, key: str, default: T) -> T:
        """Return the stored value if it is valid and has the default's type, else the default."""
        value: Any = self._values.get(key)
        if type(value) is int and type(default) is float:
            value = float(value)
        is_valid = type(value) is type(default) and (key not in _RULES or _RULES[key](value))
        return value if is_valid else default

    def set(self, key: str, value: object) -> None:
        self._values[key] = json.loads(json.dumps(value))
        self._soon.start()

    def save(self) -> None:
        self._soon.stop()
        lock = QLockFile(f"{self._path}.lock")
        lock.tryLock(_LOCK_WAIT_MS)
        try:
            stored = self._read()
            if stored is not None:
                store_json(
                    self._path, _merged(self._saved, self._values, stored) | {"format": FORMAT}
                )
                self._saved = dict(self._values)
        except OutputError as error:
            log.warning("The window's settings were not saved: %s", error)
        finally:
            lock.unlock()

    def _read(self) -> dict[str, Any] | None:
        """Return what is stored, or None for a file that must not be written over."""
        try:
            stored = json.loads(self._path.read_bytes())
            if stored.get("format", FORMAT) <= FORMAT:
                return _usable_parts(stored)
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


def _usable_parts(value: Any) -> Any:
    """Return a JSON value without the entries whose number or text is unusable."""
    if not isinstance(value, dict):
        return value
    entries = ((key, _usable_parts(entry)) for key, entry in value.items())
    return {key: entry for key, entry in entries if _is_usable(key) and _is_usable(entry)}


def _is_usable(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_usable, value))
    if isinstance(value, str):  # It may be used as a path.
        try:
            return b"\0" not in os.fsencode(value)
        except UnicodeError:
            return False
    if isinstance(value, int):
        return abs(value) <= _LARGEST_INTEGER
    return not isinstance(value, float) or math.isfinite(value)


def _merged(before: Any, ours: Any, theirs: Any) -> Any:
    """Return what is stored now, with this window's changes since it last saved."""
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
