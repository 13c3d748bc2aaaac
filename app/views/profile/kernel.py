"""The Kernel panel: the selected step's source, other kernels to try, and the build options."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit, QSpinBox, QWidget

from app.session import Session
from app.widgets.basics import Panel, Picker, action, button, code_box, label, set_role, tip
from app.widgets.layouts import column, row, side_by_side
from app.widgets.table import TableView
from engine.planning import Pin, Step, named_candidate
from engine.reports import work_groups
from engine.tables import Column, Table

EXPERIMENT_COLUMNS = (
    Column("ms", ",.3f", "The step's time with the kernel that was tried"),
    Column("In use", ",.3f", "Its time with the kernel in use, measured just after"),
    Column("Change %", "+,.1f"),
    Column("Output"),
    Column("Work-group"),
    Column("Kernel tried"),
)


class KernelView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._kernels = kernels = session.kernels
        self.step = Picker("Step")
        self.candidate = Picker("Kernel", "Pick another to time it.")
        self.group = QSpinBox(minimum=1, maximum=10**6)
        self.group.setKeyboardTracking(False)
        self.group.setAccessibleName("Work-group")
        self.group.setToolTip(tip("Work-items in a group. Type another size to time it."))
        self.pin = button(
            "Pin",
            kernels.toggle_pin,
            hint="Use this kernel for this step. A saved definition keeps it.",
        )
        self.fast_math = QCheckBox("Fast math")
        self.fast_math.setToolTip("Build with -cl-fast-relaxed-math")
        self.options = QLineEdit(placeholderText="Build options")
        self.options.setAccessibleName("Build options")
        self.options.setToolTip(tip("More flags for the OpenCL compiler, for every kernel."))
        self.step.setPlaceholderText("Pick a step")
        self.trials = TableView(fitted=True)
        self.remark = label(wrap=True)
        self.source = code_box("Source")
        self.source.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.body = Panel("code-braces", "")
        self._unpin = action(self, "Remove all pins", lambda: kernels.set_pins({}))
        self._lay_out()
        self.step.picked.connect(session.profiles.select)
        self.candidate.picked.connect(kernels.attempt)
        self.group.valueChanged.connect(
            lambda size: kernels.attempt(f"{self.candidate.value} group={size}")
        )
        self.trials.row_picked.connect(
            lambda trial: kernels.view(kernels.trials[trial].after.kernel)
        )
        self.fast_math.clicked.connect(
            lambda ticked: self._session.active.configure(fast_math=ticked)
        )
        self.options.editingFinished.connect(self._apply_options)
        kernels.changed.connect(self._refresh)
        self._refresh()

    def _lay_out(self) -> None:
        controls = row()
        for control, stretch in (self.step, 3), (self.candidate, 4), (self.group, 0):
            controls.addWidget(label(control.accessibleName(), "muted"))
            controls.addWidget(control, stretch)
        controls.addWidget(self.pin)
        controls.addSpacing(24)
        controls.addWidget(self.fast_math)
        controls.addWidget(self.options, 3)
        controls.setContentsMargins(10, 4, 8, 4)
        self.remark.setContentsMargins(10, 2, 8, 2)
        self.body.set_content(
            side_by_side([column(self.remark, self.trials, spacing=0), self.source], [1, 1])
        )
        self.setLayout(column(controls, self.body, spacing=0))

    def _refresh(self) -> None:
        kernels = self._kernels
        options = self._session.active.options
        step = kernels.step
        self.fast_math.setChecked(options.fast_math)
        if not self.options.hasFocus():
            self.options.setText(options.build_options)
        steps = enumerate(kernels.steps, start=1)
        self.step.offer(
            {s.name: f"{n}. {s.name}" for n, s in steps}, self._session.profiles.selected
        )
        labels = [candidate.label for candidate in step.candidates] if step else []
        self.candidate.offer(labels, Pin.parse(kernels.label).candidate_label)
        for control in self.candidate, self.group, self.pin:
            control.setEnabled(step is not None)
        if step:
            self._show(step)
        elif self._session.active.variant:
            hint = "Pick one here or in a chart to read its kernel and to try others."
            self.body.show_empty("No step selected", hint)
        else:
            offers = [self._unpin] if kernels.pins and self._session.active.stalled else []
            self.body.show_empty(*self._session.active.obstacle, *offers)

    def _show(self, step: Step) -> None:
        kernels = self._kernels
        launches = named_candidate(step.candidates, kernels.label).launches
        pinned = kernels.pins.get(step.name)
        with QSignalBlocker(self.group):
            self.group.setValue(next((a for a in launches if a.any_group), launches[-1]).group)
        self.pin.setText("Unpin" if pinned == kernels.label else "Pin")
        flags = self._session.active.options.compiler_flags or "none"
        in_use = (
            f"{'Pinned' if pinned else 'In use'}: {step.candidate.label}. Build options: {flags}"
        )
        if not kernels.trials:
            in_use += "\nPick another kernel or work-group size to see what it does to the time."
        self.remark.setText(kernels.refusal or ("Timing…" if kernels.trying.busy else in_use))
        set_role(self.remark, "error" if kernels.refusal else "muted")
        rows = [
            (t.after.ms, t.before.ms, t.change, "same" if t.agrees else "DIFFERS",
             work_groups(t.after.launches), t.after.kernel)
            for t in kernels.trials
        ]  # fmt: skip
        if rows != self.trials.rows:
            self.trials.set_table(Table(EXPERIMENT_COLUMNS, rows))
        text = "\n\n".join(
            f"// Launch {number} of {len(launches)}: {each.kernel}, {each.global_size[0]:,} "
            f"work-items in groups of {each.group or 'any size'}\n{each.source}"
            for number, each in enumerate(launches, start=1)
        )
        if text != self.source.toPlainText():
            self.source.setPlainText(text)
            # The macros and helpers above the kernel are the same every time.
            start = text.rfind("\n\n//", 0, max(map(text.rfind, ("\nKERNEL", "kernel void"))))
            self.source.verticalScrollBar().setValue(text.count("\n", 0, start + 2))
        self.body.show_content()

    def _apply_options(self) -> None:
        if (text := self.options.text().strip()) != self._session.active.options.build_options:
            self._session.active.configure(build_options=text)
