"""The Variants panel: a table of the scored variants, and a plot of accuracy against latency."""

import numpy as np
from PySide6.QtCore import QPointF, Qt

from app.session import Session
from app.views.files import Files
from app.widgets import theme
from app.widgets.basics import Panel, action, label, tool
from app.widgets.chart import Chart
from app.widgets.layouts import column, row, stacked
from app.widgets.table import TableView
from engine.colours import BLUE, VERMILION
from engine.profiling import Profile
from engine.reports import charts, decision, decision_table, variant_names
from engine.variants import Measurement
from engine.vision import METRICS

# isort: split
import pyqtgraph as pg

_HINT = (
    "Change the precision, the input size, the device or the model, and evaluate again. Each "
    "variant that has a score is listed here, and so are reports of evaluate that you drop."
)


class TradeChart(Chart):
    """Plots accuracy against latency. An error bar is the 95% interval of the change from row 1."""

    def __init__(self) -> None:
        super().__init__("ms for an image", "Accuracy")
        self.points = np.zeros((0, 2))

    def draw(self, profiles: list[Profile]) -> None:
        scores = [profile.score for profile in profiles if profile.score]
        self.points = np.array(
            [(p.image_ms, s.value) for p, s in zip(profiles, scores, strict=True)]
        )
        margins = np.array([0, *(score.margin(scores[0]) or 0 for score in scores[1:])])
        times, values = self.points.T
        target_ms = profiles[0].target_ms
        self.clear()
        self.setLabel("left", METRICS.get(scores[0].metric, "Accuracy"))
        self.addItem(
            pg.ErrorBarItem(x=times, y=values, height=2 * margins, pen=pg.mkPen(BLUE, width=1.5))
        )
        self.addItem(pg.ScatterPlotItem(times, values, size=11, brush=BLUE, pen=None))
        for number, point in enumerate(self.points, 1):
            text = pg.TextItem(str(number), theme.colours().text, anchor=(-0.3, 0.8))
            self.addItem(text)
            text.setPos(*point)
        if target_ms:
            self.addLine(x=target_ms, pen=pg.mkPen(VERMILION, style=Qt.PenStyle.DashLine))
        span = (values - margins).min() - 0.02, (values + margins).max() + 0.02
        self.setRange(xRange=(0, 1.1 * max(times.max(), target_ms or 0)), yRange=span)

    def item_at(self, point: QPointF) -> int | None:
        distances = np.hypot(
            *((self.points - point.toTuple()) / self.getViewBox().viewPixelSize()).T
        )
        return int(distances.argmin()) if distances.size and distances.min() < 14 else None


class VariantsView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("scale-balance", "No variant has a score", _HINT)
        self._session = session
        self._state = session.evaluating
        files = Files(self, session)
        self.text = label(wrap=True)
        self.table = TableView()
        self.chart = TradeChart()
        self._runs: list[Measurement] = []
        self._profiles: list[Profile] = []
        self._picked = 0
        self.rest = action(
            self, "", lambda: self._state.start_each(self._state.unscored), icon="play-outline"
        )
        self.use = action(self, "Use this variant", self._use, icon="swap-horizontal")
        pin = action(
            self,
            "Compare with this one",
            lambda: session.profiles.pin(self._runs[self._picked]),
            icon="pin-outline",
        )
        page = action(self, "Save as a page…", files.save_decision, icon="export-variant")
        top = row(
            *(tool(each, text=True) for each in (self.use, pin, self.rest)),
            None,
            tool(page, text=True),
        )
        upper = column(column(self.text, top, margin=8), self.table, spacing=0)
        upper.setStretch(1, 1)
        self.set_content(stacked([upper, self.chart], [1, 1], "variants"))
        self.table.row_picked.connect(self._pick)
        self.chart.picked.connect(self._pick)
        self.chart.save_requested.connect(
            lambda: files.save_chart("variants", charts.draw_decision, self._profiles)
        )
        for signal in self._state.changed, session.profiles.changed, self.chart.restyled:
            signal.connect(self._refresh)

    def on_visibility_changed(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.watched:
            return
        self._runs = self._state.measurements
        if not self._runs:
            return self.show_empty("No variant has a score", _HINT)
        self._profiles = profiles = [self._session.profiles.with_target(run) for run in self._runs]
        names = [
            run.name or name for run, name in zip(self._runs, variant_names(profiles), strict=True)
        ]
        self.text.setText(" ".join(decision(profiles, names)) or _HINT)
        table = decision_table(profiles, names)
        self.table.set_table(table)
        self.table.resizeColumnToContents(1)
        self.chart.explain = table.explain
        self.chart.draw(profiles)
        waiting = (
            len(self._state.unscored) if self._state.dataset and not self._state.running else 0
        )
        self.rest.setText(f"Evaluate this model's other variants ({waiting})")
        self.rest.setEnabled(waiting > 0)
        self._pick(min(self._picked, len(profiles) - 1))
        self.show_content()

    def _pick(self, row: int) -> None:
        self._picked = row
        setup = self._runs[row].variant
        self.table.select_row(row)
        self.use.setEnabled(bool(setup and not self._session.active.is_at(setup)))

    def _use(self) -> None:
        if setup := self._runs[self._picked].variant:
            self._session.active.use(setup)
