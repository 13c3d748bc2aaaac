"""The panel that compares the device's tensors with another runtime's, or with saved tensors."""

from functools import partial

from app.session import Session
from app.views.files import Files
from app.widgets.basics import Panel, action, tool
from app.widgets.layouts import column, row
from app.widgets.results import ResultCard
from app.widgets.table import TableView
from engine.checking import RUNTIMES

HINT = (
    "This checks how the file was read. Saved tensors are a .npz file of the image on screen, "
    "with arrays named after outputs or layers; one called input checks the preprocessing too."
)


class RuntimesView(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__("compare", "")
        state = session.verification
        self._session = session
        self._state = state
        self._runtimes = {
            runtime.suffixes: action(self, runtime.title, partial(state.compare, name))
            for name, runtime in RUNTIMES.items()
        }
        self._saved = action(self, "Saved tensors…", Files(self, session).compare_tensors)
        self.card = ResultCard(*map(tool, [*self._runtimes.values(), self._saved]))
        self.table = TableView()
        self.set_content(column(row(self.card, margin=8), self.table, spacing=0))
        state.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        found = self._state.agreement
        loaded = self._session.active.loaded
        file = loaded.model.files.network if loaded else None
        for suffixes, command in self._runtimes.items():
            command.setEnabled(bool(file and file.suffix.lower() in suffixes))
        if not loaded:
            self.show_empty(*self._session.active.obstacle)
        elif self._state.comparing.busy:
            self.show_empty("Comparing…")
        elif not found:
            offers = [command for command in self._runtimes.values() if command.isEnabled()]
            self.show_empty("Compare with another runtime", HINT, *offers, self._saved)
        else:
            details = found.sentences()
            sentence = details.pop(0) if found.outcome == "Failed" else ""
            self.card.set_result(found.figures(), sentence, "error" if sentence else "", details)
            self.table.set_table(found.table())
            self.table.select_row(found.first_wrong)
            self.show_content()
