"""Every file that the window writes for the user. None of them replaces an input or the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from app.bench import Bench, Target
from app.worker import Request
from engine.model import Model
from engine.progress import Progress
from engine.runtime.binaries import save_binaries
from engine.vision.exports.checks import Originals
from engine.vision.predictions import Selection
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.wording import counted

if TYPE_CHECKING:
    from app.session import Session

Writer = Callable[[Path, Model, Sequence[Result], Selection, Progress], None]
"""One of `engine.vision.exports`."""


@dataclass(frozen=True)
class Export(Request):
    write: Writer
    path: Path
    model: Model
    results: list[Result]
    selection: Selection
    title = "Exporting"

    def run(self, bench: Bench, progress: Progress) -> str:
        self.write(self.path, self.model, self.results, self.selection, progress)
        return f"Exported {counted(len(self.results), 'result')} to {self.path.name}"


@dataclass(frozen=True)
class Save(Request):
    write: Callable[[Path], object]
    path: Path
    model: Model | None
    inputs: tuple[Source, ...]
    title = "Saving"

    def run(self, bench: Bench, progress: Progress) -> str:
        Originals(self.model, self.inputs).protect(self.path)
        self.write(self.path)
        return f"Saved {self.path.name}"


@dataclass(frozen=True)
class SaveBinaries(Request):
    target: Target
    folder: Path
    title = "Saving kernel binaries"

    def run(self, bench: Bench, progress: Progress) -> str:
        saved = save_binaries(bench.network(self.target, progress), self.folder)
        return f"Saved {', '.join(path.name for path in saved)}"


class Exports(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._waiting: list[tuple[Writer, Path]] = []
        self._building = session.channel()
        self._building.answered.connect(session.notices.say)
        session.batch.finished.connect(self._write_waiting)
        session.batch.cancelled.connect(self._give_up)

    def save(self, write: Callable[[Path], object], path: Path) -> None:
        """Call `write` off the window's thread, and say how it went."""
        session = self._session
        session.notices.dismiss("export")
        self._send(Save(write, path, session.models.model, tuple(session.gallery.entries)))

    def save_binaries(self, folder: Path) -> None:
        if target := self._session.target:
            self._building.send(SaveBinaries(target, folder))

    def export(self, write: Writer, path: Path) -> None:
        """Write the results of the inputs that the gallery shows, after running those with none."""
        session = self._session
        session.notices.dismiss("export")
        self._waiting.append((write, path))
        if all(entry.done for entry in session.gallery.shown):
            self._write_waiting()
        elif session.batch.running:
            session.batch.pause(False)
        elif session.target:
            session.batch.start(session.target)
        else:
            self._give_up()

    def _write_waiting(self) -> None:
        session = self._session
        if not (self._waiting and session.target):
            return self._give_up()
        results = [result for entry in session.gallery.shown for result in entry.results]
        for write, path in self._waiting:
            self._send(Export(write, path, session.target.model, results, session.viewer.selection))
        self._waiting = []

    def _give_up(self) -> None:
        if names := ", ".join(path.name for _, path in self._waiting):
            text = f"{names} was not written, because the images had not all run."
            self._session.notices.post("export", text, "warning")
        self._waiting = []

    def _send(self, request: Request) -> None:
        self._session.in_background(request, self._session.notices.say, "export")
