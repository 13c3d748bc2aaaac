"""The Doctor page, which shows what is wrong with OpenCL on the host, and how to fix it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from app.session import Session
from app.widgets.basics import (
    ElidedLabel,
    Glyph,
    Panel,
    action,
    button,
    code_box,
    label,
    tool,
)
from app.widgets.layouts import clear, column, holder, row, scrolling
from app.widgets.results import Fold, StatusLine
from engine.devices import Check
from engine.wording import counted

_LOOKS = {
    "error": ("close-circle-outline", "error"),
    "warning": ("alert-outline", "warning"),
    "note": ("information-outline", "accent"),
    "ok": ("check-circle-outline", "good"),
}
"""Each level's icon and colour, in the order in which findings are listed."""


class DoctorView(Panel):
    """Lists the doctor's findings. The check starts when the page is first shown."""

    def __init__(self, session: Session) -> None:
        super().__init__("stethoscope", "")
        self._session = session
        self._devices = session.devices
        self.verdict = StatusLine(wrap=False)
        self._check = action(self, "Check again", self._devices.diagnose, icon="refresh")
        self.copy = button(
            "Copy", self._copy, icon="content-copy", hint="Copy everything, for a bug report."
        )
        self._findings = column(margin=8, spacing=10)
        top = row(self.verdict, None, tool(self._check), self.copy, margin=6, spacing=4)
        top.setContentsMargins(10, 6, 6, 2)
        self.set_content(column(top, scrolling(holder(self._findings)), spacing=0))
        self._devices.diagnosed.connect(self._refresh)
        self._devices.diagnosing.busy_changed.connect(self._refresh)
        self._refresh()

    def watch(self, visible: bool) -> None:
        if visible and not (self._devices.diagnosis or self._devices.diagnosing.busy):
            self._devices.diagnose()

    def _refresh(self) -> None:
        diagnosis = self._devices.diagnosis
        if self._devices.diagnosing.busy:
            self.show_empty(
                "Checking the OpenCL drivers…", "Each device builds and runs a self-test."
            )
        elif not diagnosis:
            self.show_empty(
                "Not checked",
                "The doctor checks the loader, each driver and each device.",
                self._check,
            )
        else:
            clear(self._findings)
            if diagnosis.usable and not any(device.usable for device in self._devices.all):
                self._findings.addWidget(
                    label(
                        "A device works now. Start Layerscope again to use it.", "note", wrap=True
                    )
                )
            findings = sorted(diagnosis.findings, key=lambda f: list(_LOOKS).index(f.level))
            problems = [each for each in findings if each.level in ("warning", "error")]
            others = findings[len(problems) :]
            for finding in problems:
                self._findings.addWidget(_card(finding))
            title = counted(len(others), "other check" if problems else "check")
            self._findings.addWidget(Fold(title, holder(column(*map(_card, others), spacing=10))))
            self._findings.addStretch(1)
            if not diagnosis.usable:
                self.verdict.set("No device works", "error")
            elif problems:
                self.verdict.set("OpenCL works, with problems", "warning")
            else:
                self.verdict.set("OpenCL works", "good")
            self.show_content()

    def _copy(self) -> None:
        diagnosis = self._devices.diagnosis
        if diagnosis:
            QGuiApplication.clipboard().setText(diagnosis.text())
            self._session.notices.say("Copied the doctor's findings")


def _card(finding: Check) -> QWidget:
    """Return the widget that shows one finding."""
    words = column(
        ElidedLabel(finding.subject, "heading"), label(finding.message, wrap=True), spacing=2
    )
    if finding.fix:
        words.addWidget(
            label(finding.fix, "muted" if finding.level == "note" else "note", wrap=True)
        )
    if finding.output:
        printed = code_box("What the driver printed", finding.output)
        printed.setFixedHeight(printed.fontMetrics().lineSpacing() * 4 + 10)
        words.addWidget(printed)
    glyph = Glyph(*_LOOKS[finding.level])
    line = row(glyph, words)
    line.setAlignment(glyph, Qt.AlignmentFlag.AlignTop)
    return holder(line)
