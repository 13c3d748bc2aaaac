"""The timeline under a video: the count of each class over time, and the distinct objects."""

from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QFrame

from app.session import Session
from app.widgets.basics import ElidedLabel, action, button, named, tool
from app.widgets.lanes import Lanes
from app.widgets.layouts import column, holder, row
from engine.vision import Boxes, VideoSummary, predicted_parts
from engine.wording import counted

TRACK_HINT = "Give each object an id that it keeps from frame to frame, and count distinct objects."


class VideoTimeline(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._counting = counting = session.counting
        self.setProperty("role", "strip")
        self.summary = ElidedLabel("", "heading")
        self.detail = ElidedLabel("", "muted")
        self.count = action(self, "Count the w&hole video", counting.start)
        self.start = button("Count", self.count.trigger, hint="Run every frame of this video.")
        self.start.setProperty("role", "small")
        self.track = named(QCheckBox("Track"), "Track objects", TRACK_HINT)
        self.track.clicked.connect(self._set_tracking)
        self.previous = self._stepper("Previous frame &with the class", "Ctrl+Left", True, False)
        self.next = self._stepper("Next frame with the cla&ss", "Ctrl+Right", False, False)
        self.steps = [
            self.previous,
            self.next,
            self._stepper("Previous change of its co&unt", "Ctrl+Shift+Left", True, True),
            self._stepper("N&ext change of its count", "Ctrl+Shift+Right", False, True),
        ]
        self._buttons = holder(row(tool(self.previous), tool(self.next), spacing=0))
        self.lanes = Lanes()
        top = row(self.summary, self.detail, None, self.start, self.track, self._buttons, spacing=8)
        top.setContentsMargins(8, 0, 8, 0)
        top.addStrut(self._buttons.sizeHint().height())
        stack = column(top, self.lanes, spacing=0)
        stack.setContentsMargins(0, 2, 0, 3)
        self.setLayout(stack)
        self.lanes.frame_picked.connect(session.player.seek)
        self.lanes.class_picked.connect(counting.choose)
        self.lanes.stepped.connect(self._step)
        counting.changed.connect(self._refresh)
        session.viewer.changed.connect(self._on_frame)
        self._video = session.player.video
        self._refresh()

    def _stepper(self, text: str, keys: str, backwards: bool, to_change: bool) -> QAction:
        icon = "" if to_change else "skip-previous" if backwards else "skip-next"
        return action(self, text, partial(self._step, backwards, to_change), icon=icon, keys=keys)

    def _step(self, backwards: bool, to_change: bool) -> None:
        if self._counting.step(backwards, to_change):
            return
        name = next((x.label for x in self.lanes.classes if x.index == self._counting.chosen), "")
        what = f"changes the count of {name}" if to_change else f"has {name}"
        self._session.notices.say(f"No {'earlier' if backwards else 'later'} frame {what}")

    def _set_tracking(self, is_on: bool) -> None:
        if not self._session.models.adjust(track=is_on):
            self._refresh()

    def _on_frame(self) -> None:
        player = self._session.player
        self.lanes.set_position(player.position)
        if player.video is not self._video:
            self._video = player.video
            self._refresh()

    def _refresh(self) -> None:
        counting = self._counting
        model = self._session.models.model
        video = self._session.player.video
        timeline = counting.timeline
        has_lanes = bool(counting.is_possible and timeline and timeline.summary.classes)
        self.setVisible(counting.is_possible)
        self.count.setEnabled(
            counting.is_possible and not (counting.is_complete or counting.is_running)
        )
        for command in self.steps:
            command.setEnabled(has_lanes)
        if not (counting.is_possible and model and video):
            return
        self.start.setVisible(self.count.isEnabled())
        self.track.setVisible(any(issubclass(part, Boxes) for part in predicted_parts(model)))
        self.track.setChecked(model.track)
        self._buttons.setVisible(has_lanes)
        self.lanes.setVisible(has_lanes)
        self.summary.setText(_headline(timeline.summary) if timeline else "Timeline")
        self.detail.setText(self._progress(timeline.summary if timeline else None))
        if timeline:
            self.lanes.show_timeline(timeline, video.frame_count, video.fps, counting.chosen)

    def _progress(self, summary: VideoSummary | None) -> str:
        counting = self._counting
        video = self._session.player.video
        assert video
        if counting.recounted_fraction is not None:
            return f"counting again, {counting.recounted_fraction:.0%}"
        if not summary:
            return "starting…" if counting.is_running else "Count shows each class over time."
        if counting.is_complete and counting.timeline and not counting.timeline.is_behind:
            return f"in {counted(summary.frames, 'frame')}"
        return f"in the first {summary.frames:,} of {counted(video.frame_count, 'frame')}"


def _headline(summary: VideoSummary) -> str:
    if not summary.classes:
        return "Nothing found"
    if summary.distinct is not None:
        return counted(summary.distinct, "distinct object")
    return counted(len(summary.classes), "class", "classes")
