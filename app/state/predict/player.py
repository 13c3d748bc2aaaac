"""Play the video on screen against the clock, dropping the frames that there is no time for."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from app.state.predict.viewer import Viewer
from engine.vision import Video

HISTORY = 150
RATE_FRAMES = 20


def frames_per_s(times: Sequence[float]) -> float | None:
    """Return the rate of frames that were shown at these times, if there are enough to tell."""
    if not times or times[-1] <= times[0]:
        return None
    return (len(times) - 1) / (times[-1] - times[0])


class Player(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, viewer: Viewer) -> None:
        super().__init__(parent)
        self.latencies_ms: deque[float] = deque(maxlen=HISTORY)
        """The network's latency on each of the latest frames."""
        self.dropped = 0
        self._viewer = viewer
        self._shown_at: deque[float] = deque(maxlen=RATE_FRAMES)
        self._zero_s = 0.0
        """The time at which frame 0 was due."""
        self._ended = False
        self._sought: int | None = None
        self._due = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._due.timeout.connect(self._fetch)
        viewer.settled.connect(self._on_settled)
        viewer.ran_out.connect(self._on_end)

    @property
    def video(self) -> Video | None:
        return self._viewer.still.video if self._viewer.still else None

    @property
    def position(self) -> int:
        return (self._viewer.still and self._viewer.still.source.number) or 0

    @property
    def wanted_position(self) -> int:
        """The number of the frame that is being decoded and run, or else of the one on screen."""
        return self._sought if self._viewer.busy and self._sought is not None else self.position

    @property
    def playing(self) -> bool:
        return self._viewer.playing

    @property
    def frames_per_s(self) -> float | None:
        """The rate at which frames reach the screen."""
        return frames_per_s(self._shown_at)

    def toggle(self) -> None:
        if self.playing:
            self.pause()
        elif self.video and not self._viewer.leaving:
            self._viewer.playing = True
            self.dropped = 0
            self.seek(0 if self._ended else self.position)
            self.changed.emit()

    def pause(self) -> None:
        self._viewer.playing = False
        self._due.stop()
        self.changed.emit()

    def seek(self, frame: int) -> None:
        if self.video and not self._viewer.leaving:
            self._due.stop()
            self._shown_at.clear()
            self._zero_s = perf_counter() - frame / self.video.fps
            self._ended = False
            if frame != self.position + 1:
                self._viewer.forget_tracks()
            self._show(frame)

    def forget(self) -> None:
        """Reset the playback statistics, because the video or the network has changed."""
        self.latencies_ms.clear()
        self._shown_at.clear()
        self.dropped = 0
        self._ended = False
        self._sought = None
        self.changed.emit()

    def _on_settled(self) -> None:
        if not self.video:
            return
        answer = self._viewer.answer
        if answer and not answer.error:
            self.latencies_ms.append(answer.network_ms)
        if self._viewer.failure:
            self.pause()
        if self.playing:
            now = perf_counter()
            self._shown_at.append(now)
            wait_s = self._zero_s + (self.position + 1) / self.video.fps - now
            self._due.start(max(0, round(wait_s * 1e3)))
        self.changed.emit()

    def _fetch(self) -> None:
        if self.video and not self._viewer.busy:
            following = self.position + 1
            frame = max(following, int((perf_counter() - self._zero_s) * self.video.fps))
            self.dropped += frame - following
            self._show(frame)

    def _show(self, frame: int) -> None:
        if still := self._viewer.still:
            self._sought = frame
            self._viewer.show(replace(still.source, number=frame))

    def _on_end(self) -> None:
        self._ended = True
        self.pause()
