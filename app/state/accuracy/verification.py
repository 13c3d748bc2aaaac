"""The verdict on the current variant, if the user has asked for one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

import engine
from app.networks import NetworkCache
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
from engine.variants import LoadedVariant

MAX_INPUTS = 4


@dataclass(frozen=True)
class Verify(Request):
    loaded: LoadedVariant
    inputs: tuple[InputLike, ...]
    title = "Verifying"

    def run(self, networks: NetworkCache, progress: Progress) -> Verdict:
        return engine.verify(
            networks.network(self.loaded, progress), *self.inputs, progress=progress
        )


@dataclass(frozen=True)
class VerifyAgainst(Verify):
    against: str | Path

    def run(self, networks: NetworkCache, progress: Progress) -> Any:
        network = networks.network(self.loaded, progress)
        return verify_against(network, self.against, *self.inputs, progress=progress)


class Verification(QObject):
    """Checks the open variant against the NumPy reference, or against another runtime."""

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
        self._active = active
        self._viewer = viewer
        self._gallery = gallery
        self._profiles = profiles
        self._notices = notices
        self.verdict: Verdict | None = None
        self.agreement: RuntimeVerdict | None = None
        """The result of a comparison with another runtime, or with saved tensors."""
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
        """Verify on the image on screen and the next few, or on noise if none is open."""
        if loaded := self._active.loaded:
            self.channel.send(Verify(loaded, self._inputs()))
            self._settle(None)

    def compare(self, against: str | Path) -> None:
        """Compare with a runtime, or with tensors that were saved for the image on screen."""
        if loaded := self._active.loaded:
            inputs = self._inputs() if against in RUNTIMES else self._inputs()[:1]
            self.comparing.send(VerifyAgainst(loaded, inputs, against))
            self._agree(None)

    def _inputs(self) -> tuple[InputLike, ...]:
        first = [self._viewer.given] if self._viewer.given else []
        others = self._gallery.from_current()
        if first and self._gallery.current:
            others = others[1:]
        return tuple([*first, *others][:MAX_INPUTS])

    def _agree(self, agreement: RuntimeVerdict | None) -> None:
        self.agreement = agreement
        self.changed.emit()

    def _settle(self, verdict: Verdict | None, error: Error | None = None) -> None:
        self.verdict = verdict
        self.failure = str(error or "")
        self.changed.emit()
        if verdict and verdict.first_wrong is not None:
            self._profiles.select(verdict.steps[verdict.first_wrong].name)
