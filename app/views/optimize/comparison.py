"""The picked variant against the baseline: how their set-ups differ, and their layers' times."""

from app.session import Session
from app.views.files import Files
from app.widgets.basics import ElidedLabel, Panel, label
from app.widgets.chart import StepChart
from app.widgets.layouts import column, holder, row, scrolling, stacked
from app.widgets.results import ResultCard
from app.widgets.table import SmallTable, TableView
from engine.colours import BLUE, ORANGE
from engine.profiling import Comparison, compare
from engine.reports import comparison_table, draw_comparison, latency_figure, setup_changes, tables
from engine.variants import ComparedVariant


class ComparisonView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("compare-horizontal", "")
        self._files = Files(self, session)
        self._profiles = session.profiles
        self._list = session.variant_list
        self.comparison: Comparison | None = None
        self.titles = ElidedLabel(), ElidedLabel()
        self.changes = SmallTable()
        self.totals = SmallTable()
        self.card = ResultCard(extra=holder(column(self.changes, self.totals)))
        self.chart = StepChart("ms")
        self.table = TableView()
        words = column(spacing=4, margin=8)
        for title, colour in zip(self.titles, (BLUE, ORANGE), strict=True):
            swatch = label("■")
            swatch.setStyleSheet(f"color: {colour}")
            words.addLayout(row(swatch, title, None, spacing=4))
        words.addLayout(column(self.card, None))
        self.set_content(stacked([scrolling(holder(words)), self.chart, self.table], [3, 3, 4]))
        self.table.row_picked.connect(self._on_pick)
        self.chart.picked.connect(self._on_pick)
        self.chart.restyled.connect(self._mark)
        self.chart.save_requested.connect(self.save_chart)
        self._list.changed.connect(self._refresh)
        self._profiles.step_selected.connect(self._mark)

    def on_visibility_changed(self) -> None:
        self._refresh()

    def save_chart(self) -> None:
        if self.comparison:
            self._files.save_chart("comparison", draw_comparison, self.comparison)

    def _refresh(self) -> None:
        if not self.watched:
            return
        picked = self._list.picked
        if not picked or picked.is_baseline:
            self.comparison = None
            self.show_empty("Pick a variant", "It is compared with the baseline, layer by layer.")
        elif picked.speed_up is None:
            self.comparison = None
            hint = "To compare two different models, make one of them the baseline."
            self.show_empty("This is another model", hint)
        else:
            self._draw(self._list.rows[0], picked)
            self.show_content()

    def _draw(self, baseline: ComparedVariant, picked: ComparedVariant) -> None:
        for title, letter, each in zip(self.titles, "AB", (baseline, picked), strict=True):
            title.setText(f"{letter}: {each.measurement.number}. {each.name}")
        a = baseline.measurement.profile
        b = picked.measurement.profile
        if self.comparison and self.comparison.a is a and self.comparison.b is b:
            return
        self.comparison = comparison = compare(a, b)
        matches = comparison.matches
        table = comparison_table(comparison)
        figure = latency_figure(comparison.a_ms, comparison.b_ms, comparison.noise)
        if baseline.measurement.search and picked.measurement.search:
            # A search times the two in turns, which is more exact than their brief profiles.
            noise = 100 * picked.measurement.margin
            figure = latency_figure(baseline.latency_ms, picked.latency_ms, noise)
        first_note = "".join(comparison.notes[:1])
        self.card.set_result(
            [figure], first_note, "warning", [str(comparison), *comparison.notes[1:]]
        )
        self.changes.set_table(setup_changes(a, b))
        self.totals.set_table(tables.totals_table(comparison))
        self.table.set_table(table)
        self.chart.explain = table.explain
        self.chart.set_bars(
            ([match.a_ms for match in matches], [BLUE] * len(matches)),
            ([match.b_ms for match in matches], [ORANGE] * len(matches)),
        )
        self._mark()

    def _step_names(self) -> list[list[str]]:
        """Return each match's steps, beginning with those of the profile that is shown."""
        comparison = self.comparison
        if not comparison:
            return []
        shown = self._profiles.shown
        names = []
        for match in comparison.matches:
            in_a = [comparison.a.layers[step].name for step in match.steps_a]
            in_b = [comparison.b.layers[step].name for step in match.steps_b]
            names.append(in_a + in_b if shown and shown.profile is comparison.a else in_b + in_a)
        return names

    def _on_pick(self, match: int) -> None:
        self._profiles.select(self._step_names()[match][0])

    def _mark(self) -> None:
        selected = self._profiles.selected
        match = next((n for n, names in enumerate(self._step_names()) if selected in names), None)
        self.chart.mark(match)
        self.table.select_row(match)
