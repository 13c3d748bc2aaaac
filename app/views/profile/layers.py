"""The Layers panel: a bar chart of step times, above a table by step, block or kind."""

from PySide6.QtWidgets import QLineEdit

from app.session import Session
from app.views.profile.panel import RunPanel
from app.widgets.basics import Picker, label, named
from app.widgets.chart import Legend, StepChart
from app.widgets.layouts import column, row, stacked
from app.widgets.table import TableView
from engine.profiling import tree_of
from engine.reports import palette, tables
from engine.tables import Table
from engine.variants import Measurement

_GROUPINGS = {"step": "Step", "block": "Block", "inner": "Inner block", "kind": "Kind"}


class LayerChart(RunPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, "chart-bar", "The time of every layer appears here.")
        self.chart = StepChart("ms")
        self._legend = Legend("one bar a step")
        self.chart.picked.connect(session.profiles.select_step)
        self.chart.save_requested.connect(lambda: self.files.save_profile_chart("layers"))
        self.chart.restyled.connect(self.redraw)
        self._lay_out()

    def _lay_out(self) -> None:
        self.set_content(column(self._legend, self.chart, spacing=0))

    def draw(self, run: Measurement) -> None:
        profile = run.profile
        self._legend.set_colours(palette.legend(profile))
        self.chart.explain = lambda step: run.steps.explain(step)
        self.chart.set_bars(([s.known_ms for s in profile.layers], palette.step_colours(profile)))

    def mark(self, step: int | None) -> None:
        self.chart.mark(step)


class LayersView(LayerChart):
    def _lay_out(self) -> None:
        self.table = TableView()
        self.grouping = Picker("Group by", "What a row stands for.")
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search")
        self.search.setFixedWidth(220)
        self._members: list[tuple[int, ...]] = []
        """The indices of the steps that each table row covers."""
        self.grouping.offer(_GROUPINGS, "step")
        self.grouping.picked.connect(self.redraw)
        self.search.textChanged.connect(self.table.search)
        self.table.row_picked.connect(self._on_row)
        controls = row(label("Group by", "muted"), self.grouping, None, self.search)
        controls.setContentsMargins(10, 4, 8, 2)
        parts = column(self._legend, self.chart, spacing=0), column(controls, self.table, spacing=0)
        self.set_content(stacked(parts, [1, 2], "layers"))

    def draw(self, run: Measurement) -> None:
        super().draw(run)
        self.table.set_table(self._grouped(run))
        self.table.sort_descending("ms")

    def mark(self, step: int | None) -> None:
        super().mark(step)
        self.table.select_row(next((n for n, m in enumerate(self._members) if step in m), None))

    def _grouped(self, run: Measurement) -> Table:
        profile = run.profile
        by = self.grouping.value
        if by == "kind":
            kinds = [step.kind for step in profile.layers]
            table = tables.kinds_table(profile)
            self._members = [tuple(n for n, k in enumerate(kinds) if k == r[0]) for r in table.rows]
            return table
        if by == "step" or not profile.network:
            self._members = [(step,) for step in range(len(profile.layers))]
            return run.steps
        groups = tree_of(profile.network, profile.layers).parts
        if by == "inner":
            groups = [inner for group in groups for inner in group.children or [group]]
        self._members = [group.steps for group in groups if group.steps]
        return tables.blocks_table(profile, [group for group in groups if group.steps]).filled()

    def _on_row(self, number: int) -> None:
        if run := self.profiles.shown:
            steps = run.profile.layers
            self.profiles.select_step(max(self._members[number], key=lambda n: steps[n].known_ms))
