"""The Verify panel: each step's error against the reference, and the verdict."""

import numpy as np

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, action, tool
from app.widgets.chart import Legend, StepChart, use_decades
from app.widgets.layouts import column, row, stacked
from app.widgets.results import ResultCard
from app.widgets.table import TableView
from engine.checking import ERROR_FLOOR, Verdict
from engine.colours import BLUE, ORANGE, VERMILION
from engine.figures import KeyFigure
from engine.reports import draw_errors

# isort: split
import pyqtgraph as pg

HINT = "Every kernel is compared with a plain NumPy reference, on your own images."


class VerifyView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("check-decagram-outline", "")
        self._session = session
        self._profiles = session.profiles
        self._verification = verification = session.verification
        self._files = Files(self, session)
        self._verify = action(self, "Verify", verification.verify, icon="check-decagram-outline")
        self.chart = StepChart("Error")
        self.table = TableView()
        self.card = ResultCard(tool(self._verify, text=True))
        legend = Legend("by step; dashes are limits")
        legend.set_colours({
            "local error": BLUE, "cumulative error": ORANGE,
            "wrong": VERMILION,
        })  # fmt: skip
        use_decades(self.chart, "left")
        self.chart.picked.connect(self._on_pick)
        self.table.row_picked.connect(self._on_pick)
        self.chart.restyled.connect(self._mark)
        self.chart.save_requested.connect(self.save_chart)
        below = stacked([column(legend, self.chart, spacing=0), self.table], [1, 1])
        page = column(row(self.card, margin=8), below, spacing=0)
        page.setStretch(1, 1)
        self.set_content(page)
        verification.changed.connect(self._refresh)
        self._profiles.step_selected.connect(self._mark)
        self._refresh()

    def save_chart(self) -> None:
        if verdict := self._verification.verdict:
            self._files.save_chart("errors", draw_errors, verdict)

    def _refresh(self) -> None:
        state = self._verification
        if state.verdict:
            self._draw(state.verdict)
        elif not self._session.active.variant:
            self.show_empty(*self._session.active.obstacle)
        elif state.channel.busy:
            self.show_empty("Verifying…", HINT)
        elif state.failure:
            self.show_empty("Verifying failed", state.failure, self._verify)
        else:
            self.show_empty("Not verified yet", HINT, self._verify)

    def _draw(self, verdict: Verdict) -> None:
        details = [*verdict.sentences(names_commands=False), *verdict.unread]
        sentence = "" if verdict.passed else details.pop(0)
        figures = verdict.figures()
        if verdict.unread:
            figures.append(KeyFigure(f"{len(verdict.unread):,}", "not read", status="warning"))
        self.card.set_result(figures, sentence, "error" if sentence else "", details)
        table = verdict.table()
        self.table.set_table(table)
        chart = self.chart
        positions = np.arange(1, len(verdict.steps) + 1)
        alone, accumulated = np.log10(verdict.plotted())
        chart.explain = table.explain
        chart.start(len(positions))
        chart.plot(positions, accumulated, pen=pg.mkPen(ORANGE, width=1.5))
        wrong = np.array([bool(step.problem) for step in verdict.steps], bool)
        for chosen, symbol, size, colour in (
            (~wrong, "o", 5, BLUE),
            (wrong, "x", 11, VERMILION),
        ):
            dots = {"symbol": symbol, "size": size, "brush": colour, "pen": None}
            chart.addItem(pg.ScatterPlotItem(positions[chosen], alone[chosen], **dots))
        limits = verdict.tolerance
        for limit, colour in (limits.step, BLUE), (limits.network, ORANGE):
            chart.addLine(y=np.log10(limit), pen=pg.mkPen(colour, dash=[4, 4]))
        chart.setYRange(np.log10(ERROR_FLOOR), 0, padding=0.06)
        self._mark()
        self.show_content()

    def _names(self) -> list[str]:
        verdict = self._verification.verdict
        return [step.name for step in verdict.steps] if verdict else []

    def _on_pick(self, step: int) -> None:
        self._profiles.select(self._names()[step])

    def _mark(self) -> None:
        names = self._names()
        selected = self._profiles.selected
        step = names.index(selected) if selected in names else None
        self.chart.mark(step)
        self.table.select_row(step)
