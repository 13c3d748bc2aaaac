"""The Layers panel: one bar and one row for each step."""

from app.session import Session
from app.state.profiles import Run
from app.views.profile.panel import RunPanel
from app.widgets.chart import Legend, StepChart
from app.widgets.layouts import column, side_by_side
from app.widgets.table import TableView
from engine.analysis import palette


class LayersView(RunPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "chart-bar", "The time of every layer appears here.")
        self.chart, self.table, self._legend = (
            StepChart("ms"),
            TableView(),
            Legend("one bar a step"),
        )
        self.chart.picked.connect(session.profiles.select_step)
        self.chart.save_requested.connect(lambda: self.files.save_profile_chart("layers"))
        self.chart.restyled.connect(self.redraw)
        self.table.row_picked.connect(session.profiles.select_step)
        chart = column(self._legend, self.chart, spacing=0)
        self.set_content(side_by_side([chart, self.table], [9, 11]))

    def draw(self, run: Run) -> None:
        profile = run.profile
        self._legend.set_colours(palette.legend(profile))
        self.chart.explain = run.steps.explain
        self.chart.set_bars(
            ([step.known_ms for step in profile.layers], palette.step_colours(profile))
        )
        self.table.set_table(run.steps)

    def mark(self, step: int | None) -> None:
        self.chart.mark(step)
        self.table.select_row(step)
