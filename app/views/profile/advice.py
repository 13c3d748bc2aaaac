"""The top of the Profile workspace: the measurement settings, the figures, and what to try."""

from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFrame, QSpinBox, QWidget

from app.session import Session
from app.state.profile.profiles import Method
from app.views.files import Files
from app.views.profile.tuned import TunedView
from app.views.tried import TriedView
from app.widgets.basics import ElidedLabel, button, label, named, tool
from app.widgets.layouts import clear, column, holder, row
from app.widgets.results import ResultCard
from engine.reports import Advice, profile_figures

MAX_BATCH = 4096


class AdviceView(QFrame):
    def __init__(self, session: Session, measure: QAction, tune: QAction) -> None:
        super().__init__()
        self._session = session
        self._advisor = session.advisor
        self._files = Files(self, session)
        self._profiles = profiles = session.profiles
        self.runs = named(
            QSpinBox(maximum=100_000),
            "Runs",
            "How many runs to time. Auto takes about 4 seconds.",
        )
        self.seconds = named(
            QSpinBox(maximum=24 * 3600, suffix=" s", singleStep=60),
            "For",
            "Time for this long instead, and plot latency, temperature and clock in the Timeline.",
        )
        self.seconds.setSpecialValueText("off")
        self.batch = named(
            QSpinBox(minimum=1, maximum=MAX_BATCH), "Batch", "The number of images in each run."
        )
        self.baseline = named(
            QCheckBox("Also without OpenCL"),
            "Also without OpenCL",
            "Also time the network on the host's CPU, with OpenCV and ONNX Runtime.",
        )
        self.fuse = named(
            QCheckBox("Fuse layers"),
            "Fuse layers",
            "Untick to give every layer, as written, its own kernel and time.",
        )
        self.target = named(
            QDoubleSpinBox(maximum=1e6, suffix=" ms"),
            "Target",
            "The latency that you need, such as 33 ms. Each run then passes or fails.",
        )
        self.runs.setSpecialValueText("auto")
        self.target.setSpecialValueText("none")
        self.target.setKeyboardTracking(False)
        self.batch.setKeyboardTracking(False)
        for field in self.runs, self.seconds, self.batch, self.target:
            field.setFixedWidth(self.fontMetrics().horizontalAdvance("1000.00 ms") + 16)
        numbers = [label("Runs", "muted"), self.runs, label("For", "muted"), self.seconds]
        numbers += [label("Batch", "muted"), self.batch]
        controls = row(
            tool(measure, text=True), *numbers, self.baseline, self.fuse, tool(tune, text=True),
            None, label("Target", "muted"), self.target, spacing=8,
        )  # fmt: skip
        self._lines = column(spacing=2)
        self.card = ResultCard()
        self.tried = TriedView(session)
        self.tuned = TunedView(session)
        page = column(controls, self.tried, self.tuned, self.card, self._lines, spacing=4)
        self.setLayout(page)
        page.setContentsMargins(10, 5, 10, 6)
        self._shown: object = None
        self._show_method()
        for field in self.runs, self.seconds:
            field.valueChanged.connect(self._apply)
        self.batch.valueChanged.connect(self._apply_batch)
        self.baseline.toggled.connect(self._apply)
        self.target.valueChanged.connect(lambda ms: profiles.set_target(ms or None))
        self.fuse.clicked.connect(lambda fuse: session.active.configure(fuse=fuse))
        for signal in self._advisor.changed, profiles.changed, session.tuning.changed:
            signal.connect(self._refresh)

    def _apply(self) -> None:
        runs = self.runs.value() or None
        seconds = self.seconds.value() or None
        self.runs.setEnabled(not seconds)
        self._profiles.set_method(Method(runs, self.baseline.isChecked(), seconds))

    def _apply_batch(self, batch: int) -> None:
        if batch != min(self._session.active.options.batch, MAX_BATCH):
            self._session.active.configure(batch=batch)

    def _show_method(self) -> None:
        self.baseline.setChecked(self._profiles.method.baseline)
        batch = self._session.active.options.batch
        if self.batch.value() != batch:
            self.batch.setValue(batch)
        target_ms = self._profiles.target_ms or 0
        if self.target.value() != target_ms:
            self.target.setValue(target_ms)
        self.fuse.setChecked(self._session.active.options.fuse)

    def _refresh(self) -> None:
        advisor = self._advisor
        profiles = self._profiles
        self._show_method()
        is_current = profiles.shown is profiles.current
        has_result = bool(advisor.tried or self._session.tuning.result)
        wanted = (
            advisor.advice,
            has_result,
            advisor.trying.busy,
            is_current,
            profiles.busy,
            profiles.shown,
        )
        if wanted == self._shown:
            return
        self._shown = wanted
        clear(self._lines)
        self.card.setVisible(bool(advisor.advice and profiles.shown) and not has_result)
        if has_result:
            return
        if advisor.advice and profiles.shown:
            summary, *others = advisor.advice
            warnings = " ".join(each.text for each in others if not each.change)
            figures = profile_figures(profiles.with_target(profiles.shown))
            self.card.set_result(figures, warnings, "warning", [summary.text])
            for advice in others:
                if advice.change:
                    self._lines.addWidget(self._line(advice, is_current))
        else:
            waiting = (
                "Profiling…"
                if profiles.busy
                else "Where the time goes, and what to try, appears here."
            )
            self._lines.addWidget(label(waiting, "muted"))

    def _line(self, advice: Advice, is_current: bool) -> QWidget:
        line = row(ElidedLabel(advice.text), spacing=8)
        if advice.change and is_current:
            hint = "Measure it, and compare the answers. You can undo it."
            slot = (
                self._files.quantise
                if advice.change.quantise
                else partial(self._advisor.attempt, advice.change)
            )
            attempt = button("Try", slot, hint=hint)
            attempt.setProperty("role", "small")
            attempt.setEnabled(not self._advisor.trying.busy)
            line.insertWidget(0, attempt)
        line.setStretch(line.count() - 1, 1)
        return holder(line)
