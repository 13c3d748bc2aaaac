"""A timeline with a lane for each class, which shows that class's count in every frame."""

import numpy as np
from PySide6.QtCore import QEvent, QRect, QSize, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from app.widgets import theme
from app.widgets.basics import tip
from app.widgets.pixels import to_image
from app.widgets.table import LEFT, RIGHT
from engine.colours import class_colours
from engine.graph import Array
from engine.vision import ClassTotal, Timeline, VideoSummary
from engine.wording import clock

_MIN_VISIBLE_LANES = 3
_WINDOW_HEIGHT_PER_LANE = 190
"""A taller window shows more lanes before they scroll: one for this many of its pixels."""
_MARGIN = 8
_NAME_LETTERS = 15
_HELP = (
    "Click to go to a frame. Up and Down choose a class, Left and Right go to its next frame, and "
    "with Shift to the next change of its count."
)


class Lanes(QAbstractScrollArea):
    """A lane has its class's name, the present frame's count, the counts over time and a total.

    Painting takes the same time for any number of frames, apart from one cached pass over a lane.
    """

    frame_picked = Signal(int)
    class_picked = Signal(int)
    stepped = Signal(bool, bool)
    """Emitted with two flags: step backwards, and step to the next change of the count."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setAccessibleDescription(_HELP)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._timeline: Timeline | None = None
        self._summary = VideoSummary()
        self._frame_count = 1
        self._fps = 1.0
        self._position = 0
        self._chosen: int | None = None
        self._bars: dict[tuple[int, int, int], Array] = {}
        """The RGBA pixels of a lane's bars, by the class's index and the size."""

    @property
    def classes(self) -> tuple[ClassTotal, ...]:
        return self._summary.classes

    def show_timeline(
        self, timeline: Timeline, frame_count: int, fps: float, chosen: int | None
    ) -> None:
        if timeline.summary is not self._summary or frame_count != self._frame_count:
            self._bars = {}
        is_new_choice = chosen != self._chosen
        self._timeline = timeline
        self._summary = timeline.summary
        self._frame_count = max(frame_count, self._summary.frames, 1)
        self._fps = fps
        self._chosen = chosen
        self._fit_height()
        if is_new_choice:
            self._scroll_to_chosen()
        self.viewport().update()

    def set_position(self, frame: int) -> None:
        self._position = frame
        self.viewport().update()

    def plot_area(self, lane: int) -> QRect:
        """Return the part of the viewport in which a lane has its bars."""
        metrics = self.fontMetrics()
        left = 2 * _MARGIN + _NAME_LETTERS * metrics.averageCharWidth()
        totals = [self._total_text(each) for each in self.classes]
        right = 2 * _MARGIN + max(map(metrics.horizontalAdvance, totals), default=0)
        top = (lane - self.verticalScrollBar().value()) * self._lane_height
        width = max(self.viewport().width() - left - right, 1)
        return QRect(left, top + 2, width, self._lane_height - 3)

    def minimumSizeHint(self) -> QSize:
        return QSize(200, self._lane_height)

    def paintEvent(self, event: QPaintEvent) -> None:
        scheme = theme.colours()
        first = self.verticalScrollBar().value()
        colours = class_colours(each.index for each in self.classes)
        plot = self.plot_area(first)
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), QColor(scheme.window))
            for lane, total in enumerate(self.classes[first : first + self._visible_lanes]):
                area = plot.translated(0, lane * self._lane_height)
                self._paint_texts(painter, total, area)
                self._paint_bars(painter, total, area, colours[total.index])
            x = plot.left() + int((self._position + 0.5) / self._frame_count * plot.width())
            painter.fillRect(x - 1, 0, 2, self.viewport().height(), QColor(scheme.text))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        total = self._class_at(event.position().y())
        if total:
            self.class_picked.emit(total.index)
        if event.position().x() >= self.plot_area(0).left():
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.frame_picked.emit(self._frame_at(event.position().x()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys = Qt.Key
        key = event.key()
        if key in (keys.Key_Left, keys.Key_Right):
            to_change = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self.stepped.emit(key == keys.Key_Left, to_change)
        elif key in (keys.Key_Up, keys.Key_Down) and self.classes:
            lane = self._chosen_lane + (1 if key == keys.Key_Down else -1)
            self.class_picked.emit(self.classes[min(max(lane, 0), len(self.classes) - 1)].index)
        elif key in (keys.Key_Home, keys.Key_End):
            self.frame_picked.emit(0 if key == keys.Key_Home else self._frame_count - 1)
        else:
            super().keyPressEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tip(self._tip(event)), self)
            return True
        if event.type() == QEvent.Type.Resize:
            self._bars = {}
            self._fit_height()
        return super().viewportEvent(event)

    @property
    def _lane_height(self) -> int:
        return self.fontMetrics().height() + 6

    @property
    def _visible_lanes(self) -> int:
        room = max(self.window().height() // _WINDOW_HEIGHT_PER_LANE, _MIN_VISIBLE_LANES)
        return min(len(self.classes), room)

    @property
    def _chosen_lane(self) -> int:
        return next((n for n, each in enumerate(self.classes) if each.index == self._chosen), 0)

    def _fit_height(self) -> None:
        self.setFixedHeight(self._visible_lanes * self._lane_height)
        self.verticalScrollBar().setRange(0, len(self.classes) - self._visible_lanes)
        self.verticalScrollBar().setPageStep(self._visible_lanes)

    def _scroll_to_chosen(self) -> None:
        bar = self.verticalScrollBar()
        lane = self._chosen_lane
        bar.setValue(min(max(bar.value(), lane - self._visible_lanes + 1), lane))

    def _class_at(self, y: float) -> ClassTotal | None:
        lane = int(y // self._lane_height) + self.verticalScrollBar().value()
        return self.classes[lane] if 0 <= lane < len(self.classes) else None

    def _frame_at(self, x: float) -> int:
        plot = self.plot_area(0)
        frame = int((x - plot.left()) / plot.width() * self._frame_count)
        return min(max(frame, 0), self._frame_count - 1)

    def _total_text(self, total: ClassTotal) -> str:
        summary = self._summary
        if summary.distinct is not None:
            return f"{total.distinct:,} distinct"
        return f"up to {total.most_at_once:,}" if summary.has_objects else total.percent

    def _tip(self, event: QHelpEvent) -> str:
        total = self._class_at(event.y())
        if not (total and self._timeline):
            return _HELP
        frame = self._frame_at(event.x())
        lines = [f"{total.label}: in {total.frames:,} frames ({total.percent})"]
        if self._summary.has_objects:
            count = self._timeline.count_at(total.index, frame)
            lines[0] += f", up to {total.most_at_once:,} at once"
            lines.append(f"{count:,} at {clock(frame / self._fps)}, frame {frame:,}")
        return "\n".join([*lines, _HELP])

    def _paint_texts(self, painter: QPainter, total: ClassTotal, plot: QRect) -> None:
        assert self._timeline
        scheme = theme.colours()
        metrics = self.fontMetrics()
        line = QRect(0, plot.top() - 1, self.viewport().width(), self._lane_height - 1)
        if total.index == self._chosen:
            painter.fillRect(line, QColor(scheme.selection))
            width = 4 if self.hasFocus() else 2
            painter.fillRect(0, line.top(), width, line.height(), QColor(scheme.accent))
        words = QRect(_MARGIN, line.top(), plot.left() - 2 * _MARGIN, line.height())
        count = self._timeline.count_at(total.index, self._position)
        now = f"{count:,}" if self._summary.has_objects else "\N{CHECK MARK}" * count
        room = words.width() - metrics.horizontalAdvance(f" {now}")
        painter.setPen(QColor(scheme.text))
        name = metrics.elidedText(total.label, Qt.TextElideMode.ElideRight, room)
        painter.drawText(words, LEFT, name)
        painter.setPen(QColor(scheme.text if count else scheme.muted))
        if self._position < self._summary.frames:
            painter.drawText(words, RIGHT, now)
        painter.setPen(QColor(scheme.muted))
        painter.drawText(line.adjusted(0, 0, -_MARGIN, 0), RIGHT, self._total_text(total))

    def _paint_bars(
        self, painter: QPainter, total: ClassTotal, area: QRect, colour: tuple[int, ...]
    ) -> None:
        """Paint a lane's bars. Where the video has not been counted, it is hatched."""
        scheme = theme.colours()
        painter.fillRect(area, QColor(scheme.base))
        counted = round(self._summary.frames / self._frame_count * area.width())
        if counted < area.width():
            hatch = QBrush(QColor(scheme.line), Qt.BrushStyle.BDiagPattern)
            painter.fillRect(area.adjusted(counted, 0, 0, 0), hatch)
        width, height = (round(self.devicePixelRatio() * n) for n in area.size().toTuple())
        key = total.index, width, height
        if key not in self._bars:
            self._bars[key] = self._bar_pixels(total, width, height, colour)
        painter.drawImage(area, to_image(self._bars[key]))

    def _bar_pixels(
        self, total: ClassTotal, width: int, height: int, colour: tuple[int, ...]
    ) -> Array:
        """Return a bar for each column of pixels, as high as the peak among its frames."""
        assert self._timeline
        edges = np.arange(width + 1) * self._frame_count // width
        peaks = self._timeline.peaks(total.index, edges)
        heights = np.ceil(peaks * height / total.most_at_once)
        pixels = np.zeros((height, width, 4), np.uint8)
        pixels[np.arange(height, 0, -1)[:, None] <= heights] = *colour, 255
        return pixels
