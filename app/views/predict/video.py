"""The bar under a video: play, seek, frames per second and the network's recent latency."""

from collections.abc import Sequence
from statistics import median

from PySide6.QtCore import QPointF, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QFrame, QWidget

from app.session import Session
from app.state.predict.player import HISTORY
from app.widgets import theme
from app.widgets.basics import ElidedLabel, Slider, action, label, tool
from app.widgets.layouts import column, row
from engine.wording import clock


class VideoBar(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._player = player = session.player
        self.setProperty("role", "strip")
        self._icons = {False: theme.icon("play"), True: theme.icon("pause")}
        self.play = action(self, "P&lay or pause video", player.toggle, icon="play", keys="Space")
        self.seek = Slider("Position in the video", 0, 0)
        self.seek.valueChanged.connect(player.seek)
        self._time = label()
        self.rate = ElidedLabel("", "muted")
        self.latency = label("", "muted")
        self._plot = _Trend(player.latencies_ms)
        figures = row(self.rate, None, self.latency, self._plot)
        figures.setContentsMargins(6, 0, 0, 0)
        lines = column(row(tool(self.play), self.seek, self._time), figures, spacing=0)
        self.setLayout(lines)
        lines.setContentsMargins(4, 2, 10, 3)
        player.changed.connect(self._refresh)
        session.viewer.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        player = self._player
        video = self._player.video
        self.setVisible(video is not None)
        self.play.setEnabled(video is not None)
        if not video:
            return
        self.play.setIcon(self._icons[player.playing])
        if not self.seek.isSliderDown():
            with QSignalBlocker(self.seek):
                self.seek.setMaximum(max(video.frame_count - 1, player.position))
                self.seek.setPageStep(round(5 * video.fps))
                self.seek.setValue(player.position)
        self._time.setText(
            " / ".join(clock(n / video.fps) for n in (player.position, video.frame_count))
        )
        rate = f"Frame {player.position:,}"
        if player.frames_per_s:
            rate += f" · {player.frames_per_s:.1f} of {video.fps:.4g} frames/s"
            rate += f" · {player.dropped:,} dropped"
        self.rate.setText(rate)
        recent = player.latencies_ms
        self.latency.setText(f"Network {median(recent):.1f} ms" if recent else "")
        self._plot.setToolTip(
            f"The network's latency on the latest frames, from 0 to {max(recent, default=0):.1f} ms"
        )
        self._plot.update()


class _Trend(QWidget):
    """A small line plot from zero to the largest value, with the newest value on the right."""

    def __init__(self, values: Sequence[float]) -> None:
        super().__init__(accessibleName="Latency plot")
        self._values = values
        self.setFixedSize(HISTORY, 26)

    def paintEvent(self, event: QPaintEvent) -> None:
        scheme = theme.colours()
        top = max(self._values, default=0) or 1
        first = HISTORY - len(self._values)
        floor = self.height() - 1
        points = [
            QPointF(first + n, floor - (floor - 2) * v / top) for n, v in enumerate(self._values)
        ]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(scheme.base))
            painter.drawRoundedRect(self.rect(), 3, 3)
            painter.setBrush(QColor(scheme.selection))
            painter.drawPolygon(
                [QPointF(first, floor + 1), *points, QPointF(HISTORY - 1, floor + 1)]
            )
            painter.setPen(QPen(QColor(scheme.accent), 1))
            painter.drawPolyline(points)
