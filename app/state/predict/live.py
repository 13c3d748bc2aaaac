"""The camera or stream on screen, always at its newest frame, and its recording."""

import logging
from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.inputs.gallery import Gallery
from app.state.notices import Notices
from app.state.predict.player import RATE_FRAMES, frames_per_s
from app.state.predict.viewer import Viewer
from app.state.workers import Workers
from app.worker import Channel, Compute
from engine.errors import Error
from engine.vision import Feed, Movie, Source

log = logging.getLogger(__name__)

POLL_MS = 5


class Live(QObject):
    """Live input, which takes the gallery's place in the viewer until an image is chosen.

    Its address is never stored.
    """

    changed = Signal()
    opened = Signal()

    def __init__(
        self, viewer: Viewer, gallery: Gallery, workers: Workers, notices: Notices
    ) -> None:
        super().__init__(viewer)
        self.feed: Feed | None = None
        self.movie: Movie | None = None
        self.dropped = 0
        self._viewer = viewer
        self._gallery = gallery
        self._workers = workers
        self._notices = notices
        self._source = Source.live("")
        self._number = -1
        self._lost = False
        self._unsaved: list[Movie] = []
        """Recordings that have ended, and wait for a worker to save them."""
        self._shown_at: deque[float] = deque(maxlen=RATE_FRAMES)
        self._writing = Channel(workers.files)
        self._writing.failed.connect(self._on_recording_failure)
        self._poll = QTimer(self, interval=POLL_MS)
        self._poll.timeout.connect(self._fetch)
        viewer.settled.connect(self._on_settled)

    @property
    def frames_per_s(self) -> float | None:
        return frames_per_s(self._shown_at)

    @property
    def paused(self) -> bool:
        return not self._poll.isActive()

    def open(self, address: str) -> None:
        self.stop()
        self._gallery.choose(None)
        self._notices.dismiss("live")
        self.feed = Feed(address)
        self._source = Source.live(address)
        self._number = -1
        self.dropped = 0
        self.toggle()
        self._notices.reveal("Image")
        self.opened.emit()

    def toggle(self) -> None:
        """Hold the frame on screen, or go on with the newest."""
        self._viewer.playing = self.paused and self.feed is not None
        self._shown_at.clear()
        (self._poll.start if self._viewer.playing else self._poll.stop)()
        self.changed.emit()

    def stop(self) -> None:
        if feed := self.feed:
            self.finish_recording()
            feed.close()
            self._poll.stop()
            self.feed = None
            self._viewer.playing = False
            self.changed.emit()

    def leave(self) -> None:
        """Stop, and go back to the images."""
        self.stop()
        self._viewer.show(None)
        self._gallery.step(0)

    def record(self, path: Path) -> None:
        """Start recording. A dialog has asked about replacing the file."""
        try:
            self.movie = Movie(path, overwrite=True)
        except Error as error:
            self._notices.post("export", str(error))
        self.changed.emit()

    def finish_recording(self) -> None:
        if self.movie:
            self._unsaved.append(self.movie)
            request = Compute(partial(self._save, self.movie))
            self.movie = None
            self._workers.in_background(request, self._notices.say, self._on_save_failure)
            self.changed.emit()

    def close(self) -> None:
        """Save every recording that is still open. Call it when the workers have stopped."""
        if self.movie:
            self._unsaved.append(self.movie)
            self.movie = None
        self.stop()
        for movie in list(self._unsaved):
            try:
                self._save(movie)
            except Error as error:
                log.warning("%s", error)

    def _save(self, movie: Movie) -> str:
        self._unsaved.remove(movie)
        with closing(movie):
            movie.save()
        return f"Saved {movie.path.name}"

    def _fetch(self) -> None:
        assert self.feed
        if self._lost != self.feed.lost:
            self._lost = self.feed.lost
            self.changed.emit()
        if self._viewer.failure:
            return self.toggle()
        try:
            frame = None if self._viewer.busy else self.feed.newest(self._number)
        except Error as error:
            self._notices.post("live", str(error))
            return self.leave()
        if frame:
            if self._shown_at:
                self.dropped += frame.number - self._number - 1
            self._number = frame.number
            self._viewer.show_frame(replace(self._source, number=frame.number), frame.pixels)

    def _on_settled(self) -> None:
        if self.feed and self._viewer.still and self._viewer.still.source.kind == "live":
            now = monotonic()
            self._shown_at.append(now)
            answer = self._viewer.answer
            if self.movie and answer and not self._writing.busy:
                add = partial(self.movie.add, answer, self._viewer.selection, now)
                self._writing.send(Compute(add))
            self.changed.emit()

    def _on_recording_failure(self, error: Error) -> None:
        """Say why the recording cannot go on, and save what it has so far."""
        self._notices.post("live", str(error))
        self.finish_recording()

    def _on_save_failure(self, error: Error) -> None:
        self._notices.post("export", str(error))
