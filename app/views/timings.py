"""The part of the status bar that shows the timings and the result of verification."""

from PySide6.QtWidgets import QWidget

from app.session import Session
from app.widgets import theme
from app.widgets.basics import ElidedLabel, action, tip, tool
from app.widgets.layouts import row
from engine.wording import duration, rate


class Timings(QWidget):
    """Shows the current variant's figures, even while the panels show an earlier run."""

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
        run = self._session.profiles.current
        verdict = self._session.verification.verdict
        loaded = self._session.active.loaded
        self.text.clear()
        if run:
            profile = run.profile
            first = run.profile.first_run
            built = " (kernel build)" if first.programs_built else ""
            batch = f" a batch of {profile.options.batch}" if profile.options.batch > 1 else ""
            self.text.setText(
                f"first run {duration(first.total_ms)}{built} · "
                f"now {duration(profile.whole_ms)}{batch} · {rate(profile.images_per_s)}"
            )
        if not verdict:
            text = "not verified"
            icon = "help-circle-outline"
            role = "muted"
        elif verdict.passed and any(step.kind == "custom" for step in verdict.steps):
            text = "custom steps unverified"
            icon = "check-circle-outline"
            role = "muted"
        elif verdict.passed and loaded and loaded.model.assumes("normalisation"):
            text = "kernels verified, preprocessing assumed"
            icon = "alert-outline"
            role = "warning"
        elif verdict.passed:
            text = "verified"
            icon = "check-circle"
            role = "good"
        else:
            text = "wrong results"
            icon = "alert-circle"
            role = "error"
        self.badge.setText(text)
        self.badge.setIcon(theme.icon(icon, role))
        self.badge.setToolTip(tip("\n".join(verdict.sentences()) if verdict else "Open Verify"))
        self._button.setVisible(loaded is not None)
