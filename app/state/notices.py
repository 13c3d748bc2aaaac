"""Messages for the user: notices that stay until dismissed, and brief ones in the status bar."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from PySide6.QtCore import QObject, Signal

from engine.addresses import redacted

log = logging.getLogger(__name__)

Level = Literal["info", "warning", "error"]
Offers = Mapping[str, Callable[[], object]]
"""The next steps that a notice offers, by the text of their buttons."""


@dataclass(frozen=True)
class Notice:
    key: str
    text: str
    level: Level
    offers: Offers


class Notices(QObject):
    """Holds messages by key, oldest first. A new message replaces the one with the same key."""

    changed = Signal()
    said = Signal(str)
    revealed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.posted: dict[str, Notice] = {}

    def post(
        self, key: str, text: str, level: Level = "error", offers: Offers | None = None
    ) -> None:
        text = redacted(text)
        log.log(logging.getLevelNamesMapping()[level.upper()], "%s", text)
        self.posted.pop(key, None)
        self.posted[key] = Notice(key, text, level, offers or {})
        self.changed.emit()

    def dismiss(self, *keys: str) -> None:
        dismissed = [self.posted.pop(key) for key in keys if key in self.posted]
        if dismissed:
            self.changed.emit()

    def reveal(self, panel: str) -> None:
        """Bring a panel into view."""
        self.revealed.emit(panel)

    def say(self, text: str) -> None:
        """Show a passing remark in the status bar."""
        log.info("%s", text)
        self.said.emit(text)
