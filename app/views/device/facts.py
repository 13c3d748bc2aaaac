"""The Device page, which shows what the driver reports and the peaks that were measured."""

from PySide6.QtWidgets import QHeaderView, QLineEdit

from app.session import Session
from app.views.device.split import SplitPickers
from app.widgets.basics import Panel, action, button, label, named, tool
from app.widgets.layouts import column, row
from app.widgets.table import TableView
from engine.devices import facts, stored_peaks
from engine.planning import gpu_title
from engine.tables import Column, Table


class DeviceView(Panel):
    """A searchable table of the current device's properties."""

    def __init__(self, session: Session) -> None:
        super().__init__("chip", "")
        self._devices = devices = session.devices
        self.table = TableView(fitted=True)
        self.table.horizontalHeader().hide()
        self.table.setWordWrap(True)
        rows = self.table.verticalHeader()
        rows.setMinimumSectionSize(rows.defaultSectionSize())
        rows.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search")
        self.search.textChanged.connect(self.table.search)
        hint = "Time arithmetic, memory, transfers and launches. It takes a few seconds."
        self.measure = button("Measure peaks", devices.measure, icon="speedometer", hint=hint)
        hint = "Verify and time built-in networks in every precision. It takes up to two minutes."
        self.benchmark = button("Benchmark", session.benchmarking.start, icon="play", hint=hint)
        self.problem = label("", "note", wrap=True)
        copy = tool(action(self, "Copy the rows shown", self.table.copy_all, icon="content-copy"))
        self._doctor = action(self, "Open the doctor", lambda: session.notices.reveal("Doctor"))
        top = column(
            row(self.search, copy, self.measure, self.benchmark, spacing=4), self.problem, margin=6
        )
        self.split = SplitPickers(session)
        self.set_content(column(self.split, top, self.table, spacing=0))
        self.setFocusProxy(self.search)
        for signal in (
            devices.changed,
            devices.peaks_changed,
            devices.searching.busy_changed,
            devices.measuring.busy_changed,
        ):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        device = self._devices.current
        if self._devices.searching.busy:
            self.show_empty("Looking for OpenCL devices…")
        elif not device:
            self.show_empty(
                "No device", "A device's versions, limits and extensions appear here.", self._doctor
            )
        else:
            peaks = stored_peaks(device)
            rows = [*(peaks.facts() if peaks else {}).items(), *facts(device).items()]
            if title := gpu_title(device):
                rows.append(("Planned as", title))
            rows += [("Extension", name) for name in sorted(device.extensions)]
            self.table.set_table(Table((Column("Property"), Column("Value")), rows))
            self.table.setColumnWidth(0, 32 * self.fontMetrics().averageCharWidth())
            self.problem.setText(device.problem or "")
            self.problem.setVisible(not device.usable)
            self.measure.setEnabled(device.usable and not self._devices.measuring.busy)
            self.benchmark.setEnabled(device.usable)
            self.show_content()
