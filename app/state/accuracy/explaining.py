"""Make the heat map that explains the prediction on screen."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.predict.viewer import Still, Viewer
from app.state.variant.active import ActiveVariant
from app.worker import Request
from engine import Progress
from engine.checking import HeatMap, best_answer, heat_map
from engine.errors import Error
from engine.model import Selection
from engine.variants import LoadedVariant
from engine.vision import Figure, Finding

Subject = tuple[Still, Finding | Selection]
"""An image and the finding to explain. A selection stands for the best finding that it keeps."""


@dataclass(frozen=True)
class Explain(Request):
    loaded: LoadedVariant
    subject: Subject
    title = "Making a heat map"

    def run(self, networks: NetworkCache, progress: Progress) -> HeatMap:
        still, wanted = self.subject
        network = networks.network(self.loaded, progress)
        return heat_map(network, still.source, still.levels[0], wanted, progress)


class Explainer(QObject):
    """Makes a heat map for what `subject` returns at each `refresh`, while it is switched on."""

    changed = Signal()

    def __init__(self, active: ActiveVariant, subject: Callable[[], Subject | None]) -> None:
        super().__init__(active)
        self.is_on = False
        self.found: HeatMap | None = None
        self.figures: list[Figure] = []
        self._failure = ""
        self._active = active
        self._subject = subject
        self._asked: Subject | None = None
        self._channel = active.channel(quiet=True)
        self._channel.answered.connect(self._settle)
        self._channel.failed.connect(lambda error: self._settle(None, error))
        self._channel.cancelled.connect(self._on_cancelled)

    @property
    def is_possible(self) -> bool:
        return self._active.loaded is not None and self._subject() is not None

    @property
    def caption(self) -> str:
        """Say what the map shows, or why there is none. It is empty while nothing is asked for."""
        if self._channel.busy:
            return "Hiding each part in turn…"
        return self.found.caption if self.found else self._failure

    def switch(self, is_on: bool) -> None:
        self.is_on = is_on
        self.refresh()

    def refresh(self) -> None:
        loaded = self._active.loaded
        subject = self._subject() if self.is_on and loaded else None
        if subject == self._asked:
            self.changed.emit()
            return
        self._asked = subject
        if loaded and subject:
            self._channel.send(Explain(loaded, subject))
        else:
            self._channel.cancel()
        self._settle(None)

    def _on_cancelled(self) -> None:
        if self._asked:  # The user has cancelled it, or has opened another variant.
            self.switch(False)

    def _settle(self, found: HeatMap | None, error: Error | None = None) -> None:
        self.found = found
        self.figures = found.figures() if found else []
        self._failure = str(error or "")
        self.changed.emit()


def explainer_for(viewer: Viewer, active: ActiveVariant) -> Explainer:
    """Return an explainer of the picked finding on screen, or else of the best one."""

    def subject() -> Subject | None:
        still = viewer.still
        answer = viewer.answer
        if not (still and still.levels and answer and active.loaded) or answer.error:
            return None
        if viewer.playing or still.source.kind == "live" or active.loaded.model.timing_only:
            return None
        if viewer.picked is not None and viewer.findings:
            return still, viewer.findings[viewer.picked]
        return still, best_answer(viewer.findings) or viewer.selection

    explainer = Explainer(active, subject)
    for signal in viewer.findings_changed, viewer.picked_changed:
        signal.connect(explainer.refresh)
    return explainer
