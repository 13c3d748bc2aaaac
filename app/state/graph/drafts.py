"""Layer stacks with unsaved edits, kept in the settings folder with one file for each."""

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QLockFile

from app.state.settings import Settings
from engine import settings_folder, store_json
from engine.errors import Error

if TYPE_CHECKING:
    from engine.formats import Draft

FORMAT = 1
_DAMAGE = (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


def new_key() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class StoredDraft:
    key: str
    draft: "Draft"
    edited_s: float
    """When it was last edited, in seconds since the epoch."""


class DraftStore:
    """A window locks each draft that it opens or writes, so no other window can write over it.

    A lock ends with its window, also after a crash.
    """

    def __init__(self, settings: Settings) -> None:
        self._folder = settings_folder() / "drafts"
        self._locks: dict[str, QLockFile] = {}
        self._migrate(settings)

    def available(self) -> list[StoredDraft]:
        """Return the drafts that no other window has, newest first. A damaged one is left alone."""
        drafts = []
        for path in self._folder.glob("[!.]*.json"):
            if self._is_free(path.stem):
                with suppress(*_DAMAGE):
                    stored = json.loads(path.read_bytes())
                    if stored["format"] == FORMAT:
                        parts = (stored[name] for name in ("text", "folder", "path", "stored"))
                        drafts.append(StoredDraft(path.stem, _draft(*parts), path.stat().st_mtime))
        return sorted(drafts, key=lambda stored: stored.edited_s, reverse=True)

    def claim(self, key: str) -> bool:
        """Take a draft for this window. Return False if another window has it."""
        if key in self._locks:
            return True
        lock = QLockFile(str(self._folder / f"{key}.lock"))
        lock.setStaleLockTime(0)  # A lock goes stale when its process ends, and never by its age.
        # Qt cannot judge a lock that was left under another host name. Removing one fails for as
        # long as its process holds it.
        if lock.tryLock(0) or (lock.removeStaleLockFile() and lock.tryLock(0)):
            self._locks[key] = lock
        # In a read-only folder there can be no lock, and no window can write either.
        return lock.error() != QLockFile.LockError.LockFailedError

    def put(self, key: str, draft: "Draft") -> None:
        """Store a draft, or remove it if it has no unsaved edits."""
        path = self._folder / f"{key}.json"
        if not draft.modified:
            with suppress(OSError):
                path.unlink()
            return
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
        self.claim(key)
        stored = {
            "format": FORMAT,
            "text": draft.text,
            "folder": str(draft.folder.absolute()),
            "path": draft.path and str(draft.path.absolute()),
            "stored": draft.stored,
        }
        store_json(path, stored)

    def close(self) -> None:
        while self._locks:
            self._locks.popitem()[1].unlock()

    def _is_free(self, key: str) -> bool:
        if key in self._locks:
            return True
        is_free = self.claim(key)
        if key in self._locks:
            self._locks.pop(key).unlock()
        return is_free

    def _migrate(self, settings: Settings) -> None:
        """Move the one draft that earlier versions kept in window.json into the store."""
        if text := settings.get("draft", ""):
            with suppress(Error, *_DAMAGE):
                self.put(uuid.uuid5(uuid.NAMESPACE_OID, text).hex, _draft(*json.loads(text)))
                settings.set("draft", "")
                settings.save()


def _draft(text: Any, folder: Any, path: Any, stored: Any) -> "Draft":
    """Return the draft that stored values describe. Damaged values raise one of `_DAMAGE`."""
    from engine.formats import Draft

    draft = Draft(text, Path(folder), Path(path) if path else None, stored)
    if not (draft.names and Draft(stored).names):
        raise ValueError("A draft has at least one layer.")
    return draft
