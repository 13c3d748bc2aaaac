"""The status bar's share of the profile: the timings, and beside them the verdict's badge."""

from PySide6.QtWidgets import QWidget

from app.session import Session
from app.widgets import theme
from app.widgets.basics import ElidedLabel, action, tip, tool
from app.widgets.layouts import row
from engine.wording import duration, rate


class Timings(QWidget):
    """Always of the current variant, whichever run the panels show."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.text = ElidedLabel()
        self.badge = action(self, "", lambda: session.notices.reveal("Verify"))
        self._button = tool(self.badge, text=True)
        self.setLayout(row(self.text, self._button, spacing=10))
        session.profiles.changed.connect(self._refresh)
        session.verification.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        run, verdict = self._session.profiles.current, self._session.verification.verdict
        variant = self._session.active.variant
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
        elif verdict.passed and variant and variant.model.assumes("normalisation"):
            text, icon, role = "kernels verified, preprocessing assumed", "alert-outline", "warning"
        elif verdict.passed:
            text, icon, role = "verified", "check-circle", "good"
        else:
            text, icon, role = "wrong results", "alert-circle", "error"
        self.badge.setText(text)
        self.badge.setIcon(theme.icon(icon, role))
        self.badge.setToolTip(tip("\n".join(verdict.sentences()) if verdict else "Open Verify"))
        self._button.setVisible(variant is not None)
