"""Hand on the results of the inputs that the gallery shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject

from app.bench import Bench
from app.worker import Request
from engine.errors import OutputError
from engine.graph.ops import Array
from engine.model import Model
from engine.progress import Progress
from engine.storage import replacing
from engine.vision.predictions import Selection
from engine.vision.results import Result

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
        count = len(self.results)
        return f"Exported {count:,} result{'s' * (count != 1)} to {self.path.name}"


@dataclass(frozen=True, eq=False)
class SaveArray(Request):
    path: Path
    array: Array
    inputs: frozenset[Path]

    def run(self, bench: Bench, progress: Progress) -> str:
        if self.path.resolve() in {path.resolve() for path in self.inputs}:
            raise OutputError(f"{self.path} is one of the inputs. Choose another name.")
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.save(file, self.array)
        return f"Saved {self.path.name}"


class Exports(QObject):
    """An export of inputs that have not run yet runs them first."""

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._waiting: list[tuple[Writer, Path]] = []
        session.batch.finished.connect(self._write_waiting)
        session.batch.cancelled.connect(self._give_up)

    def export(self, write: Writer, path: Path) -> None:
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
            channel = session.file_channel("export")
            channel.answered.connect(session.notices.say)
            channel.busy_changed.connect(lambda busy, done=channel: busy or done.deleteLater())
            channel.send(
                Export(write, path, session.target.model, results, session.viewer.selection)
            )
        self._waiting = []

    def _give_up(self) -> None:
        if names := ", ".join(path.name for _, path in self._waiting):
            text = f"{names} was not written, because the images had not all run."
            self._session.notices.post("export", text, "warning")
        self._waiting = []
