"""The Summary panel: how to measure, what was found, and the account of the time."""

from html import escape

from PySide6.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QTextBrowser, QWidget

from app.session import Session
from app.state.profiles import Method, Run
from app.views.profile.panel import RunPanel
from app.widgets.basics import action, tip, tool
from app.widgets.layouts import column, row, side_by_side
from engine.analysis import account, findings, setup, tables

MAX_BATCH = 4096


class AccountView(RunPanel):
    def __init__(self, session: Session) -> None:
        promise = "Where the time goes, and what could be won, appears here."
        super().__init__(session, "timer-outline", promise)
        self.findings, self.steady, self.rest = pages = _Page(), _Page(), _Page()
        self.set_content(side_by_side(pages, [17, 7, 8]))

    def draw(self, run: Run) -> None:
        profile = run.profile
        self.findings.show_parts(
            *(_paragraph(text, "Warning:") for text in profile.warnings),
            *map(_paragraph, findings(profile)),
        )
        self.steady.show_parts(
            _html(tables.account_table("Every run", account.steady_state(profile)))
        )
        self.rest.show_parts(
            _html(tables.account_table("Paid once", account.first_run(profile))),
            _html(tables.kinds_table(profile)),
            _html(tables.memory_table(profile.memory)),
            *(_paragraph(text, name) for name, text in setup(profile).items()),
        )


class _Page(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.document().setDocumentMargin(6)

    def show_parts(self, *parts: str) -> None:
        position = self.verticalScrollBar().value()
        self.setHtml("".join(parts))
        self.verticalScrollBar().setValue(position)


class SummaryView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._profiles = profiles = session.profiles
        measure = action(self, "Profile", profiles.measure, icon="timer-outline")
        self.runs, self.batch = QSpinBox(maximum=100_000), QSpinBox(minimum=1, maximum=MAX_BATCH)
        self.runs.setSpecialValueText("auto")
        self.runs.setToolTip(tip("How many runs to time. Auto takes about 4 seconds."))
        self.batch.setToolTip("Images a run")
        self.baseline = QCheckBox("Also without OpenCL")
        self.baseline.setChecked(profiles.method.baseline)
        self.baseline.setToolTip(tip("Also time the network on the host's CPU, without OpenCL."))
        for signal in self.runs.valueChanged, self.batch.valueChanged, self.baseline.toggled:
            signal.connect(self._apply)
        self.account = AccountView(session)
        form = QFormLayout()
        form.addRow("Runs", self.runs)
        form.addRow("Batch", self.batch)
        controls = column(form, self.baseline, tool(measure, text=True), None, margin=8)
        line = row(controls, self.account, spacing=0)
        line.setStretch(1, 1)
        self.setLayout(line)

    def watch(self, watched: bool) -> None:
        self.account.watch(watched)

    def _apply(self) -> None:
        runs, batch = self.runs.value() or None, self.batch.value()
        self._profiles.set_method(Method(runs, batch, self.baseline.isChecked()))


def _paragraph(text: str, lead: str = "") -> str:
    return f"<p style='margin: 0 0 3px'>{lead and f'<b>{lead}</b> '}{escape(text)}</p>"


def _html(table: tables.Table) -> str:
    lines = []
    for number, texts in enumerate([[c.title for c in table.columns], *table.texts()], start=-1):
        tag = "th" if number < 0 or number in table.totals else "td"
        style = " style='border-bottom: 1px solid #888'" if number < 0 else ""
        cells = (
            f"<{tag} align='{'right' if column.format else 'left'}'{style}>{escape(text)}</{tag}>"
            for column, text in zip(table.columns, texts, strict=True)
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    style = "margin-bottom: 10px; border-collapse: collapse"
    return f"<table width='100%' cellpadding='0' style='{style}'>{''.join(lines)}</table>"
