"""The advice on the run on show, and the change that is being tried."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.inputs.gallery import Gallery
from app.state.notices import Notices
from app.state.predict.viewer import Viewer
from app.state.profile.profiles import Profiles
from app.state.variant.active import ActiveVariant
from app.state.variant.recipe import Recipe, source_name
from app.state.variant.setup import Run, Setup
from app.state.workers import Workers
from app.worker import Compute, Request
from engine import Progress
from engine.model import Model
from engine.profiling import Change, Tried
from engine.reports import Advice, advise
from engine.runtime import InputLike, TuningResult, store_tuning
from engine.variants import MOST_INPUTS, try_change, try_tuning
from engine.vision import Source, originals


@dataclass(frozen=True)
class Attempt(Request):
    """Its answer is the measured change and, if the change is tuning, what tuning found."""

    variant: Variant
    setup: Setup
    change: Change
    inputs: tuple[InputLike, ...]
    file: Path | None
    """For the quantised model."""
    title = "Trying the change"

    def run(self, networks: NetworkCache, progress: Progress) -> tuple[Tried, TuningResult | None]:
        def at_size(size: tuple[int, int]) -> Model:
            return _after(self.setup, Change("", input_size=size)).load(progress, lenient=False)

        network = networks.network(self.variant, progress)
        if self.change.tune:
            return try_tuning(network, self.change, self.inputs, progress)
        if self.file:
            originals(network.model, [x for x in self.inputs if isinstance(x, Source)]).protect(
                self.file
            )
        return try_change(network, self.change, self.inputs, at_size, progress, self.file), None


@dataclass(frozen=True)
class StoreTuning(Request):
    tuning: TuningResult

    def run(self, networks: NetworkCache, progress: Progress) -> None:
        store_tuning(self.tuning)
        networks.release()


class Advisor(QObject):
    """A change that was tried is in effect, as `tried`, until it is kept or undone.

    Tuning affects every model on the device, so it takes effect only when it is kept.
    """

    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        profiles: Profiles,
        viewer: Viewer,
        gallery: Gallery,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self._notices = notices
        self.advice: list[Advice] = []
        self.tried: Tried | None = None
        self._active, self._profiles, self._viewer, self._gallery = (
            active,
            profiles,
            viewer,
            gallery,
        )
        self._advised: tuple[Run | None, float | None] = None, None
        self._undo: Callable[[], object] | None = None
        self._tuning: TuningResult | None = None
        self._result_key: str | None = ""
        self._file: Path | None = None
        self._thinking = workers.picture_channel()
        self.trying, self._storing = active.channel(), active.channel()
        self._thinking.answered.connect(self._on_advice)
        self.trying.answered.connect(self._on_tried)
        self.trying.busy_changed.connect(self.changed)
        self._storing.answered.connect(active.rebuild)
        profiles.changed.connect(self._think)
        active.changed.connect(self._on_variant)

    def attempt(self, change: Change, file: Path | None = None) -> None:
        """Quantising needs a `file` to write."""
        if (variant := self._active.variant) and (setup := self._active.setup):
            live = [self._viewer.given] if self._viewer.given and not self._gallery.current else []
            inputs = (*live, *self._gallery.from_current()[: None if file else MOST_INPUTS])
            self.tried, self._file = None, file
            self.trying.send(
                Attempt(variant.selecting(self._viewer.selection), setup, change, inputs, file)
            )

    def keep(self) -> None:
        if self.tried and self._tuning:
            self._storing.send(StoreTuning(self._tuning))
        self._dismiss()

    def undo(self) -> None:
        if self.tried:
            self._dismiss()
            if self._undo:
                self._undo()

    def _dismiss(self) -> None:
        self.tried = None
        self.changed.emit()

    def _think(self) -> None:
        profiles = self._profiles
        if (wanted := (profiles.shown, profiles.target_ms)) != self._advised:
            self._advised = wanted
            if run := profiles.shown:
                self._thinking.send(Compute(partial(advise, profiles.aimed(run))))
            else:
                self._thinking.cancel()
                self._on_advice([])

    def _on_advice(self, advice: list[Advice]) -> None:
        self.advice = advice
        self.changed.emit()

    def _on_tried(self, answer: tuple[Tried, TuningResult | None]) -> None:
        tried, self._tuning = answer
        active, profiles = self._active, self._profiles
        before = active.setup
        assert active.variant and before
        if run := profiles.current:
            others = (each for each in run.profile.tried if each.change != tried.change)
            profiles.amend(run, profile=replace(run.profile, tried=(*others, tried)))
        if tried.ruined:
            self._notices.post("run", f"{tried.ruined} The float model stays open.")
            return self.changed.emit()
        after = _after(before, tried.change)
        self.tried, self._result_key = tried, after.key
        if self._file:
            self._undo, self._result_key = partial(active.use, before), None
            active.use(replace(after, recipe=Recipe(source_name(self._file)), pins={}))
        elif tried.change.batch:
            self._undo = partial(self._measure_at, profiles.method.batch)
            self._measure_at(tried.change.batch)
        elif tried.change.tune:
            self._undo = None
        else:
            self._undo = partial(active.use, before)
            active.use(after)
        self.changed.emit()

    def _measure_at(self, batch: int) -> None:
        self._profiles.set_method(replace(self._profiles.method, batch=batch))
        self._profiles.measure()

    def _on_variant(self) -> None:
        """Going on to something else leaves the variant as it is, and stores no tuning."""
        if self._result_key is None and self._active.setup:  # A new file's stamp is known now.
            self._result_key = self._active.setup.key
        if self.tried and self._active.setup and self._active.setup.key != self._result_key:
            self._dismiss()


def _after(setup: Setup, change: Change) -> Setup:
    options = setup.options
    fields: dict[str, Any] = {"precision": change.precision or options.precision}
    return replace(
        setup,
        recipe=setup.recipe.plus(input_size=change.input_size),
        device=change.device or setup.device,
        options=replace(options, fuse=change.fuse or options.fuse, **fields),
    )
