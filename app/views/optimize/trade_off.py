"""A plot of each variant's accuracy against its latency, with the Pareto front."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF, Qt

from app.session import Session
from app.views.files import Files
from app.widgets import theme
from app.widgets.basics import Panel, label
from app.widgets.chart import Chart
from app.widgets.layouts import column
from engine.colours import BLUE, GREEN, GREY, VERMILION
from engine.variants import (
    ComparedVariant,
    TradeOff,
    comparable,
    draw_trade_off,
    metric_title,
    pareto_front,
    point_of,
)
from engine.wording import duration

# isort: split
import pyqtgraph as pg

_HINT = "Press Optimize, or evaluate some variants on a data set under Accuracy."
_KEY = "■ baseline   ★ winner   ― Pareto front   ┅ goal"
_PICKING_PIXELS = 14
_SCORE_PADDING = 0.01


class TradeOffChart(Chart):
    def __init__(self) -> None:
        super().__init__("ms for an image", "Accuracy")
        self.points = np.zeros((0, 2))

    def draw(self, plot: TradeOff, picked: ComparedVariant | None) -> None:
        self.clear()
        self.points = np.array([point_of(row) for row in plot.rows])
        times, values = self.points.T
        margins = np.array([row.margin or 0 for row in plot.rows])
        text_colour = theme.colours().text
        score = plot.rows[0].score
        self.setLabel("left", metric_title(score) if score else "")
        self.addItem(pg.ErrorBarItem(x=times, y=values, height=2 * margins, pen=pg.mkPen(GREY)))
        front = pareto_front(plot.rows)
        corners = np.repeat([point_of(row) for row in front], 2, axis=0)
        self.addItem(pg.PlotCurveItem(corners[1:, 0], corners[:-1, 1], pen=pg.mkPen(BLUE, width=2)))
        dashes = pg.mkPen(VERMILION, style=Qt.PenStyle.DashLine)
        if plot.limit_ms is not None:
            self.addLine(x=plot.limit_ms, pen=dashes)
        if plot.lowest_score is not None:
            self.addLine(y=plot.lowest_score, pen=dashes)

        spots = []
        for row, point in zip(plot.rows, self.points, strict=True):
            spot = {"pos": point, "size": 10, "brush": BLUE if row in front else GREY}
            spot["symbol"] = "s" if row.is_baseline else "o"
            spot["pen"] = pg.mkPen(text_colour, width=2) if row is picked else None
            if row is plot.winner:
                spot |= {"symbol": "star", "size": 22, "brush": GREEN}
            spots.append(spot)
            # Numbers on all points would cover each other. The others have tooltips.
            if row in front or row.is_baseline or row in (picked, plot.winner):
                number = pg.TextItem(str(row.measurement.number), text_colour, anchor=(-0.2, 0.9))
                number.setPos(*point)
                self.addItem(number)
        spots.sort(key=lambda spot: spot["symbol"] != "o")  # No dot may cover the square or star.
        self.addItem(pg.ScatterPlotItem(spots))
        lowest = min((values - margins).min(), plot.lowest_score or np.inf) - _SCORE_PADDING
        highest = (values + margins).max() + _SCORE_PADDING
        longest = max(times.max(), plot.limit_ms or 0)
        self.setRange(xRange=(0, 1.1 * longest), yRange=(lowest, highest))

    def item_at(self, point: QPointF) -> int | None:
        offsets = (self.points - point.toTuple()) / self.getViewBox().viewPixelSize()
        distances = np.hypot(*offsets.T)
        is_near = distances.size and distances.min() < _PICKING_PIXELS
        return int(distances.argmin()) if is_near else None


class TradeOffView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("chart-scatter-plot", "No variant has a score", _HINT)
        self._session = session
        self._list = session.variant_list
        self._plot = TradeOff([])
        self._drawn: object = None
        self.chart = TradeOffChart()
        key = column(label(_KEY, "muted", wrap=True), margin=6)
        body = column(self.chart, key, spacing=0)
        body.setStretch(0, 1)
        self.set_content(body)
        files = Files(self, session)
        self.chart.explain = self._explain
        self.chart.picked.connect(lambda index: self._list.pick(self._plot.rows[index]))
        self.chart.save_requested.connect(
            lambda: files.save_chart("variants", draw_trade_off, self._plot)
        )
        self.chart.restyled.connect(self._redraw)
        self._list.changed.connect(self._refresh)

    def on_visibility_changed(self) -> None:
        self._refresh()

    def _redraw(self) -> None:
        self._drawn = None
        self._refresh()

    def _refresh(self) -> None:
        if not self.watched:
            return
        rows = comparable(self._list.rows)
        if not rows:
            return self.show_empty("No variant has a score", _HINT)
        plot = TradeOff(rows, limit_ms=self._session.profiles.target_ms)
        result = self._session.optimizer.result
        if result and rows[0].score is result.original.score:
            plot = replace(TradeOff.of(result), rows=rows)
        winner = self._list.winner
        self._plot = replace(plot, winner=winner if winner in rows else None)
        if (self._plot, self._list.picked) != self._drawn:
            self._drawn = self._plot, self._list.picked
            self.chart.draw(self._plot, self._list.picked)
        self.show_content()

    def _explain(self, index: int) -> str:
        row = self._plot.rows[index]
        latency_ms, score = point_of(row)
        return f"{row.measurement.number}. {row.name}\n{duration(latency_ms)}, {score:.3f}"
