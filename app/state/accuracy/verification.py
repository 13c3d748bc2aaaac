"""The verdict on the current variant, if the user has asked for one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import NetworkCache, Variant
from app.state.inputs.gallery import Gallery
from app.state.notices import Notices
from app.state.predict.viewer import Viewer
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from app.worker import Request
from engine import Progress
from engine.checking import RUNTIMES, RuntimeVerdict, Verdict, verify_against
from engine.errors import Error
from engine.runtime import InputLike

MAX_PICTURES = 4


@dataclass(frozen=True)
class Verify(Request):
    variant: Variant
    pictures: tuple[InputLike, ...]
    title = "Verifying"

    def run(self, networks: NetworkCache, progress: Progress) -> Verdict:
        return engine.verify(
            networks.network(self.variant, progress), *self.pictures, progress=progress
        )


@dataclass(frozen=True)
class VerifyAgainst(Verify):
    against: str | Path

    def run(self, networks: NetworkCache, progress: Progress) -> Any:
        network = networks.network(self.variant, progress)
        return verify_against(network, self.against, *self.pictures, progress=progress)


class Verification(QObject):
    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        viewer: Viewer,
        gallery: Gallery,
        profiles: Profiles,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self._active, self._viewer, self._gallery = active, viewer, gallery
        self._profiles, self._notices = profiles, notices
        self.verdict: Verdict | None = None
        self.agreement: RuntimeVerdict | None = None
        """With another runtime, or with saved tensors."""
        self.comparing = active.channel()
        self.comparing.answered.connect(self._agree)
        self.comparing.busy_changed.connect(self.changed)
        active.changed.connect(lambda: self._agree(None))
        self.failure = ""
        self.channel = self._active.channel()
        self.channel.answered.connect(self._settle)
        self.channel.failed.connect(lambda error: self._settle(None, error))
        self.channel.cancelled.connect(self.changed)
        self._active.obstacle_changed.connect(self.changed)
        self._active.changed.connect(lambda: self._settle(None))

    def verify(self) -> None:
        self.check()
        self._notices.reveal("Verify")

    def check(self) -> None:
        """On the picture on screen and the first others of the gallery; on noise without any."""
        if variant := self._active.variant:
            self.channel.send(Verify(variant, self._pictures()))
            self._settle(None)

    def compare(self, against: str | Path) -> None:
        """Saved tensors are of the picture on screen."""
        if variant := self._active.variant:
            pictures = self._pictures()[: None if against in RUNTIMES else 1]
            self.comparing.send(VerifyAgainst(variant, pictures, against))
            self._agree(None)

    def _pictures(self) -> tuple[InputLike, ...]:
        first = [self._viewer.given] if self._viewer.given else []
        others = self._gallery.from_current()[bool(first and self._gallery.current) :]
        return tuple([*first, *others][:MAX_PICTURES])

    def _agree(self, agreement: RuntimeVerdict | None) -> None:
        self.agreement = agreement
        self.changed.emit()

    def _settle(self, verdict: Verdict | None, error: Error | None = None) -> None:
        self.verdict, self.failure = verdict, str(error or "")
        self.changed.emit()
        if verdict and verdict.first_wrong is not None:
            self._profiles.select(verdict.steps[verdict.first_wrong].name)
