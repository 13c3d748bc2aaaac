"""Keep each video's timeline up to date with its results and with the selection."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.inputs.gallery import Entry, Gallery
from app.state.predict.batch import Batch
from app.state.predict.player import Player
from app.state.predict.viewer import Viewer
from app.state.variant.active import ActiveVariant
from app.worker import Channel, Chore
from engine.variants import Answer
from engine.vision import Timeline, VideoSummary, predicted_parts

SLICE_S = 0.02
"""Counting pauses this often, since the same thread decodes the frame on screen."""
REFRESH_MS = 200


class Counting(QObject):
    """Counts the classes in the frames that have run, and steps through the video on screen."""

    changed = Signal()
    """Emitted at most a few times a second."""

    def __init__(
        self,
        active: ActiveVariant,
        gallery: Gallery,
        viewer: Viewer,
        player: Player,
        batch: Batch,
        channel: Channel,
    ) -> None:
        super().__init__(active)
        self._active = active
        self._gallery = gallery
        self._viewer = viewer
        self._player = player
        self._batch = batch
        self._channel = channel
        self._chosen: int | None = None
        self._videos: list[Entry] = []
        self._partial: dict[Entry, Answer] = {}
        """The video that is running, or whose run was cancelled."""
        self._answers = gallery.answers
        """The answers to which `_partial` belongs."""
        self._recounts: dict[Answer, Timeline] = {}
        """The timelines for a new selection. The old ones stay on screen until these catch up."""
        self._soon = QTimer(self, singleShot=True, interval=REFRESH_MS)
        self._soon.timeout.connect(self._publish)
        channel.answered.connect(self._go_on)
        batch.changed.connect(self._go_on)
        viewer.selection_changed.connect(self._go_on)
        gallery.changed.connect(self._on_files_changed)
        gallery.current_changed.connect(self.refresh)

    @property
    def is_possible(self) -> bool:
        """Whether a video is on screen, and the model finds something that can be counted."""
        loaded = self._active.loaded
        parts = predicted_parts(loaded.model) if loaded else ()
        return bool(self._player.video and parts and parts[0].row_fields)

    @property
    def timeline(self) -> Timeline | None:
        """The timeline of the video on screen, if any of it has run."""
        answer = self._answer(self._gallery.current)
        return answer.timeline if answer else None

    @property
    def is_complete(self) -> bool:
        """Whether every frame of the video on screen has run."""
        return self._gallery.current in self._gallery.answers

    @property
    def is_running(self) -> bool:
        """Whether the video on screen is being run."""
        return self._batch.running and self._batch.entry is self._gallery.current

    @property
    def recounted_fraction(self) -> float | None:
        """How far the counting for a new selection has come, if that is under way."""
        answer = self._answer(self._gallery.current)
        recount = self._recounts.get(answer) if answer else None
        return recount.summary.frames / max(len(recount.frames), 1) if recount else None

    @property
    def chosen(self) -> int | None:
        """The index of the class that the keys step through. By default it is the commonest."""
        indices = [each.index for each in self.timeline.summary.classes] if self.timeline else []
        return self._chosen if self._chosen in indices else next(iter(indices), None)

    def summary_of(self, entry: Entry) -> VideoSummary | None:
        answer = self._gallery.answers.get(entry)
        return answer.timeline.summary if answer and answer.timeline else None

    def start(self) -> None:
        """Run every frame of the video on screen."""
        loaded = self._active.loaded
        entry = self._gallery.current
        if loaded and entry and not (self.is_complete or self.is_running):
            self._batch.start(loaded, self._gallery.answers, self._viewer.selection, only=entry)
            self._publish()

    def choose(self, index: int) -> None:
        self._chosen = index
        self.changed.emit()

    def step(self, backwards: bool = False, to_change: bool = False) -> bool:
        """Go to the next frame that has the chosen class, or at which that class's count changes.

        Return whether there is such a frame.
        """
        timeline = self.timeline
        if not timeline or self.chosen is None:
            return False
        find = timeline.next_change if to_change else timeline.next_frame
        frame = find(self.chosen, self._player.wanted_position, backwards)
        if frame is not None:
            self._player.pause()
            self._player.seek(frame)
        return frame is not None

    def refresh(self) -> None:
        """Update the timeline at once, after the variant or the video on screen has changed."""
        self._go_on()
        self._publish()

    def _answer(self, entry: Entry | None) -> Answer | None:
        if not entry:
            return None
        is_partial = self._answers is self._gallery.answers and entry in self._partial
        return self._gallery.answers.get(entry, self._partial[entry] if is_partial else None)

    def _on_files_changed(self) -> None:
        self._videos = [x for x in self._gallery.entries.values() if x.source.kind == "video"]
        self._partial = {x: answer for x, answer in self._partial.items() if x in self._videos}
        self.refresh()

    def _go_on(self) -> None:
        """Count some more frames of a video that is not fully counted.

        The one on screen is first.
        """
        if self._answers is not self._gallery.answers:
            self._answers = self._gallery.answers
            self._partial = {}
        if self._batch.open:
            self._partial = dict([self._batch.open])
        answers = filter(None, map(self._answer, [self._gallery.current, *self._videos]))
        newest = {answer: self._newest_timeline(answer) for answer in answers if answer.frames}
        self._recounts = {x: each for x, each in newest.items() if each is not x.timeline}
        behind = next((each for each in newest.values() if each.is_behind), None)
        if behind and not self._channel.busy:
            self._channel.send(Chore(partial(behind.advance, SLICE_S)))
        if newest and not self._soon.isActive():
            self._soon.start()

    def _newest_timeline(self, answer: Answer) -> Timeline:
        """Return the timeline for the present selection, and show it once it has caught up."""
        assert answer.frames
        loaded = self._active.loaded
        wanted = self._viewer.selection, bool(loaded and loaded.model.track)
        known = filter(None, (answer.timeline, self._recounts.get(answer)))
        timeline = next((each for each in known if (each.selection, each.track) == wanted), None)
        timeline = timeline or Timeline(answer.frames, *wanted)
        if not answer.timeline or timeline.summary.frames >= answer.timeline.summary.frames:
            answer.timeline = timeline
        return timeline

    def _publish(self) -> None:
        self._soon.stop()
        self._viewer.take_tracks_from(self.timeline)
        self.changed.emit()
