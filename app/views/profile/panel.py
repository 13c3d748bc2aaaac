"""The base class of the panels that show a profiling run."""

from PySide6.QtWidgets import QLayout, QWidget

from app.session import Session
from app.views.files import Files
from app.widgets.basics import ElidedLabel, Panel, action, tool
from app.widgets.layouts import column, frame, row
from engine.variants import Measurement


class RunPanel(Panel):
    """Draws the displayed run, with a notice if it is not current, or says why there is none."""

    def __init__(self, session: Session, icon: str, hint: str) -> None:
        super().__init__(icon, "")
        profiles = session.profiles
        self.session = session
        self.profiles = profiles
        self.files = Files(self, session)
        self._waiting_hint = hint
        self._measure = action(self, "Profile", profiles.measure)
        self._drawn: Measurement | None = None
        self.caution = ElidedLabel()
        back = action(self, "Close", lambda: profiles.show(None), hint="Back to the current run")
        self._strip = frame(row(self.caution, None, tool(back)), "caution")
        self._strip.setContentsMargins(10, 0, 2, 0)
        profiles.changed.connect(self.refresh)
        profiles.step_selected.connect(self._mark)

    def set_content(self, content: QWidget | QLayout) -> None:
        body = column(self._strip, content, spacing=0)
        body.setStretch(1, 1)
        super().set_content(body)
        self.refresh()

    def draw(self, run: Measurement) -> None:
        raise NotImplementedError

    def mark(self, step: int | None) -> None:
        """Show which step is selected."""

    def on_visibility_changed(self) -> None:
        self.refresh()

    def redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def refresh(self) -> None:
        profiles = self.profiles
        run = self.profiles.shown
        if run and run is not self._drawn and not self.watched:
            run = None
            self.show_empty("")
        elif run:
            self.caution.setText(f"Not current: {run.title}")
            self._strip.setVisible(run is not profiles.current)
            if run is not self._drawn:
                self.draw(run)
                self.mark(profiles.step)
            self.show_content()
        elif not self.session.active.variant:
            self.show_empty(*self.session.active.obstacle)
        elif profiles.busy:
            self.show_empty("Profiling…", self._waiting_hint)
        elif profiles.failure:
            self.show_empty("The profile failed", profiles.failure, self._measure)
        else:
            self.show_empty("No profile yet", self._waiting_hint, self._measure)
        self._drawn = run

    def _mark(self) -> None:
        if self._drawn:
            self.mark(self.profiles.step)
