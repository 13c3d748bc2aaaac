"""The Runs panel: every run so far, and any two of them layer by layer."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence

from app.session import Session
from app.state.profiles import Run
from app.views.files import Files
from app.widgets.basics import ElidedLabel, Panel, Picker, action, label, set_role
from app.widgets.chart import StepChart
from app.widgets.layouts import column, row, side_by_side
from app.widgets.table import TableView
from engine.analysis import (
    Cell,
    Column,
    Comparison,
    Table,
    compare,
    comparison_table,
    draw_comparison,
)
from engine.colours import BLUE, ORANGE

COLUMNS = (
    Column("#", "d"),
    Column("Model"),
    Column("ms", ",.3f", "The median latency"),
    Column("Options"),
    Column("Driver"),
    Column("Device"),
    Column("From", help="A quick profile, a full one, or a report"),
    Column("Measured"),
)


class RunsView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("history", "")
        self._files, self._profiles = Files(self, session), (profiles := session.profiles)
        self._open_report = action(self, "Open a report…", self._files.open_reports)
        self._listed: list[Run] = []
        self._watched = False
        self._baseline: Run | None = None
        self.comparison: Comparison | None = None
        self.list, self.table, self.chart = TableView(), TableView(), StepChart("ms")
        self.a, self.b, self.verdict = Picker("Run A"), Picker("Run B"), ElidedLabel()
        self.remove = action(
            self.list, "&Remove", self._remove, keys=QKeySequence.StandardKey.Delete
        )
        self.remove.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.list.addActions([self.remove, self._open_report])
        self.list.row_picked.connect(lambda number: profiles.show(self._listed[number]))
        self.table.row_picked.connect(self._on_pick)
        self.chart.picked.connect(self._on_pick)
        self.chart.restyled.connect(self._mark)
        self.chart.save_requested.connect(self.save_chart)

        self.a.picked.connect(self._keep_baseline)
        choice = row()
        for name, box, colour in ("A", self.a, BLUE), ("B", self.b, ORANGE):
            box.setFixedWidth(170)
            box.picked.connect(lambda: self._compare())
            swatch = label("■")
            swatch.setStyleSheet(f"color: {colour}")
            choice.addLayout(row(swatch, label(name), spacing=2))
            choice.addWidget(box)
        choice.addWidget(self.verdict, 1)
        choice.setContentsMargins(10, 4, 6, 0)
        self.pair = Panel("compare-horizontal", "One more run makes a comparison")
        self.pair.hint.setText(
            "Change the device, the precision or a kernel, or drop a report here."
        )
        body = column(choice, side_by_side([self.chart, self.table], [2, 3]), spacing=2)
        body.setStretch(1, 1)
        self.pair.set_content(body)
        self.set_content(side_by_side([self.list, self.pair], [1, 2]))
        profiles.changed.connect(self._refresh)
        profiles.step_selected.connect(self._mark)

    def watch(self, watched: bool) -> None:
        self._watched = watched
        self._refresh()

    def save_chart(self) -> None:
        if self.comparison:
            self._files.save_chart("comparison", draw_comparison, self.comparison)

    def _refresh(self) -> None:
        if not self._watched:
            return
        runs, shown = self._profiles.runs[::-1], self._profiles.shown
        if runs != self._listed:
            self._list(runs)
        self.list.select_row(runs.index(shown) if shown else None)
        if runs:
            self.show_content()
        else:
            hint = "Every profile is kept here, so that any two can be compared."
            self.show_empty("No runs yet", hint, self._open_report)

    def _list(self, runs: list[Run]) -> None:
        self._listed = runs
        self.list.set_table(Table(COLUMNS, [_row(run) for run in runs]))
        titles = {run: f"{run.number}. {run.profile.title}" for run in runs}
        self.a.offer(
            titles, self._baseline if self._baseline in runs else next(iter(runs[1:]), None)
        )
        self.b.offer(titles, runs[0] if runs else None)
        self._compare()

    def _keep_baseline(self, run: Run) -> None:
        self._baseline = run

    def _compare(self) -> None:
        if len(self._listed) < 2:
            self.comparison = None
            self.pair.setCurrentIndex(0)
            return
        self.comparison = comparison = compare(self.a.value.profile, self.b.value.profile)
        matches, table = comparison.matches, comparison_table(comparison)
        self.verdict.setText(" ".join([str(comparison), *comparison.notes]))
        set_role(self.verdict, "warning" if comparison.notes else "")
        self.table.set_table(table)
        self.chart.explain = table.explain
        self.chart.set_bars(
            ([match.a_ms for match in matches], [BLUE] * len(matches)),
            ([match.b_ms for match in matches], [ORANGE] * len(matches)),
        )
        self._mark()
        self.pair.show_content()

    def _step_names(self) -> list[list[str]]:
        """For each match, its steps; those of the run on show come first."""
        if not (found := self.comparison):
            return []
        shown = self._profiles.shown
        order = -1 if shown and shown.profile is found.a else 1
        return [
            [
                *(found.b.layers[step].name for step in match.steps_b),
                *(found.a.layers[step].name for step in match.steps_a),
            ][::order]
            for match in found.matches
        ]

    def _on_pick(self, match: int) -> None:
        self._profiles.select(self._step_names()[match][0])

    def _mark(self) -> None:
        selected = self._profiles.selected
        match = next((n for n, names in enumerate(self._step_names()) if selected in names), None)
        self.chart.mark(match)
        self.table.select_row(match)

    def _remove(self) -> None:
        if run := self._profiles.shown:
            self._profiles.remove(run)


def _row(run: Run) -> tuple[Cell, ...]:
    profile, device = run.profile, run.profile.device
    return (
        run.number, profile.model.name, profile.latency_ms.median, str(profile.options),
        device.platform, device.name, run.origin, profile.created[:19].replace("T", " "),
    )  # fmt: skip
