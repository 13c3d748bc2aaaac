"""The mistakes that are listed for review, and the one that the user is looking at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.accuracy.evaluating import Evaluating
from app.state.accuracy.explaining import Explainer, Subject
from app.state.inputs.thumbnails import Thumbnails
from app.state.notices import Notices
from app.state.predict.viewer import Decode, Still
from app.state.saving.exports import Exports
from app.state.variant.active import ActiveVariant
from app.state.workers import Workers
from app.worker import Channel
from engine.checking import Scored, mistakes_in
from engine.graph import Array
from engine.vision import (
    Job,
    Mistake,
    Slice,
    Source,
    is_stand_in,
    mistake_thumbnail,
    read_thumbnail,
    save_mistakes,
)

THUMBNAIL_PX = 200
SUSPECTS = "likely label error"
WHOLE_IMAGES = "whole images"
"""A filter that is chosen like a kind of mistake, and lists every image, worst first."""


@dataclass(frozen=True)
class MistakeFilter:
    """Which mistakes are listed. An empty field allows all."""

    kind: str = ""
    label: str = ""
    """A class that is either the true or the predicted one."""
    slice: Slice | None = None
    cell: tuple[str, str] | None = None
    """A true and a predicted class, as in the confusion matrix."""


class Review(QObject):
    """Follows the open variant's score. An image without a mistake is listed with an empty kind."""

    listed = Signal()
    shown = Signal()

    def __init__(
        self,
        active: ActiveVariant,
        evaluating: Evaluating,
        exports: Exports,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(evaluating)
        self.scored: Scored | None = None
        self.filter = MistakeFilter()
        self.mistakes: Sequence[Mistake] = ()
        """The mistakes that are listed, worst first."""
        self.mistake: Mistake | None = None
        self.still: Still | None = None
        self.thumbnails = Thumbnails(self, Channel(workers.images), self._read_thumbnail)
        whole_image = partial(read_thumbnail, max_size=THUMBNAIL_PX)
        self.image_thumbnails = Thumbnails(self, Channel(workers.images), whole_image)
        """Thumbnails by path, with nothing drawn on them."""
        self.explainer = Explainer(active, self._subject)
        self._active = active
        self._evaluating = evaluating
        self._exports = exports
        self._notices = notices
        self._decoding = workers.image_channel()
        self._decoding.answered.connect(self._show)
        evaluating.changed.connect(self._follow)

    def reveal(self, wanted: MistakeFilter) -> None:
        self.narrow(wanted)
        self._notices.reveal("Mistakes")

    def reveal_main_finding(self) -> None:
        """List the mistakes of the weakest slice if there is one, and otherwise all."""
        analysis = self.scored.score.analysis if self.scored else None
        self.reveal(MistakeFilter(slice=next(iter(analysis.weak_slices if analysis else ()), None)))

    def narrow(self, wanted: MistakeFilter) -> None:
        self.filter = wanted
        self.mistakes = _listed(self.scored, wanted) if self.scored else ()
        self.listed.emit()
        self.choose(next(iter(self.mistakes), None))

    def of_every_kind(self) -> Sequence[Mistake]:
        """Return the mistakes that the filter allows, apart from its kind."""
        return _allowed(self.scored, replace(self.filter, kind="")) if self.scored else ()

    def choose(self, mistake: Mistake | None) -> None:
        if mistake is self.mistake:
            return
        self.mistake = mistake
        self._decoding.cancel()
        self._show(None)
        loaded = self._active.loaded
        if mistake:
            white_level = loaded.model.preprocessing.white_level if loaded else None
            self._decoding.send(Decode(Source(mistake.path), None, white_level))

    def save(self, folder: Path) -> None:
        """Save each image that is listed, with all of its mistakes drawn on it."""
        scored = self.scored
        loaded = self._active.loaded
        if scored and loaded:
            job = Job(loaded.model, [Source(path) for path in scored.paths])
            self._exports.save_folder(partial(_save, job, scored, self.mistakes), folder)

    def _follow(self) -> None:
        if self._evaluating.scored is not self.scored:
            self.scored = self._evaluating.scored
            self.thumbnails.forget()
            self.image_thumbnails.forget()
            self.narrow(MistakeFilter())

    def _show(self, still: Still | None) -> None:
        self.still = still
        self.shown.emit()
        self.explainer.refresh()

    def _subject(self) -> Subject | None:
        loaded = self._active.loaded
        if not (loaded and self.mistake and self.still and self.still.levels):
            return None
        return self.still, self.mistake.finding or loaded.model.selection

    def _read_thumbnail(self, mistake: Mistake) -> Array | None:
        """Draw a thumbnail. This runs on a worker's thread, perhaps after the score has changed."""
        scored = self.scored
        if not scored or scored.paths[mistake.image : mistake.image + 1] != (mistake.path,):
            return None
        return mistake_thumbnail(mistake, scored.scorer, THUMBNAIL_PX)


def _listed(scored: Scored, wanted: MistakeFilter) -> Sequence[Mistake]:
    mistakes = _allowed(scored, wanted)
    is_right_cell = wanted.cell and wanted.cell[0] == wanted.cell[1]
    if wanted.kind != WHOLE_IMAGES and not is_right_cell and (mistakes or not wanted.cell):
        return mistakes
    cases = scored.tally.cases
    if wanted.cell:
        paths = _paths_of(scored, wanted.cell)
        cases = [case for case in cases if case.path in paths]
    elif wanted.label or wanted.slice:
        images = {mistake.image for mistake in mistakes}
        cases = [case for case in cases if case.index in images]
    return [Mistake(case.path, case.index, "", case.summary) for case in cases]


def _allowed(scored: Scored, wanted: MistakeFilter) -> Sequence[Mistake]:
    mistakes = mistakes_in(scored, wanted.slice) if wanted.slice else scored.mistakes
    if wanted.cell:
        paths = _paths_of(scored, wanted.cell)
        truth, predicted = ("" if is_stand_in(name) else name for name in wanted.cell)
        mistakes = [
            each
            for each in mistakes
            if truth in ("", each.truth)
            and predicted in ("", each.predicted)
            and each.path in paths
        ]
    if wanted.label:
        mistakes = [each for each in mistakes if wanted.label in (each.truth, each.predicted)]
    if wanted.kind == SUSPECTS:
        return [each for each in mistakes if each.is_suspect]
    if wanted.kind not in ("", WHOLE_IMAGES):
        return [each for each in mistakes if each.kind == wanted.kind]
    return mistakes


def _paths_of(scored: Scored, cell: tuple[str, str]) -> set[Path]:
    return {source.path for source in scored.tally.confusion.cells.get(cell, ())}


def _save(
    job: Job, scored: Scored, mistakes: Sequence[Mistake], folder: Path, overwrite: bool
) -> None:
    job = replace(job, overwrite=overwrite)
    save_mistakes(folder, job, scored.scorer, mistakes, scored.right_paths)
