"""The Layers panel: one bar and one row for each step."""

from PySide6.QtGui import QAction

from app.state.profiles import Profiles, Run
from app.views.profiling.chart import Legend, StepChart
from app.views.profiling.panel import DataTable, RunPanel, side_by_side
from app.views.widgets import column
from engine.analysis import palette


class LayersView(RunPanel):
    def __init__(self, profiles: Profiles, measure: QAction) -> None:
        super().__init__(profiles, measure, "chart-bar", "The time of every layer appears here.")
        self.chart, self.table, self._legend = (
            StepChart("ms"),
            DataTable(),
            Legend("one bar a step"),
        )
        self.chart.picked.connect(profiles.select_step)
        self.chart.save_requested.connect(lambda: self.save_chart("layers"))
        self.chart.restyled.connect(self.redraw)
        self.table.row_picked.connect(profiles.select_step)
        chart = column(self._legend, self.chart, spacing=0)
        self.set_content(side_by_side([chart, self.table], [9, 11]))

    def draw(self, run: Run) -> None:
        profile = run.profile
        self._legend.set_colours(palette.legend(profile))
        self.chart.explain = run.steps.explain
        self.chart.set_bars(([step.ms for step in profile.layers], palette.step_colours(profile)))
        self.table.set_table(run.steps)

    def mark(self, step: int | None) -> None:
        self.chart.mark(step)
        self.table.select_row(step)
