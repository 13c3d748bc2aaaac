"""The bar under a camera or stream, with pause, record and stop buttons and the frame rate."""

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.views.files import Files
from app.widgets import theme
from app.widgets.basics import ElidedLabel, action, set_role, tool
from app.widgets.layouts import row


class LiveBar(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._live = session.live
        self._files = Files(self, session)
        self.setProperty("role", "strip")
        self._icons = {True: theme.icon("play"), False: theme.icon("pause")}
        self.hold = action(self, "Hold this frame, or go on", self._live.toggle, icon="pause")
        self.record = action(self, "Record…", self._record, hint="Save the annotated video as MP4")
        self.record.setIcon(theme.icon("record-circle-outline", "error"))
        stop = action(self, "Stop", self._live.leave, icon="stop")
        self.rate = ElidedLabel("", "muted")
        buttons = tool(self.record, text=True), tool(stop, text=True)
        self.setLayout(row(tool(self.hold), self.rate, None, *buttons, margin=3))
        self._live.changed.connect(self._refresh)
        self._refresh()

    def _record(self) -> None:
        if self._live.movie:
            self._live.finish_recording()
        else:
            self._files.record()

    def _refresh(self) -> None:
        live = self._live
        answer = self._session.viewer.answer
        self.setVisible(live.feed is not None)
        if not live.feed:
            return
        self.hold.setIcon(self._icons[live.paused])
        self.record.setText("Finish recording" if live.movie else "Record…")
        text = "Held" if live.paused else "Live"
        if live.frames_per_s:
            text += f" · {live.frames_per_s:.1f} frames/s · {live.dropped:,} dropped"
        text += f" · device {answer.network_ms:.1f} ms" if answer else ""
        self.rate.setText("The connection is lost. Trying again…" if live.feed.lost else text)
        if self.rate.property("role") != (role := "error" if live.feed.lost else "muted"):
            set_role(self.rate, role)
