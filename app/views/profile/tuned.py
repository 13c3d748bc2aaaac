"""What tuning has gained, until the user closes it or opens another model or device."""

from functools import partial

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.widgets.basics import button
from app.widgets.layouts import column
from app.widgets.results import ResultCard
from engine.figures import KeyFigure
from engine.reports import latency_figure
from engine.wording import counted, duration


class TunedView(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._tuning = tuning = session.tuning
        self._compare = button("Compare", partial(session.notices.reveal, "Comparison"))
        self._more = button("Tune more", tuning.tune)
        self.card = ResultCard(self._compare, self._more, button("Close", tuning.dismiss))
        self.setLayout(column(self.card, margin=8))
        self.setProperty("role", "result")
        tuning.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        result = self._tuning.result
        model = self._session.models.model
        self.setVisible(result is not None)
        if not (result and model):
            return
        latency = KeyFigure(duration(result.after_ms), "latency, unchanged")
        if result.changes:
            latency = latency_figure(result.before_ms, result.after_ms)
        tried = counted(result.tried, "kernel")
        steps = KeyFigure(f"{len(result.changes):,}", f"steps improved by tuning, of {tried} tried")
        self.card.set_result([latency, steps], details=result.sentences(model))
        self._compare.setVisible(bool(result.changes))
        self._more.setVisible(bool(result.remaining))
