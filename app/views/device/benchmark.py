"""The Benchmark page, which verifies and times built-in networks on the current device."""

from functools import partial

from app.session import Session
from app.views import dialogs
from app.widgets.basics import Panel, action, button, named, tool
from app.widgets.layouts import column, row
from app.widgets.results import FigureRow, Fold, StatusLine
from app.widgets.table import TableView

_FILE_KINDS = {"JSON": ".json", "Page": ".html", "CSV": ".csv"}


class BenchmarkView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("speedometer", "")
        self._session = session
        self._state = session.benchmarking
        self.start = action(self, "Run the benchmark", self._state.start, icon="play")
        self.verdict = StatusLine()
        hint = "The report has no user names, host names or paths. Nothing is sent."
        self.save = button("Save report…", self._save, icon="content-save-outline", hint=hint)
        self.networks = named(TableView(fitted=True), "Networks")
        self.families = named(TableView(fitted=True), "Kernel families")
        self.figures = FigureRow()
        top = row(self.verdict, tool(self.start), self.save, spacing=4)
        top.setStretch(0, 1)
        families = Fold("Kernel families", self.families)
        self.set_content(
            column(column(self.figures, top, margin=8), self.networks, families, spacing=0)
        )
        self._state.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        result = self._state.result
        device = self._session.devices.current
        self.start.setEnabled(bool(device and device.usable))
        if self._state.channel.busy:
            self.show_empty("Benchmarking…", "It takes about two minutes. Leave the machine idle.")
        elif not result:
            explanation = "It verifies and times three networks in every precision, offline."
            self.show_empty("No benchmark of this device", explanation, self.start)
        else:
            self.verdict.set(result.summary, "good" if result.passed else "error")
            self.figures.set_figures(result.key_figures())
            networks, families = result.tables()
            self.networks.set_table(networks)
            self.families.set_table(families)
            self.show_content()

    def _save(self) -> None:
        from engine.benchmark import write_benchmark

        result = self._state.result
        settings = self._session.settings
        name = "layerscope-benchmark"
        if result and (
            path := dialogs.ask_save(self, settings, "Save the report", name, _FILE_KINDS)
        ):
            self._session.exports.save(partial(write_benchmark, result), path)
