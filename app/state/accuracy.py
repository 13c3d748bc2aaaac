"""The confusion matrix of the gallery's results, kept up to date off the window's thread."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache
from app.state.gallery import Filter, Gallery
from app.worker import Channel, Request
from engine import Progress
from engine.model import Model, Selection
from engine.vision import Confusion, Result, Source, class_count, confusion


@dataclass(frozen=True)
class Count(Request):
    results: list[Result]
    model: Model
    selection: Selection

    def run(self, networks: NetworkCache, progress: Progress) -> Confusion | None:
        return confusion(self.results, self.model.head, class_count(self.model), self.selection)


class Accuracy(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, gallery: Gallery, channel: Channel) -> None:
        super().__init__(parent)
        self.confusion: Confusion | None = None
        self._gallery, self._channel = gallery, channel
        channel.answered.connect(self._on_counted)

    def count(self, model: Model, selection: Selection) -> None:
        if results := self._gallery.results(self._gallery.answers):
            self._channel.send(Count(results, model, selection))
        else:
            self._channel.cancel()
            self._on_counted(None)

    def show_cell(self, cell: tuple[str, str] | None) -> None:
        """Show only the inputs of one true class that were given one predicted class."""
        self._gallery.narrow(Filter(cell=cell), self._members(cell))

    def _members(self, cell: tuple[str, str] | None) -> list[Source]:
        return self.confusion.cells.get(cell, []) if self.confusion and cell else []

    def _on_counted(self, counted: Confusion | None) -> None:
        self.confusion = counted
        if cell := self._gallery.filter.cell:
            self._gallery.narrow(self._gallery.filter, self._members(cell))
        self.changed.emit()
