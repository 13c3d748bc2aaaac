"""The result of the last search: its large figures, one sentence, and the ways to export it."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFrame

from app.session import Session
from app.views import dialogs
from app.widgets.basics import ElidedLabel, Glyph, action, button, label, switch, tool
from app.widgets.layouts import column, holder, row
from engine.formats import write_onnx
from engine.variants import ComparedVariant, Optimization, save_result, write_search_report
from engine.wording import counted

_FIGURE_COUNT = 3
_FIGURE_SCALE = 2.0


class WinnerView(QFrame):
    """It is hidden until a search has measured something."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._optimizer = session.optimizer
        self._shown: object = None
        self.values = [label() for _ in range(_FIGURE_COUNT)]
        self.captions = [ElidedLabel(role="muted") for _ in range(_FIGURE_COUNT)]
        figures = row(spacing=28)
        for value, caption in zip(self.values, self.captions, strict=True):
            font = value.font()
            font.setPointSizeF(_FIGURE_SCALE * font.pointSizeF())
            font.setBold(True)
            value.setFont(font)
            figures.addLayout(column(value, caption, spacing=0))
        figures.addStretch(1)

        self._met = Glyph("check-circle-outline", "good")
        self._missed = Glyph("alert-circle-outline", "warning")
        self.summary = label(wrap=True)
        self.first_note = ElidedLabel(role="muted")
        self.notes = label("", "muted", wrap=True)
        self._details = switch(action(self, "", self._refresh_notes, icon="chevron-down"))
        hint = "Write best.toml, the files that it needs, and the report to a folder."
        self._exports = [
            button("Export…", self._export, icon="export-variant", hint=hint),
            button("ONNX…", self._export_onnx, hint="Write the winner as one ONNX file."),
            button("C…", self._export_c, hint="Write the winner as a C program for this device."),
            button("Use it", self._use, hint="Open the winner in every workspace."),
        ]
        report = button("Report…", self._save_report, hint="Save the search as a page.")
        figures.addWidget(holder(row(*self._exports, report)))
        sentence = row(self._met, self._missed, self.summary)
        sentence.setStretch(2, 1)
        more = row(self.first_note, None, tool(self._details, text=True))
        page = column(figures, sentence, more, self.notes, spacing=2)
        page.setContentsMargins(12, 4, 10, 2)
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
        for each in self._exports:
            each.setEnabled(self._winner is not None and not self._optimizer.running)
        if result and (result, self._optimizer.running) != self._shown:
            self._shown = result, self._optimizer.running
            self._show(result)

    def _show(self, result: Optimization) -> None:
        figures = result.key_figures(result.best or result.nearest[0])
        for index, (value, caption) in enumerate(zip(self.values, self.captions, strict=True)):
            value.setText(figures[index].value if index < len(figures) else "")
            caption.setText(figures[index].caption if index < len(figures) else "")
        self._met.setVisible(result.best is not None)
        self._missed.setVisible(result.best is None)
        self.summary.setText(f"{result.original.measurement.profile.model.name}: {result.summary}")
        notes = result.caveats if self._optimizer.running else result.notes
        self.first_note.setText(notes[0])
        self.notes.setText("\n".join(notes))
        self._details.setText(counted(len(notes), "note"))
        self._refresh_notes()

    def _refresh_notes(self) -> None:
        self.notes.setVisible(self._details.isChecked())
        self.first_note.setVisible(not self._details.isChecked())

    def _use(self) -> None:
        if self._winner and self._winner.measurement.variant:
            self._session.active.use(self._winner.measurement.variant)

    def _export(self) -> None:
        result = self._optimizer.result
        folder = self._ask_folder("Choose a folder for the winner")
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
        folder = self._ask_folder("Choose an empty folder for the C program")
        if original and variant and folder:
            self._session.exports.save_derived_c(original, variant, folder)

    def _save_report(self) -> None:
        result = self._optimizer.result
        kinds = {"HTML": ".html", "JSON": ".json", "CSV": ".csv"}
        path = self._ask_save("Save the report", "optimization", kinds)
        if result and path:
            self._session.exports.save(partial(write_search_report, result), path)

    def _ask_folder(self, title: str) -> Path | None:
        return dialogs.ask_folder(self, self._session.settings, title)

    def _ask_save(self, title: str, name: str, kinds: dict[str, str]) -> Path | None:
        return dialogs.ask_save(self, self._session.settings, title, name, kinds)


def _write_onnx(winner: ComparedVariant, path: Path, overwrite: bool) -> None:
    write_onnx(winner.load(), path, overwrite)
