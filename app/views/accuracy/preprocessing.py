"""The usual kinds of preprocessing, each with its score on the data set."""

from app.session import Session
from app.widgets.basics import Panel, action, button
from app.widgets.layouts import column, row
from app.widgets.results import ResultCard
from app.widgets.table import TableView
from engine.variants import Candidate, presets_figure, presets_table, presets_verdict

_HINT = (
    "A wrong mean, std or channel order costs accuracy, and Verify cannot see it. With a data set, "
    "each usual kind is scored on up to 100 images."
)


class PreprocessingView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("tune", "")
        self._session = session
        self._state = state = session.evaluating
        self._try = action(self, "Try the usual ones", state.try_presets)
        self.card = ResultCard(button("Use the selected one", self._use))
        self.table = TableView()
        self._picked = 0
        self._drawn: list[Candidate] = []
        self.set_content(column(row(self.card, margin=8), self.table, spacing=0))
        self.table.row_picked.connect(self._pick)
        state.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        state = self._state
        if state.trying.busy:
            self.show_empty("Trying the usual ones…")
        elif not state.candidates:
            offers = [self._try] if state.dataset and self._session.active.variant else []
            self.show_empty("Is the preprocessing right?", _HINT, *offers)
        elif state.candidates is not self._drawn or self.empty:
            self._drawn = candidates = state.candidates
            sentence = presets_verdict(candidates, as_flags=False)
            self.card.set_result([presets_figure(candidates)], sentence)
            self.table.set_table(presets_table(candidates, as_flags=False))
            self.table.resizeColumnToContents(0)
            self._pick(0)
            self.show_content()

    def _pick(self, row: int) -> None:
        self._picked = row
        self.table.select_row(row)

    def _use(self) -> None:
        if self._session.models.adjust(**self._state.candidates[self._picked].settings):
            self._state.start()
            self._session.notices.reveal("Score")
