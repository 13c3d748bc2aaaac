"""An earlier variant beside the current one: its answer on screen, and where the two differ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.inputs.gallery import Answers, Entry, Filter, Gallery
from app.state.notices import Notices
from app.state.predict.batch import Batch
from app.state.predict.viewer import Predict, Viewer
from app.state.variant.active import ActiveVariant
from app.state.variant.devices import Devices
from app.state.variant.setup import Run, Setup
from app.state.variant.trust import Trust
from app.state.variant.watch import stamp
from app.state.workers import Workers
from app.worker import Channel, Chore, Request
from engine import Progress
from engine.errors import Error, ModelError
from engine.model import Model, Selection
from engine.tolerances import OTHER_VARIANT
from engine.vision import Result, compare_answers, controls


@dataclass(frozen=True)
class Reopen(Request):
    setup: Setup
    title = "Opening the other variant"

    def run(self, networks: NetworkCache, progress: Progress) -> Model:
        model = self.setup.load(progress)
        if stamp(model.files.paths) != self.setup.stamp:
            raise ModelError(f"The files of {model.name} have changed since that run.")
        return model


@dataclass(frozen=True)
class Hold(Request):
    """Build the network beside the current one, or for None let go of it."""

    variant: Variant | None
    title = "Building the other variant"

    def run(self, networks: NetworkCache, progress: Progress) -> Variant | None:
        networks.release(only_beside=True)
        if self.variant:
            networks.network(self.variant, progress)
        return self.variant


class Contrast(QObject):
    """`answer` is the other variant's, for the viewer's input. `key_of` files answers."""

    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        viewer: Viewer,
        gallery: Gallery,
        batch: Batch,
        devices: Devices,
        trust: Trust,
        workers: Workers,
        notices: Notices,
        key_of: Callable[[Setup], object],
    ) -> None:
        super().__init__(active)
        self.run: Run | None = None
        self.variant: Variant | None = None
        self.answer: Result | None = None
        self.compared: int | None = None
        """On how many files, once the differences have been looked for."""
        self.searching = False
        self._active, self._viewer, self._gallery, self._own = active, viewer, gallery, batch
        self._devices, self._trust, self._notices, self._key_of = devices, trust, notices, key_of
        self._opening, self._counting = Channel(workers.files), workers.picture_channel()
        self._building, self._running, slices = (Channel(workers.opencl) for _ in range(3))
        self.batch = Batch(self, gallery, slices)
        for channel in self._opening, self._building, self._running, slices:
            channel.failed.connect(self._on_failure)
        for channel in self._opening, self._building:
            channel.cancelled.connect(self._on_cancel)
        self._opening.answered.connect(self._on_opened)
        self._building.answered.connect(self._on_built)
        self._running.answered.connect(self._show)
        self._counting.answered.connect(self._on_counted)
        for each in batch, self.batch:
            each.finished.connect(self._go_on)
            each.cancelled.connect(self.stop_searching)
        viewer.answered.connect(self._ask)
        viewer.selection_changed.connect(self._search_again)
        active.changed.connect(self._on_variant)
        gallery.changed.connect(self.stop_searching)

    @property
    def phrases(self) -> list[str] | None:
        """What the current variant loses, adds or changes on screen. None if that is not known."""
        ours = self._viewer.answer
        return (
            differences(self.answer, ours, self._viewer.selection) if ours and self.answer else None
        )

    def choose(self, run: Run | None) -> None:
        self.run = self.variant = None
        self.stop_searching()
        self._opening.cancel()
        self._building.send(Hold(None))
        self.run = run
        if run and run.setup:
            self._opening.send(Reopen(run.setup))
        self._ask()

    def search(self) -> None:
        """Run both on every file, and then show only those on which they differ."""
        self.searching = True
        self._go_on()

    def stop_searching(self) -> None:
        self.searching, self.compared, self._gallery.differences = False, None, {}
        self.batch.cancel()
        self._counting.cancel()
        if self._gallery.filter.differs:
            self._gallery.narrow(Filter())
        self.changed.emit()

    def _go_on(self) -> None:
        gallery, selection, own = self._gallery, self._viewer.selection, self._active.variant
        if not (self.searching and own and self.variant and self.run and self.run.setup):
            return self.changed.emit()
        if controls(own.model) != controls(self.variant.model):  # Classes against boxes.
            return self._on_counted({})
        theirs = gallery.answers_of(self._key_of(self.run.setup))
        if gallery.waiting:
            self._own.start(own, gallery.answers, selection)
        elif len(theirs) < len(gallery.entries):
            self.batch.start(self.variant, theirs, selection)
        else:
            self._counting.send(
                Chore(partial(_count, dict(theirs), dict(gallery.answers), selection))
            )
        self.changed.emit()

    def _search_again(self) -> None:
        if self.compared is not None or self.searching:
            self.search()

    def _on_counted(self, found: dict[Entry, str]) -> None:
        self.searching, self.compared = False, len(found)
        self._gallery.differences = {entry: how for entry, how in found.items() if how}
        self._gallery.narrow(Filter(differs=bool(self._gallery.differences)))
        self.changed.emit()

    def _on_opened(self, model: Model) -> None:
        assert self.run and self.run.setup
        setup = self.run.setup
        if not self._trust.knows(model):
            self._on_failure(Error(f"{model.name} has code of its own. Open it, and allow it."))
        elif device := self._devices.find(setup.device):
            self._building.send(Hold(Variant(model, device, setup.options, beside=True)))
        else:
            self.choose(None)

    def _on_built(self, variant: Variant | None) -> None:
        self.variant = variant
        self._ask()
        self._go_on()

    def _on_variant(self) -> None:
        self.stop_searching()
        if self.run and self._active.is_at(self.run.setup):
            self.choose(None)

    def _ask(self) -> None:
        viewer = self._viewer
        if self.variant and viewer.answer and viewer.still and not viewer.playing:
            self._running.send(Predict(self.variant, viewer.still))
        else:
            self._running.cancel()
        if self.run or self.answer:
            self._show(None)

    def _show(self, answer: Result | None) -> None:
        self.answer = answer
        self.changed.emit()

    def _on_cancel(self) -> None:
        if self.run:
            self.choose(None)

    def _on_failure(self, error: Error) -> None:
        self.choose(None)
        self._notices.post("contrast", f"The other variant cannot be compared. {error}")


def differences(reference: Result, other: Result, selection: Selection) -> list[str] | None:
    agreement = compare_answers(reference, other, OTHER_VARIANT, selection)
    return list(agreement.differences) if agreement else None


def _count(theirs: Answers, ours: Answers, selection: Selection) -> dict[Entry, str]:
    """For each file that both could answer: how its first differing result does, or nothing."""
    found = {}
    for entry, answer in ours.items():
        pairs = zip(theirs[entry].results, answer.results, strict=False)
        known = [how for a, b in pairs if (how := differences(a, b, selection)) is not None]
        if known:
            found[entry] = ", ".join(next(filter(None, known), ()))
    return found
