"""Show another variant's answer beside the open one's, and find the inputs where they differ."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.inputs.gallery import Answers, Entry, Filter, Gallery
from app.state.notices import Notices
from app.state.predict.batch import Batch
from app.state.predict.viewer import Predict, Viewer
from app.state.variant.active import ActiveVariant
from app.state.variant.opener import VariantOpener
from app.state.workers import Workers
from app.worker import Channel, Chore, Request
from engine import Progress
from engine.errors import Error
from engine.model import Selection
from engine.tolerances import OTHER_VARIANT
from engine.variants import LoadedVariant, Measurement
from engine.vision import Result, compare_answers, controls


@dataclass(frozen=True)
class BuildOther(Request):
    """Builds the other variant's network, or releases it if `loaded` is None."""

    loaded: LoadedVariant | None
    title = "Building the other variant"

    def run(self, networks: NetworkCache, progress: Progress) -> LoadedVariant | None:
        networks.release("compared")
        if self.loaded:
            networks.network(self.loaded, progress, "compared")
        return self.loaded


class Contrast(QObject):
    """Runs a second variant on the input that is on screen, and on request on all inputs."""

    changed = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        viewer: Viewer,
        gallery: Gallery,
        batch: Batch,
        opener: VariantOpener,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self.measurement: Measurement | None = None
        """The measurement by which the user chose the other variant."""
        self.loaded: LoadedVariant | None = None
        self.answer: Result | None = None
        """The other variant's result for the input on screen."""
        self.compared: int | None = None
        """The number of files that were compared, once the search for differences has ended."""
        self.searching = False
        self._active = active
        self._viewer = viewer
        self._gallery = gallery
        self._own_batch = batch
        self._opener = opener
        self._notices = notices
        self._building = Channel(workers.opencl)
        self._running = Channel(workers.opencl)
        self._counting = workers.image_channel()
        slices = Channel(workers.opencl)
        self.batch = Batch(self, gallery, slices, "compared")
        for source in opener, self._building, self._running, slices:
            source.failed.connect(self._on_failure)
        opener.cancelled.connect(self._on_cancel)
        opener.opened.connect(self._on_opened)
        self._building.cancelled.connect(self._on_cancel)
        self._building.answered.connect(self._on_built)
        self._running.answered.connect(self._show)
        self._counting.answered.connect(self._on_counted)
        for each in batch, self.batch:
            each.finished.connect(self._continue_search)
            each.cancelled.connect(self.stop_searching)
        viewer.answered.connect(self._predict)
        viewer.selection_changed.connect(self._search_again)
        active.changed.connect(self._on_variant)
        gallery.changed.connect(self.stop_searching)

    @property
    def phrases(self) -> list[str] | None:
        """What the open variant loses, adds or changes on screen, or None if that is unknown."""
        own = self._viewer.answer
        if not (own and self.answer):
            return None
        return _differences(self.answer, own, self._viewer.selection)

    def choose(self, measurement: Measurement | None) -> None:
        """Compare with the variant of a measurement, or with nothing."""
        self.measurement = None
        self.loaded = None
        self.stop_searching()
        self._opener.cancel()
        self._building.send(BuildOther(None))
        self.measurement = measurement
        if measurement and measurement.variant:
            self._opener.open(measurement.variant)
        self._predict()

    def search(self) -> None:
        """Run both variants on every file, and then list only those on which they differ."""
        self.searching = True
        self._continue_search()

    def stop_searching(self) -> None:
        self.searching = False
        self.compared = None
        self._gallery.differences = {}
        self.batch.cancel()
        self._counting.cancel()
        if self._gallery.filter.differs:
            self._gallery.narrow(Filter())
        self.changed.emit()

    def _continue_search(self) -> None:
        """Start the search's next stage: one variant's runs, the other's, or the comparison."""
        gallery = self._gallery
        selection = self._viewer.selection
        own = self._active.loaded
        if not (self.searching and own and self.loaded):
            return self.changed.emit()
        if controls(own.model) != controls(self.loaded.model):  # Such as classes against boxes.
            return self._on_counted({})
        others = gallery.answers_of(self.loaded, selection)
        if gallery.waiting:
            self._own_batch.start(own, gallery.answers, selection)
        elif len(others) < len(gallery.entries):
            self.batch.start(self.loaded, others, selection)
        else:
            compare = partial(_compare_all, dict(others), dict(gallery.answers), selection)
            self._counting.send(Chore(compare))
        self.changed.emit()

    def _search_again(self) -> None:
        if self.compared is not None or self.searching:
            self.search()

    def _on_counted(self, found: dict[Entry, str]) -> None:
        self.searching = False
        self.compared = len(found)
        self._gallery.differences = {entry: text for entry, text in found.items() if text}
        self._gallery.narrow(Filter(differs=bool(self._gallery.differences)))
        self.changed.emit()

    def _on_opened(self, loaded: LoadedVariant) -> None:
        self._building.send(BuildOther(loaded))

    def _on_built(self, loaded: LoadedVariant | None) -> None:
        self.loaded = loaded
        self._predict()
        self._continue_search()

    def _on_variant(self) -> None:
        self.stop_searching()
        if self.measurement and self._active.is_at(self.measurement.variant):
            self.choose(None)

    def _predict(self) -> None:
        viewer = self._viewer
        if self.loaded and viewer.answer and viewer.still and not viewer.playing:
            loaded = self.loaded
            if loaded.model.then:
                loaded = loaded.with_selection(viewer.selection)
            self._running.send(Predict(loaded, viewer.still, "compared"))
        else:
            self._running.cancel()
        if self.measurement or self.answer:
            self._show(None)

    def _show(self, answer: Result | None) -> None:
        self.answer = answer
        self.changed.emit()

    def _on_cancel(self) -> None:
        if self.measurement:
            self.choose(None)

    def _on_failure(self, error: Error) -> None:
        self.choose(None)
        self._notices.post("contrast", f"The other variant cannot be compared. {error}")


def _differences(reference: Result, other: Result, selection: Selection) -> list[str] | None:
    agreement = compare_answers(reference, other, OTHER_VARIANT, selection)
    return list(agreement.differences) if agreement else None


def _compare_all(reference: Answers, other: Answers, selection: Selection) -> dict[Entry, str]:
    """Describe the first differing result of each comparable file. It is "" if none differs."""
    found = {}
    for entry, answer in other.items():
        pairs = zip(reference[entry].results, answer.results, strict=False)
        phrases = [_differences(expected, actual, selection) for expected, actual in pairs]
        if any(each is not None for each in phrases):
            found[entry] = ", ".join(next(filter(None, phrases), ()))
    return found
