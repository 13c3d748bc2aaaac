"""Run every input that has no result, in short slices between which other requests are served."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from time import perf_counter

from PySide6.QtCore import QObject, Signal

from app.networks import NetworkCache, Slot
from app.state.inputs.gallery import Answers, Entry, Gallery
from app.worker import Channel, Priority, Request
from engine import Progress
from engine.model import Selection
from engine.runtime import run_samples
from engine.variants import Answer, LoadedVariant
from engine.vision import Frames, Sample, Source, SpoolFile, Video, stream_samples

SLICE_S = 0.1


@dataclass(frozen=True)
class Slice:
    results: list[Answer]
    """Each of these holds a single result."""
    last: bool
    video_fraction: float = 0.0
    """How far into its video the last result is."""


@dataclass(frozen=True)
class RunSlice(Request):
    loaded: LoadedVariant
    samples: Iterator[Sample]
    selection: Selection
    slot: Slot
    _videos: dict[Path, Frames] = field(default_factory=dict)
    _file: SpoolFile = field(default_factory=SpoolFile)
    """All videos of a run share one temporary file, so that few file handles are needed."""
    priority = Priority.BACKGROUND

    def run(self, networks: NetworkCache, progress: Progress) -> Slice:
        network = networks.network(self.loaded.with_selection(self.selection), progress, self.slot)
        end = perf_counter() + SLICE_S
        is_last = True

        def samples_of_slice() -> Iterator[Sample]:
            nonlocal is_last
            for sample in self.samples:
                yield sample
                if perf_counter() > end:
                    is_last = False
                    return

        results = run_samples(network, samples_of_slice(), progress=progress)
        answers = [self._stored(Answer.of(result, self.selection)) for result in results]
        fraction = 0.0 if is_last else _video_fraction(answers[-1].results[0].source)
        return Slice(answers, is_last, fraction)

    def _stored(self, answer: Answer) -> Answer:
        """Add a frame's result to those of its video."""
        source = answer.results[0].source
        if source.kind == "video" and source.number is not None:
            if source.number == 0:
                self._videos[source.path] = Frames(self._file)
            answer.frames = self._videos[source.path]
            answer.frames.add(answer.results[0])
        return answer


def _video_fraction(source: Source) -> float:
    """Return how far into its video a frame is. It is 0 for other inputs."""
    if source.kind != "video" or not source.number:
        return 0.0
    frame_count = _frame_count(source.path)
    return min(source.number / frame_count, 1) if frame_count else 0.0


@lru_cache(maxsize=1)
def _frame_count(path: Path) -> int:
    with Video(path) as video:
        return video.frame_count


class Batch(QObject):
    """Runs a variant on all files. After a cancellation, the next start goes on from there."""

    changed = Signal()
    finished = Signal()
    cancelled = Signal()

    def __init__(
        self, parent: QObject, gallery: Gallery, channel: Channel, slot: Slot = "open"
    ) -> None:
        super().__init__(parent)
        self.paused = False
        self.total = 0
        """The number of files in this run."""
        self.done = 0
        self.runs = 0
        """The number of images and frames that have run."""
        self.seconds = 0.0
        self._gallery = gallery
        self._channel = channel
        self._slot = slot
        self._request: RunSlice | None = None
        """The request that is sent for every slice. Dropping it ends its decoding threads."""
        self._answers: Answers = {}
        self.open: tuple[Entry, Answer] | None = None
        """The file whose frames or items are still coming."""
        self.only: Entry | None = None
        """The file to which this run is limited, if it is."""
        self._open_fraction = 0.0
        self._sent_at = 0.0
        channel.answered.connect(self._on_slice)
        channel.failed.connect(self.cancel)
        gallery.changed.connect(self._on_files_changed)

    @property
    def running(self) -> bool:
        """Whether a run is under way, even if it is paused."""
        return self._request is not None

    @property
    def entry(self) -> Entry | None:
        """The file whose frames are running, as far as that is known."""
        return self.open[0] if self.open else self.only

    @property
    def images_per_s(self) -> float:
        return self.runs / self.seconds if self.seconds else 0.0

    @property
    def fraction_done(self) -> float:
        return (self.done + self._open_fraction) / self.total if self.total else 0.0

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * (1 / self.fraction_done - 1) if self.fraction_done else None

    def start(
        self,
        loaded: LoadedVariant,
        answers: Answers,
        selection: Selection,
        only: Entry | None = None,
    ) -> None:
        """Run the files that are not among `answers`, and add their results to those."""
        self._abandon()
        entries = (entry for entry in self._gallery.entries.values() if only in (None, entry))
        sources = [entry.source for entry in entries if entry not in answers]
        self.only = only
        self._answers = answers
        self.total = len(sources)
        self.done = 0
        self.runs = 0
        self.seconds = 0.0
        samples = stream_samples(loaded.model, sources, device_resizes=not loaded.device.host)
        self._request = RunSlice(loaded, samples, selection, self._slot)
        self.pause(self.paused)

    def _on_files_changed(self) -> None:
        """Start again with the files that are open now, unless they do not matter to this run."""
        is_unaffected = self.only and self._gallery.entry_of(self.only.source) is self.only
        if self._request and not is_unaffected:
            self.start(self._request.loaded, self._answers, self._request.selection, self.only)

    def pause(self, paused: bool) -> None:
        self.paused = paused
        if self._request and not paused and not self._channel.busy:
            self._sent_at = perf_counter()
            self._channel.send(self._request)
        self._gallery.refresh_soon()
        self.changed.emit()

    def toggle(self) -> None:
        self.pause(not self.paused)

    def cancel(self) -> None:
        if self.running:
            self._abandon()
            self._end()
            self.cancelled.emit()

    def forget(self) -> None:
        """Cancel the run and reset its rate, because the network has changed."""
        self.cancel()
        self.runs = 0

    def _abandon(self) -> None:
        self._channel.cancel()
        self.open = None
        self._open_fraction = 0.0

    def _on_slice(self, piece: Slice) -> None:
        self.seconds += perf_counter() - self._sent_at
        self.runs += len(piece.results)
        self._open_fraction = piece.video_fraction
        if not piece.last:
            self.pause(self.paused)
        for answer in piece.results:
            source = answer.results[0].source
            entry = self._gallery.entry_of(source)
            if self.open and self.open[0] is entry:
                self.open[1].extend(answer)
            else:
                self._close_entry()
                self.open = (entry, answer) if entry else None
            if source.number is None:
                self._close_entry()
        if piece.last:
            self._close_entry()
            self._end()
            self.finished.emit()

    def _close_entry(self) -> None:
        if self.open:
            self._answers.setdefault(*self.open)
            self.open = None
            self.done += 1

    def _end(self) -> None:
        self._request = None
        self.open = None
        self.paused = False
        self._gallery.refresh()
        self.changed.emit()
