"""The scored images that are listed for review, and the one that the user is looking at."""

from PySide6.QtCore import QObject, Signal

from app.state.accuracy.evaluating import Evaluating
from app.state.notices import Notices
from app.state.predict.viewer import Decode, Still
from app.state.workers import Workers
from engine.checking import Scored
from engine.vision import Case, Source


class Review(QObject):
    listed = Signal()
    shown = Signal()

    def __init__(self, evaluating: Evaluating, workers: Workers, notices: Notices) -> None:
        super().__init__(evaluating)
        self.scored: Scored | None = None
        self.cases: list[Case] = []
        """The listed images, worst first."""
        self.cell: tuple[str, str] | None = None
        """A true and a predicted class, which all of `cases` have."""
        self.case: Case | None = None
        self.still: Still | None = None
        self._evaluating = evaluating
        self._notices = notices
        self._decoding = workers.image_channel()
        self._decoding.answered.connect(self._show)
        evaluating.changed.connect(self._follow)

    def show_cell(self, cell: tuple[str, str]) -> None:
        self.narrow(cell)
        self._notices.reveal("Worst images")

    def narrow(self, cell: tuple[str, str] | None) -> None:
        """List the images of one cell of the confusion matrix, or all for None."""
        self.cell = cell
        self.cases = list(self.scored.tally.cases) if self.scored else []
        if cell and self.scored:
            members = {source.path for source in self.scored.tally.confusion.cells.get(cell, ())}
            self.cases = [case for case in self.cases if case.path in members]
        self.listed.emit()
        self.choose(next(iter(self.cases), None))

    def choose(self, case: Case | None) -> None:
        self.case = case
        self._decoding.cancel()
        self._show(None)
        if case:
            self._decoding.send(Decode(Source(case.path), None, None))

    def _follow(self) -> None:
        if self._evaluating.scored is not self.scored:
            self.scored = self._evaluating.scored
            self.narrow(None)

    def _show(self, still: Still | None) -> None:
        self.still = still
        self.shown.emit()
