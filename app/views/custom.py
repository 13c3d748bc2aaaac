"""What the window offers for custom kernels: reading them first, and saving what they make."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QDialog, QPlainTextEdit

from app.bench import Bench, Target
from app.views import dialogs
from app.views.widgets import action, button, column, row
from app.worker import Request
from engine.errors import OutputError
from engine.graph.ops import Array, Custom
from engine.model import Model
from engine.progress import Progress
from engine.runtime.binaries import save_binaries
from engine.vision.exports.checks import Originals
from engine.vision.exports.folders import save_picture

if TYPE_CHECKING:
    from app.views.main_window import MainWindow


@dataclass(frozen=True)
class SaveBinaries(Request):
    target: Target
    folder: Path
    title = "Saving kernel binaries"

    def run(self, bench: Bench, progress: Progress) -> str:
        saved = save_binaries(bench.network(self.target, progress), self.folder)
        return f"Saved {', '.join(path.name for path in saved)}"


@dataclass(frozen=True, eq=False)
class SavePicture(Request):
    path: Path
    picture: Array
    originals: Originals

    def run(self, bench: Bench, progress: Progress) -> str:
        if self.path in self.originals:
            raise OutputError(f"{self.path} is one of the inputs. Choose another name.")
        save_picture(self.path, self.picture)
        return f"Saved {self.path.name}"


class CustomCommands(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window, self._session = window, (session := window.session)
        self._building, self._writing = session.channel(), session.file_channel("export")
        self._binaries = action(self, "Save kernel &binaries…", self._save_binaries)
        self._picture = action(self, "&Filtered picture…", self._save_picture)
        window.commands.model_menu.addAction(self._binaries)
        menu = window.commands.export_menu
        menu.insertAction(next(a for a in menu.actions() if a.isSeparator()), self._picture)
        for channel in self._building, self._writing:
            channel.answered.connect(session.notices.say)
        session.trust.review_asked.connect(self._review)
        for signal in session.target_changed, session.viewer.answered:
            signal.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        target, answer = self._session.target, self._session.viewer.answer
        kernels = target.model.graph.custom.values() if target else ()
        self._binaries.setEnabled(not all(op.binary for op in kernels))
        self._picture.setEnabled(answer is not None and answer.picture is not None)

    def _save_binaries(self) -> None:
        title = "Choose a folder for the kernels' binaries"
        folder = dialogs.ask_folder(self._window, self._session.settings, title)
        if folder and (target := self._session.target):
            self._building.send(SaveBinaries(target, folder))

    def _save_picture(self) -> None:
        session = self._session
        answer, model = session.viewer.answer, session.models.model
        if not (answer and model) or answer.picture is None:
            return
        name, kinds = f"{answer.source.path.stem}-filtered", {"PNG": ".png"}
        if path := dialogs.ask_save(self._window, session.settings, "Save picture", name, kinds):
            originals = Originals(model, session.gallery.entries)
            self._writing.send(SavePicture(path, answer.picture, originals))

    def _review(self, model: Model) -> None:
        """It shows the code that would be built, which the file may no longer hold."""
        trust = self._session.trust
        box = QDialog(self._window)
        box.setWindowTitle(f"The kernels of {model.name}")
        code = QPlainTextEdit(readOnly=True)
        code.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        code.setPlainText("\n\n".join(dict.fromkeys(map(_listing, model.graph.custom.values()))))
        answers = row(None, button("Not now", box.reject), button("Run it", box.accept))
        box.setLayout(column(code, answers, margin=12))
        box.accepted.connect(lambda: trust.allow(model))
        box.rejected.connect(trust.ask)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.resize(860, 480)
        box.open()


def _listing(op: Custom) -> str:
    text = f"// A binary of {len(op.code):,} bytes." if op.binary else op.code.decode()
    return f"// {op.file}\n\n{text}"
