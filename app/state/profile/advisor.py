"""The advice on the profile that is shown, and the change that is being tried."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.inputs.gallery import Gallery
from app.state.notices import Notices
from app.state.predict.viewer import Viewer
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from app.state.workers import Workers
from app.worker import Compute, Request
from engine import Progress
from engine.checking import check_dataset
from engine.errors import Error
from engine.model import Model
from engine.profiling import Change, Tried
from engine.reports import Advice, advise
from engine.runtime import InputLike
from engine.variants import Experiment, LoadedVariant, Measurement, Variant, try_change
from engine.vision import Dataset


@dataclass(frozen=True)
class Attempt(Request):
    loaded: LoadedVariant
    change: Change
    inputs: tuple[InputLike, ...]
    dataset: Dataset | None
    title = "Trying the change"

    def run(self, networks: NetworkCache, progress: Progress) -> Experiment:
        dataset = dataset_if_fitting(self.loaded.model, self.dataset)
        with networks.at_own_batch(self.loaded, progress) as network:
            return try_change(
                self.loaded, network, self.change, self.inputs, progress, dataset=dataset
            )


def dataset_if_fitting(model: Model, dataset: Dataset | None) -> Dataset | None:
    """Return the open data set if the model can be scored on it. It may be another model's."""
    if dataset and not model.timing_only:
        with suppress(Error):
            check_dataset(model, dataset)
            return dataset
    return None


class Advisor(QObject):
    """Trying a change opens the changed variant. `undo` opens the one before it again."""

    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        profiles: Profiles,
        viewer: Viewer,
        gallery: Gallery,
        open_dataset: Callable[[], Dataset | None],
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self.advice: list[Advice] = []
        self.tried: Tried | None = None
        """The effect of the last change, until the user keeps it, undoes it or moves on."""
        self.trying = active.channel()
        self._active = active
        self._profiles = profiles
        self._viewer = viewer
        self._gallery = gallery
        self._open_dataset = open_dataset
        self._notices = notices
        self._advised: tuple[Measurement | None, float | None] = None, None
        self._before: Variant | None = None
        self._after: Variant | None = None
        self._advising = workers.image_channel()
        self._advising.answered.connect(self._on_advice)
        self.trying.answered.connect(self._on_tried)
        self.trying.busy_changed.connect(self.changed)
        profiles.changed.connect(self._update_advice)
        active.changed.connect(self._on_variant)

    def attempt(self, change: Change) -> None:
        """Measure a change on the open images and data set."""
        if not self._active.loaded:
            return
        inputs: list[InputLike] = [*self._gallery.from_current()]
        if self._viewer.given and not self._gallery.current:  # It is a live frame.
            inputs.insert(0, self._viewer.given)
        loaded = self._active.loaded.with_selection(self._viewer.selection)
        self.send(Attempt(loaded, change, tuple(inputs), self._open_dataset()))

    def send(self, request: Request) -> None:
        """Run a request that returns an `Experiment`, and then open the variant that it made."""
        self.tried = None
        self.trying.send(request)

    def keep(self) -> None:
        self.tried = None
        self.changed.emit()

    def undo(self) -> None:
        if self.tried and self._before:
            self.keep()
            self._active.use(self._before)

    def _update_advice(self) -> None:
        shown = self._profiles.shown
        subject = shown, self._profiles.target_ms
        if subject == self._advised:
            return
        self._advised = subject
        if shown:
            self._advising.send(Compute(partial(advise, self._profiles.with_target(shown))))
        else:
            self._advising.cancel()
            self._on_advice([])

    def _on_advice(self, advice: list[Advice]) -> None:
        self.advice = advice
        self.changed.emit()

    def _on_tried(self, experiment: Experiment) -> None:
        tried = experiment.tried
        current = self._profiles.current
        if current:
            others = (each for each in current.profile.tried if each.change != tried.change)
            self._profiles.amend(current, profile=replace(current.profile, tried=(*others, tried)))
        if tried.ruined:
            self._notices.post("run", f"{tried.ruined} The float model stays open.")
        else:
            self.tried = tried
            self._before = self._active.variant
            self._after = experiment.variant
            self._active.use(experiment.variant)
        self.changed.emit()

    def _on_variant(self) -> None:
        """Stop offering to undo the change once the user has moved on to another variant."""
        if self.tried and self._active.variant and not self._active.is_at(self._after):
            self.keep()
