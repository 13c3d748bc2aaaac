"""Tuning the current target, and telling the user what it won."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from app.networks import Bench, Target
from app.state.notices import Level
from app.worker import Request
from engine.progress import Progress

if TYPE_CHECKING:
    from app.session import Session
    from engine.runtime.tuning import TuningResult

SECONDS = 40


@dataclass(frozen=True)
class Tune(Request):
    target: Target
    title = "Tuning"

    def run(self, bench: Bench, progress: Progress) -> "TuningResult":
        from engine.runtime.tuning import tune

        return tune(bench.network(self.target, progress), SECONDS, progress)


class Tuner(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._target: Target | None = None
        self.channel = session.channel()
        self.channel.answered.connect(self._on_tuned)
        self.channel.cancelled.connect(self._on_stopped)
        for changed in session.models.changed, session.devices.changed:
            changed.connect(partial(session.notices.dismiss, "tuning"))

    def tune(self) -> None:
        if (target := self._session.target) and not self.channel.busy:
            self._target = target
            self._session.notices.dismiss("tuning")
            self.channel.send(Tune(target))

    def _on_tuned(self, tuning: "TuningResult") -> None:
        session, target, self._target = self._session, self._target, None
        offers: dict[str, Callable[[], object]] = (
            {"Compare": partial(session.reveal, "Runs")} if tuning.changes else {}
        )
        assert target
        said = " ".join(tuning.sentences(target.model))
        text = f"Tuning {target.model.name} on {target.device.name}: {said}"
        if tuning.remaining:
            offers["Tune more"] = self.tune
        level: Level = "warning" if tuning.problem else "info"
        session.notices.post("tuning", f"{text} {tuning.problem or ''}".strip(), level, offers)
        if tuning.changes:
            self._renew_target()

    def _on_stopped(self) -> None:
        target, self._target = self._target, None
        if target is self._session.target:
            text = "Tuning was stopped. What it found is kept."
            self._session.notices.post("tuning", text, "info", {"Go on": self.tune})
            self._renew_target()

    def _renew_target(self) -> None:
        """The kernels changed in place, so older results are no longer the network's own."""
        self._session.configure()
