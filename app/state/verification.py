"""The verdict on the current target, if the user has asked for one."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import Bench, Target
from app.worker import Request
from engine.analysis.verdict import Verdict
from engine.errors import Error
from engine.progress import Progress
from engine.vision.sources import Source

if TYPE_CHECKING:
    from app.session import Session

MAX_PICTURES = 4


@dataclass(frozen=True)
class Verify(Request):
    target: Target
    pictures: tuple[Source, ...]
    title = "Verifying"

    def run(self, bench: Bench, progress: Progress) -> Verdict:
        return engine.verify(
            bench.network(self.target, progress), *self.pictures, progress=progress
        )


class Verification(QObject):
    changed = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session, self._profiles = session, session.profiles
        self.verdict: Verdict | None = None
        self.failure = ""
        self.channel = self._session.channel()
        self.channel.answered.connect(self._settle)
        self.channel.failed.connect(lambda error: self._settle(None, error))
        self.channel.cancelled.connect(self.changed)
        self._session.obstacle_changed.connect(self.changed)
        self._session.target_changed.connect(lambda: self._settle(None))

    def verify(self) -> None:
        """On the picture on screen and the first others of the gallery; on noise without any."""
        if target := self._session.target:
            first = [self._profiles.sample.source] if self._profiles.sample else []
            others = [e.source for e in self._session.gallery.entries.values() if not e.error]
            pictures = islice(dict.fromkeys(first + others), MAX_PICTURES)
            self.channel.send(Verify(target, tuple(pictures)))
            self._settle(None)
            self._session.reveal("Verify")

    def _settle(self, verdict: Verdict | None, error: Error | None = None) -> None:
        self.verdict, self.failure = verdict, str(error or "")
        self.changed.emit()
        if verdict and verdict.first_wrong is not None:
            self._profiles.select(verdict.steps[verdict.first_wrong].name)
