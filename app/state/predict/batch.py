"""Run all: every input without a result, in short slices between which other requests get in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from time import perf_counter

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Variant
from app.state.inputs.gallery import Answer, Answers, Entry, Gallery
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.model import Selection
from engine.runtime import run_sample
from engine.vision import Sample, Video, stream_samples

SLICE_S = 0.1


@dataclass(frozen=True)
class Slice:
    results: list[Answer]
    """Each of one result."""
    last: bool
    share: float = 0.0
    """How much of the last result's file is behind it, if that is a video."""


@dataclass(frozen=True)
class RunSlice(Request):
    variant: Variant
    samples: Iterator[Sample]
    selection: Selection
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> Slice:
        network, results = networks.network(self.variant, progress), []
        end = perf_counter() + SLICE_S
        for sample in self.samples:
            results.append(Answer.of(run_sample(network, sample), self.selection))
            if perf_counter() > end:
                source = sample.source
                length = (
                    _frame_count(source.path) if source.kind == "video" and source.number else 0
                )
                return Slice(results, False, min((source.number or 0) / length, 1) if length else 0)
        return Slice(results, last=True)


@lru_cache(maxsize=1)
def _frame_count(path: Path) -> int:
    with Video(path) as video:
        return video.frame_count


class Batch(QObject):
    """Results that have arrived are kept when a run is cancelled, and the next one goes on."""

    changed = Signal()
    finished = Signal()
    cancelled = Signal()

    def __init__(self, parent: QObject, gallery: Gallery, channel: Channel) -> None:
        super().__init__(parent)
        self.paused = False
        self.total = self.done = self.runs = 0
        """Files in this run, those finished, and the pictures and frames that they held."""
        self.seconds = 0.0
        self._gallery, self._channel = gallery, channel
        self._request: RunSlice | None = None
        """Letting go of it ends the stream's decoding threads."""
        self._answers: Answers = {}
        self._open: tuple[Entry, Answer] | None = None
        """The file whose frames or items are still coming."""
        self._open_share = self._sent_at = 0.0
        channel.answered.connect(self._on_slice)
        channel.failed.connect(self.cancel)
        gallery.changed.connect(self._take_in)

    @property
    def running(self) -> bool:
        """Also while paused."""
        return self._request is not None

    @property
    def images_per_s(self) -> float:
        return self.runs / self.seconds if self.seconds else 0.0

    @property
    def share(self) -> float:
        return (self.done + self._open_share) / self.total if self.total else 0.0

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * (1 / self.share - 1) if self.share else None

    def start(self, variant: Variant, answers: Answers, selection: Selection) -> None:
        """Run what is not yet among `answers`, and add to those."""
        self._abandon()
        sources = [entry.source for entry in self._gallery.entries.values() if entry not in answers]
        self._answers = answers
        self.total, self.done, self.runs, self.seconds = len(sources), 0, 0, 0.0
        self._request = RunSlice(variant, stream_samples(variant.model, sources), selection)
        self.pause(self.paused)

    def _take_in(self) -> None:
        """Files came or went."""
        if self._request:
            self.start(self._request.variant, self._answers, self._request.selection)

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if self._request and not paused and not self._channel.busy:
            self._sent_at = perf_counter()
            self._channel.send(self._request)
        self._gallery.touch()
        self.changed.emit()

    def toggle(self) -> None:
        self.pause(not self.paused)

    def cancel(self) -> None:
        if self.running:
            self._abandon()
            self._end()
            self.cancelled.emit()

    def forget(self) -> None:
        """Cancel, and drop the figures, which were of another network."""
        self.cancel()
        self.runs = 0

    def _abandon(self) -> None:
        self._channel.cancel()
        self._open, self._open_share = None, 0.0

    def _on_slice(self, piece: Slice) -> None:
        self.seconds += perf_counter() - self._sent_at
        self.runs += len(piece.results)
        self._open_share = piece.share
        if not piece.last:
            self.pause(self.paused)
        for answer in piece.results:
            source = answer.results[0].source
            entry = self._gallery.entry_of(source)
            if self._open and self._open[0] is entry:
                self._open[1].extend(answer)
            else:
                self._close_entry()
                self._open = (entry, answer) if entry else None
            if source.number is None:
                self._close_entry()
        if piece.last:
            self._close_entry()
            self._end()
            self.finished.emit()

    def _close_entry(self) -> None:
        if self._open:
            self._answers.setdefault(*self._open)
            self._open, self.done = None, self.done + 1

    def _end(self) -> None:
        self._request, self._open, self.paused = None, None, False
        self._gallery.refresh()
        self.changed.emit()
