"""The base classes of charts, which provide tooltips, selection by click and a menu to save."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QCursor, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from app.widgets import theme
from app.widgets.basics import action, tip
from app.widgets.plot import Plot
from engine.graph import Array

# isort: split
import pyqtgraph as pg

MANY_BARS = 150
"""With more bars than this, a gap between them would be thinner than a pixel."""


class Chart(Plot):
    """A plot of selectable items. A subclass implements `item_at`; `explain` returns a tooltip."""

    picked = Signal(int)
    save_requested = Signal()

    def __init__(self, bottom: str = "", left: str = "") -> None:
        super().__init__(bottom, left)
        self.explain: Callable[[int], str] = str
        self.hideButtons()
        self.getAxis("left").setStyle(maxTickLevel=1)
        self.setMinimumSize(120, 70)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.addAction(action(self, "Show &all", self.fit))
        self.addAction(action(self, "&Save as PNG or SVG…", self.save_requested.emit))
        self.scene().sigMouseMoved.connect(self._on_hover)
        self.scene().sigMouseClicked.connect(self._on_click)

    def sizeHint(self) -> QSize:
        return QSize(400, 100)

    def item_at(self, point: QPointF) -> int | None:
        raise NotImplementedError

    def fit(self) -> None:
        self.autoRange()

    def _item_under(self, position: QPointF) -> int | None:
        box = self.getViewBox()
        inside = box.sceneBoundingRect().contains(position)
        return self.item_at(box.mapSceneToView(position)) if inside else None

    def _on_hover(self, position: QPointF) -> None:
        item = self._item_under(position)
        self.setToolTip("" if item is None else tip(self.explain(item)))
        QToolTip.showText(QCursor.pos(), self.toolTip(), self)

    def _on_click(self, click: Any) -> None:
        if click.double():
            self.fit()
        elif (item := self._item_under(click.scenePos())) is not None:
            self.picked.emit(item)


class StepChart(Chart):
    """A chart of steps, numbered from 1 along the x axis.

    The wheel zooms horizontally, and the arrow keys move the selection.
    """

    def __init__(self, left: str) -> None:
        super().__init__(left=left)
        self.count = 0
        self.marked: int | None = None
        self._tops: Array = np.zeros(0)
        self._band = pg.LinearRegionItem(movable=False)
        self._band.setZValue(-10)
        self.setMouseEnabled(y=False)
        self.getAxis("bottom").setStyle(maxTickLevel=0)
        self.sigXRangeChanged.connect(self._fit_height)

    def start(self, count: int) -> None:
        """Empty the chart for `count` steps. The zoom stays if there were as many before."""
        self.clear()
        self.addItem(self._band, ignoreBounds=True)
        if count != self.count:
            self.count = count
            self._tops = np.zeros(0)
            self.setLimits(xMin=0.4, xMax=count + 0.6, minXRange=min(count, 8))
            self.fit()

    def set_bars(self, *series: tuple[Sequence[float], Sequence[str]]) -> None:
        """Draw one bar per step for each series. A series is a pair of heights and colours."""
        count = len(series[0][0])
        self.start(count)
        width = (1 if count > MANY_BARS else 0.8) / len(series)
        for number, (heights, colours) in enumerate(series):
            left = np.arange(1, count + 1) + width * (number - len(series) / 2)
            add_bars(
                self, colours, outlined=count > MANY_BARS, x0=left, width=width, height=heights
            )
        self._tops = np.max([heights for heights, _ in series], axis=0)
        self._fit_height()

    def mark(self, step: int | None) -> None:
        self.marked = step
        self._band.setVisible(step is not None)
        if step is None:
            return
        self._band.setRegion((step + 0.5, step + 1.5))
        style_band(self._band)
        left, right = self.viewRange()[0]
        if not left <= step + 1 <= right:
            self.getViewBox().translateBy(x=step + 1 - (left + right) / 2)

    def item_at(self, point: QPointF) -> int | None:
        return min(max(round(point.x()), 1), self.count) - 1 if self.count else None

    def fit(self) -> None:
        self.setXRange(0.4, self.count + 0.6, padding=0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        move = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key()))
        if move and self.count:
            self.picked.emit(0 if self.marked is None else (self.marked + move) % self.count)
        else:
            super().keyPressEvent(event)

    def _fit_height(self) -> None:
        left, right = self.viewRange()[0]
        if (seen := self._tops[max(round(left) - 1, 0) : round(right)]).size:
            self.setYRange(0, 1.05 * seen.max() or 1, padding=0)


class DecadeAxis(pg.AxisItem):
    """A logarithmic axis for data given as log10. It has ticks at whole powers of ten."""

    def tickSpacing(self, low: float, high: float, pixels: float) -> list[tuple[float, float]]:
        room = 45 if self.orientation == "bottom" else 18
        return [(max(1, math.ceil(abs(high - low) * room / max(pixels, 1))), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        plain = all(-3 <= power <= 5 for power in values)
        return [f"{10.0**power:,g}" if plain or not power else f"1e{power:.0f}" for power in values]


def use_decades(plot: Plot, *sides: str) -> None:
    for side in sides:
        title = plot.getAxis(side).labelText
        plot.setAxisItems({side: DecadeAxis(side)})
        plot.getAxis(side).enableAutoSIPrefix(False)
        plot.setLabel(side, title)
    plot._restyle()


def add_bars(plot: Plot, colours: Sequence[str], *, outlined: bool, **geometry: ArrayLike) -> None:
    """Add bars as one graphics item per colour, which draws fastest.

    An outline keeps very thin bars visible.
    """
    for colour in dict.fromkeys(colours):
        chosen = np.array(colours) == colour
        own = {
            key: np.broadcast_to(values, chosen.shape)[chosen] for key, values in geometry.items()
        }
        plot.addItem(
            pg.BarGraphItem(**own, brush=colour, pen=pg.mkPen(colour if outlined else None))
        )


def style_band(band: pg.LinearRegionItem) -> None:
    """Style the band behind the selection. Its edges show even if it is thinner than a pixel."""
    band.setBrush(theme.colours().selection)
    for line in band.lines:
        line.setPen(theme.colours().muted, style=Qt.PenStyle.DotLine)


class Legend(QWidget):
    """A row of colours with their names, followed by a caption if there is room."""

    def __init__(self, caption: str = "") -> None:
        super().__init__()
        self._caption = caption
        self.colours: Mapping[str, str] = {}
        self.setFixedHeight(self.fontMetrics().height() + 4)

    def set_colours(self, colours: Mapping[str, str]) -> None:
        self.colours = colours
        self.setToolTip(tip(", ".join(colours)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(theme.colours().muted)
            left = 12.0
            height = self.height()
            for name, colour in self.colours.items():
                painter.fillRect(QRectF(left, height / 2 - 2, 9, 9), QColor(colour))
                width = self.fontMetrics().horizontalAdvance(name) + 12
                painter.drawText(QRectF(left + 13, 4, width, height), name)
                left += 13 + width
            start = self.width() - 12 - self.fontMetrics().horizontalAdvance(self._caption)
            if start > left:
                painter.drawText(QRectF(start, 4, self.width(), height), self._caption)
