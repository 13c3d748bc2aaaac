"""The Roofline panel, which plots each step against the device's limits and ranks the headroom."""

import numpy as np
from PySide6.QtCore import QPointF, Qt

from app.session import Session
from app.views.profile.panel import RunPanel
from app.widgets import theme
from app.widgets.basics import ElidedLabel, Panel, action
from app.widgets.chart import Chart, use_decades
from app.widgets.layouts import column, side_by_side
from app.widgets.table import TableView
from engine.profiling import Profile, roofline_of
from engine.reports import headroom_table, palette
from engine.variants import Measurement

# isort: split
import pyqtgraph as pg

REACH_PIXELS = 12
LINES = {"──": Qt.PenStyle.SolidLine, "– –": Qt.PenStyle.DashLine, "···": Qt.PenStyle.DotLine}  # noqa: RUF001


class RooflineChart(Chart):
    def __init__(self) -> None:
        super().__init__("FLOP per byte", "GFLOP/s")
        self.points: dict[int, tuple[float, float]] = {}
        """The log10 of each step's arithmetic intensity and throughput, by step index."""
        self.key = ElidedLabel(role="muted")
        self._ring = pg.ScatterPlotItem(size=19, brush=None)
        use_decades(self, "bottom", "left")

    def draw(self, profile: Profile) -> None:
        chart = roofline_of(profile)
        scheme = theme.colours()
        colours = palette.step_colours(profile)
        self.points = {step: tuple(np.log10(point)) for step, point in chart.points.items()}
        self.clear()
        for roof, style in zip(chart.roofs, LINES.values(), strict=False):
            corners = np.log10(roof.outline(*chart.intensities))
            self.plot(*corners, pen=pg.mkPen(scheme.text, style=style))
        self.key.setText(
            "    ".join(f"{m} {r.label}" for m, r in zip(LINES, chart.roofs, strict=False))
        )
        total_ms = profile.kernels_ms
        brushes = {c: pg.mkBrush(c) for c in set(colours)}
        spots = [
            {
                "pos": point,
                "size": round(np.sqrt(36 + 700 * profile.layers[step].known_ms / total_ms)),
                "brush": brushes[colours[step]],
            }
            for step, point in self.points.items()
        ]
        self.addItem(pg.ScatterPlotItem(spots, pen=pg.mkPen(scheme.base, width=0.5)))
        self.addItem(self._ring, ignoreBounds=True)
        self.fit()

    def mark(self, step: int | None) -> None:
        spots = [{"pos": point} for index, point in self.points.items() if index == step]
        self._ring.setData(spots, pen=pg.mkPen(theme.colours().text, width=1.5))

    def item_at(self, point: QPointF) -> int | None:
        width, height = self.getViewBox().viewPixelSize()
        distances = {
            step: np.hypot((x - point.x()) / width, (y - point.y()) / height)
            for step, (x, y) in self.points.items()
        }
        near = [step for step, distance in distances.items() if distance <= REACH_PIXELS]
        return min(near, key=distances.__getitem__, default=None)


class RooflineView(RunPanel):
    def __init__(self, session: Session) -> None:
        hint = "Each step against the device's measured limits appears here."
        super().__init__(session, "chart-scatter-plot", hint)
        self.chart = RooflineChart()
        self.table = TableView()
        self.ranking = Panel("speedometer", "")
        self.ranking.set_content(self.table)
        self._measure_peaks = action(self, "Measure the device", session.devices.measure)
        self._ranked: list[int] = []
        self.chart.picked.connect(session.profiles.select_step)
        self.chart.restyled.connect(self.redraw)
        self.chart.save_requested.connect(lambda: self.files.save_profile_chart("roofline"))
        self.table.row_picked.connect(lambda row: session.profiles.select_step(self._ranked[row]))
        self.chart.key.setContentsMargins(12, 3, 0, 0)
        chart = column(self.chart.key, self.chart, spacing=0)
        self.set_content(side_by_side([chart, self.ranking], [3, 2]))

    def draw(self, run: Measurement) -> None:
        self.chart.explain = run.steps.explain
        self.chart.draw(run.profile)
        table = headroom_table(run.profile, len(run.profile.layers))
        self._ranked = [int(row[0] or 0) - 1 for row in table.rows]
        self.table.set_table(table)
        if run.profile.peaks:
            self.ranking.show_content()
        else:
            offers = [self._measure_peaks] if run is self.profiles.current else []
            hint = "With them, each step is ranked by its headroom."
            self.ranking.show_empty("The device's limits are not measured", hint, *offers)

    def mark(self, step: int | None) -> None:
        self.chart.mark(step)
        self.table.select_row(self._ranked.index(step) if step in self._ranked else None)
