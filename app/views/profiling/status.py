"""The status bar's share of the profile: the timings, and beside them the verdict's badge."""

from PySide6.QtWidgets import QWidget

from app.state.verification import Verification
from app.views import theme
from app.views.widgets import ElidedLabel, action, row, tip, tool
from engine.wording import duration, rate


class Timings(QWidget):
    """Always of the current target, whichever run the panels show."""

    def __init__(self, verification: Verification) -> None:
        super().__init__()
        self._verification, self._profiles = verification, verification.profiles
        self.text = ElidedLabel()
        self.badge = action(self, "", lambda: verification.session.reveal("Verify"))
        self._button = tool(self.badge, text=True)
        self.setLayout(row(self.text, self._button, spacing=10))
        self._profiles.changed.connect(self._refresh)
        verification.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        run, verdict = self._profiles.current, self._verification.verdict
        self.text.clear()
        if run:
            profile, first = run.profile, run.profile.first_run
            built = " (kernel build)" if first.programs_built else ""
            batch = f" a batch of {profile.options.batch}" if profile.options.batch > 1 else ""
            self.text.setText(
                f"first run {duration(first.total_ms)}{built} · "
                f"now {duration(profile.latency_ms.median)}{batch} · {rate(profile.images_per_s)}"
            )
        if not verdict:
            text, icon, role = "not verified", "help-circle-outline", "muted"
        elif verdict.passed and any(step.kind == "custom" for step in verdict.steps):
            text, icon, role = "custom steps unverified", "check-circle-outline", "muted"
        elif verdict.passed:
            text, icon, role = "verified", "check-circle", "good"
        else:
            text, icon, role = "wrong results", "alert-circle", "error"
        self.badge.setText(text)
        self.badge.setIcon(theme.icon(icon, role))
        self.badge.setToolTip(tip("\n".join(verdict.sentences()) if verdict else "Open Verify"))
        self._button.setVisible(self._verification.session.target is not None)
