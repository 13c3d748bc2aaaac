"""The Runs panel: every variant and run so far, and any two of them compared."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, Picker, action, label, named, switch, tool
from app.widgets.chart import StepChart
from app.widgets.layouts import column, holder, row, scrolling, side_by_side, stacked
from app.widgets.table import SmallTable, TableView
from engine.colours import BLUE, ORANGE
from engine.graph import show
from engine.profiling import Comparison, Profile, compare
from engine.reports import comparison_table, draw_comparison, setup_changes, tables
from engine.tables import Cell, Column, Table
from engine.variants import Measurement

COLUMNS = (
    Column("#", "d"),
    Column("Name"),
    Column("Model"),
    Column("Input"),
    Column("Options"),
    Column("ms", ",.3f", "The median latency"),
    Column("Target", help="Whether the latency meets the target above"),
    Column("Change %", "+,.1f", "In time per image, against the baseline. Positive is slower"),
    Column("Driver"),
    Column("Device"),
    Column("From", help="A quick profile, a full one, or a report"),
    Column("Measured"),
)


class RunsView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("history", "")
        profiles = session.profiles
        self._files = Files(self, session)
        self._profiles = profiles
        self._open_report = action(self, "Open a report…", self._files.open_reports)
        self._listed: list[Measurement] = []
        self._session = session
        self._state: object = None
        self._pair: object = None
        self._named: Measurement | None = None
        self.comparison: Comparison | None = None
        self.list = TableView()
        self.table = TableView()
        self.chart = StepChart("ms")
        self.a = Picker("Run A")
        self.b = Picker("Run B")
        self.verdict = label(wrap=True)
        self.changes = SmallTable()
        self.totals = SmallTable()
        self.name = named(QLineEdit(placeholderText="Name this run"), "Name")
        self.name.setFixedWidth(200)
        self.name.editingFinished.connect(self._rename)
        hint = "Compare every run with this one, also in the HTML report"
        self.pin = switch(action(self, "Baseline", self._pin, icon="pin-outline", hint=hint))
        hint = "Go back to its model, device and settings"
        self.use = action(self, "Use this variant", self._use, icon="swap-horizontal", hint=hint)
        self.remove = action(
            self.list,
            "&Remove",
            self._remove,
            icon="delete-outline",
            keys=QKeySequence.StandardKey.Delete,
        )
        self.remove.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.list.addActions([self.use, self.pin, self.remove, self._open_report])
        self.list.row_picked.connect(lambda number: profiles.show(self._listed[number]))
        self.table.row_picked.connect(self._on_pick)
        self.chart.picked.connect(self._on_pick)
        self.chart.restyled.connect(self._mark)
        self.chart.save_requested.connect(self.save_chart)

        choice = row()
        for name, box, colour in ("A", self.a, BLUE), ("B", self.b, ORANGE):
            box.picked.connect(lambda: self._compare())
            swatch = label("■")
            swatch.setStyleSheet(f"color: {colour}")
            choice.addLayout(row(swatch, label(name), spacing=2))
            choice.addWidget(box)
        choice.addStretch(1)
        choice.setContentsMargins(10, 4, 6, 0)
        self.pair = Panel("compare-horizontal", "One more run makes a comparison")
        self.pair.hint.setText(
            "Change the device, the precision or a kernel, or drop a report here."
        )
        words = scrolling(holder(column(self.verdict, self.changes, self.totals, None, margin=10)))
        body = column(choice, side_by_side([words, self.chart, self.table], [7, 5, 7]), spacing=2)
        body.setStretch(1, 1)
        self.pair.set_content(body)
        commands = (tool(each, text=True) for each in (self.use, self.pin, self.remove))
        top = row(self.name, *commands, None, tool(self._open_report, text=True))
        top.setContentsMargins(8, 4, 8, 2)
        self.set_content(stacked([column(top, self.list, spacing=0), self.pair], [2, 3], "runs"))
        profiles.changed.connect(self._refresh)
        profiles.step_selected.connect(self._mark)

    def on_visibility_changed(self) -> None:
        self._refresh()

    def save_chart(self) -> None:
        if self.comparison:
            self._files.save_chart("comparison", draw_comparison, self.comparison)

    def _refresh(self) -> None:
        if not self.watched:
            return
        runs = self._profiles.measurements[::-1]
        shown = self._profiles.shown
        profiles = self._profiles
        if (state := (runs, profiles.baseline, profiles.target_ms)) != self._state:
            self._state = state
            self._list(runs)
        self.list.select_row(runs.index(shown) if shown in runs else None)
        self._offer_commands(shown)
        self._choose_pair(shown)
        if runs:
            self.show_content()
        else:
            hint = "Every profile is kept here, so that any two can be compared."
            self.show_empty("No runs yet", hint, self._open_report)

    def _list(self, runs: list[Measurement]) -> None:
        self._listed = runs
        profiles = self._profiles
        rows = [_row(run, profiles.with_target(run), profiles.baseline) for run in runs]
        self.list.set_table(Table(COLUMNS, rows).filled())

    def _offer_commands(self, run: Measurement | None) -> None:
        self.name.setEnabled(run is not None)
        if not self.name.isModified():
            self.name.setText(run.name if run else "")
            self._named = run
        for command in self.pin, self.remove:
            command.setEnabled(run is not None)
        self.pin.setChecked(run is not None and run is self._profiles.baseline)
        self.use.setEnabled(
            bool(run and run.variant and not self._session.active.is_at(run.variant))
        )

    def _choose_pair(self, shown: Measurement | None) -> None:
        """Compare the displayed run with the baseline, or else with the run before it."""
        runs = self._listed
        pinned = self._profiles.baseline
        b = shown if shown in runs else next(iter(runs), None)
        earlier = [run for run in runs if b and run.number < b.number]
        a = next((run for run in (pinned, *earlier, *runs[::-1]) if run and run is not b), None)
        if (a, b, runs) != self._pair:
            self._pair = a, b, runs
            titles = {run: run.title for run in runs}
            self.a.offer(titles, a)
            self.b.offer(titles, b)
            self._compare()

    def _rename(self) -> None:
        if self.name.isModified() and self._named:
            self.name.setModified(False)
            self._profiles.amend(self._named, name=self.name.text().strip())

    def _pin(self) -> None:
        self._profiles.pin(self._profiles.shown if self.pin.isChecked() else None)

    def _use(self) -> None:
        if (run := self._profiles.shown) and run.variant:
            self._session.active.use(run.variant)

    def _compare(self) -> None:
        if len(self._listed) < 2:
            self.comparison = None
            self.pair.setCurrentIndex(0)
            return
        self.comparison = comparison = compare(self.a.value.profile, self.b.value.profile)
        matches = comparison.matches
        table = comparison_table(comparison)
        self.verdict.setText(" ".join([str(comparison), *comparison.notes]))
        self.changes.set_table(setup_changes(comparison.a, comparison.b))
        self.totals.set_table(tables.totals_table(comparison))
        self.table.set_table(table)
        self.chart.explain = table.explain
        self.chart.set_bars(
            ([match.a_ms for match in matches], [BLUE] * len(matches)),
            ([match.b_ms for match in matches], [ORANGE] * len(matches)),
        )
        self._mark()
        self.pair.show_content()

    def _step_names(self) -> list[list[str]]:
        """Return the step names of each matched row, with the displayed run's names first."""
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


def _row(run: Measurement, profile: Profile, baseline: Measurement | None) -> tuple[Cell, ...]:
    change = 100 * (baseline.profile.images_per_s / profile.images_per_s - 1) if baseline else None
    name = f"{run.name} (baseline)".strip() if run is baseline else run.name
    return (
        run.number, name,
        profile.model.name, show(profile.model.size), profile.options_text,
        profile.latency_ms.median, tables.target_mark(profile),
        None if run is baseline else change, profile.device.platform,
        profile.device.name + profile.board_suffix,
        run.origin, profile.created[:19].replace("T", " "),
    )  # fmt: skip
