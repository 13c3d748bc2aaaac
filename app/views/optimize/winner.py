"""The result of the last search: its large figures, one sentence, and the ways to export it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QMenu

from app.session import Session
from app.views import dialogs
from app.widgets.basics import action, button, menu_button
from app.widgets.layouts import column
from app.widgets.results import ResultCard
from engine.figures import Status
from engine.formats import write_onnx
from engine.variants import ComparedVariant, Optimization, save_result, write_search_report
from engine.wording import counted


class WinnerView(QFrame):
    """Shows the leading variant. It is hidden until a search has measured something."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._optimizer = session.optimizer
        self._shown: object = None
        self._winner_exports = [
            action(self, "&Folder with best.toml and the report…", self._export),
            action(self, "&ONNX…", self._export_onnx),
            action(self, "&C for this device…", self._export_c),
        ]
        self.exports = QMenu(self)
        self.exports.addActions(self._winner_exports)
        self.exports.addSeparator()
        self.exports.addAction(action(self, "&Report of the search…", self._save_report))
        self.export = menu_button(self.exports, "Export the winner", "export-variant")
        self.export.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.export.setProperty("role", "button")
        self._use_it = button("Use it", self._use, hint="Open the winner in every workspace.")
        self.card = ResultCard(self._use_it, self.export)
        page = column(self.card)
        page.setContentsMargins(12, 4, 10, 4)
        self.setLayout(page)
        self.setProperty("role", "strip")
        self._optimizer.changed.connect(self._refresh)
        self._refresh()

    @property
    def _winner(self) -> ComparedVariant | None:
        return self._optimizer.result.best if self._optimizer.result else None

    def _refresh(self) -> None:
        result = self._optimizer.result
        self.setHidden(result is None)
        has_winner = self._winner is not None and not self._optimizer.running
        self._use_it.setEnabled(has_winner)
        for export in self._winner_exports:
            export.setEnabled(has_winner)
        self.export.setText("Export the winner" if self._winner else "Export")
        if result and (result, self._optimizer.running) != self._shown:
            self._shown = result, self._optimizer.running
            self._show(result)

    def _show(self, result: Optimization) -> None:
        running = self._optimizer.running
        status: Status = "good" if result.best else "error"
        if not result.is_finished:
            status = "" if running else "warning"
        notes = result.caveats if running else result.notes
        figures = result.key_figures(result.best or result.nearest[0])
        if running and not result.best:  # Nothing has failed while the search goes on.
            figures = [replace(figure, status="") for figure in figures]
        sentence = f"{result.original.measurement.profile.model.name}: {result.summary}"
        self.card.set_result(figures, sentence, status, notes)
        self.card.fold.setText(counted(len(notes), "note"))

    def _use(self) -> None:
        if self._winner and self._winner.measurement.variant:
            self._session.active.use(self._winner.measurement.variant)

    def _export(self) -> None:
        result = self._optimizer.result
        folder = self._ask_folder("Export the winner", "optimized")
        if result and folder:
            self._session.exports.save_folder(partial(save_result, result), folder)

    def _export_onnx(self) -> None:
        winner = self._winner
        path = self._ask_save("Export the winner", "best", {"ONNX": ".onnx"})
        if winner and path:
            self._session.exports.save(partial(_write_onnx, winner), path)

    def _export_c(self) -> None:
        original = self._optimizer.original
        variant = self._winner.measurement.variant if self._winner else None
        folder = self._ask_folder("Export the winner as C", "best-c")
        if original and variant and folder:
            self._session.exports.save_derived_c(original, variant, folder)

    def _save_report(self) -> None:
        result = self._optimizer.result
        kinds = {"HTML": ".html", "JSON": ".json", "CSV": ".csv"}
        path = self._ask_save("Save the report", "optimization", kinds)
        if result and path:
            self._session.exports.save(partial(write_search_report, result), path)

    def _ask_folder(self, title: str, name: str) -> Path | None:
        return dialogs.ask_output_folder(self, self._session.settings, title, name)

    def _ask_save(self, title: str, name: str, kinds: dict[str, str]) -> Path | None:
        return dialogs.ask_save(self, self._session.settings, title, name, kinds)


def _write_onnx(winner: ComparedVariant, path: Path, overwrite: bool) -> None:
    write_onnx(winner.load(), path, overwrite)
