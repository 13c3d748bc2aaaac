"""The effect of the change that was tried last, with the choice to keep or undo it."""

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.widgets.basics import button
from app.widgets.layouts import column, row
from app.widgets.results import ResultCard
from engine.reports import outcome_sentences, tried_figures


class TriedView(QFrame):
    """Shows the last tried change, if there is one.

    If `is_narrow`, the buttons get their own row.
    """

    def __init__(self, session: Session, is_narrow: bool = False) -> None:
        super().__init__()
        self._session = session
        self._advisor = advisor = session.advisor
        buttons = button("Keep", advisor.keep), button("Undo", advisor.undo)
        self.card = ResultCard() if is_narrow else ResultCard(*buttons)
        page = column(self.card, margin=8)
        if is_narrow:
            page.addLayout(row(None, *buttons))
        self.setLayout(page)
        self.setProperty("role", "result")
        advisor.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        tried = self._advisor.tried
        self.setVisible(tried is not None)
        if tried:
            details = outcome_sentences(tried, self._session.profiles.target_ms)
            sentence = f"The variant with {tried.change.title} is open now."
            self.card.set_result(tried_figures(tried), sentence, details=details)
