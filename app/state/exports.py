"""Every file that the window writes for the user. None of them replaces an input or the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from app.networks import Bench, Target
from app.worker import Request
from engine.errors import Error, WouldReplace
from engine.model import Model
from engine.progress import Progress
from engine.runtime.precompiling import save_binaries
from engine.vision.exports import Export, Job
from engine.vision.exports.base import originals
from engine.vision.results import Result, predict_all
from engine.vision.samples import estimate_count
from engine.vision.sources import Source
from engine.wording import counted

if TYPE_CHECKING:
    from app.session import Session


@dataclass(frozen=True)
class Write(Request):
    """A dialog has asked about replacing a file, but not about those in a folder."""

    path: Path
    overwrite: bool


@dataclass(frozen=True)
class WriteResults(Write):
    export: Export
    job: Job
    results: list[Result]

    title = "Exporting"

    def run(self, bench: Bench, progress: Progress) -> str:
        job = replace(self.job, overwrite=self.overwrite)
        notes = self.export(self.path, job, self.results, progress)
        done = f"Exported {counted(len(self.results), 'result')} to {self.path.name}"
        return ". ".join([done, *notes])


@dataclass(frozen=True)
class RunAndWrite(Write):
    """For a file that wants more candidates than the gallery keeps."""

    export: Export
    job: Job
    sources: list[Source]
    target: Target

    title = "Exporting"

    def run(self, bench: Bench, progress: Progress) -> str:
        self.export.check(self.path, replace(self.job, overwrite=self.overwrite))
        network, results = bench.network(self.target, progress), list[Result]()
        total = estimate_count(self.sources)
        for result in predict_all(network, self.sources, self.job.selection.threshold):
            progress("Running again at a lower threshold", min(len(results) / total, 1))
            results.append(result.slim())
        write = WriteResults(self.path, self.overwrite, self.export, self.job, results)
        return write.run(bench, progress)


@dataclass(frozen=True)
class Save(Write):
    write: Callable[[Path, bool], object]
    model: Model | None
    inputs: tuple[Source, ...]

    title = "Saving"

    def run(self, bench: Bench, progress: Progress) -> str:
        originals(self.model, self.inputs).protect(self.path)
        self.write(self.path, self.overwrite)
        return f"Saved {self.path.name}"


@dataclass(frozen=True)
class SaveBinaries(Write):
    target: Target

    title = "Saving kernel binaries"

    def run(self, bench: Bench, progress: Progress) -> str:
        saved = save_binaries(bench.network(self.target, progress), self.path, self.overwrite)
        return f"Saved {', '.join(path.name for path in saved)}"


class Exports(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._waiting: list[tuple[Export, Path]] = []
        session.batch.finished.connect(self._write_waiting)
        session.batch.cancelled.connect(self._give_up)

    def save(self, write: Callable[[Path, bool], object], path: Path) -> None:
        """Call `write` off the window's thread, and say how it went."""
        session = self._session
        session.notices.dismiss("export")
        self._send(Save(path, True, write, session.models.model, tuple(session.gallery.entries)))

    def save_binaries(self, folder: Path) -> None:
        if target := self._session.target:
            self._send(SaveBinaries(folder, False, target))

    def export(self, export: Export, path: Path) -> None:
        """Write the results of the inputs that the gallery shows, after running those with none."""
        session = self._session
        session.notices.dismiss("export")
        self._waiting.append((export, path))
        if export.selection or all(entry.done for entry in session.gallery.shown):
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
        shown, target = session.gallery.shown, session.target
        job = Job(target.model, tuple(session.gallery.entries), session.viewer.selection)
        for export, path in self._waiting:
            asked = export.kind is not None
            if export.selection:
                own, sources = replace(job, selection=export.selection), [e.source for e in shown]
                self._send(RunAndWrite(path, asked, export, own, sources, target))
            else:
                results = [result for entry in shown for result in entry.results]
                self._send(WriteResults(path, asked, export, job, results))
        self._waiting = []

    def _give_up(self) -> None:
        if names := ", ".join(path.name for _, path in self._waiting):
            text = f"{names} was not written, because the images had not all run."
            self._session.notices.post("export", text, "warning")
        self._waiting = []

    def _send(self, request: Write) -> None:
        session, on_device = self._session, isinstance(request, RunAndWrite | SaveBinaries)
        session.notices.dismiss("export")
        failed = partial(self._on_failure, request)
        session.in_background(request, session.notices.say, failed, on_device)

    def _on_failure(self, request: Write, error: Error) -> None:
        if not isinstance(error, WouldReplace):
            return self._session.notices.post("export", str(error))
        again = {"Replace": partial(self._send, replace(request, overwrite=True))}
        self._session.notices.post("export", error.cause, "warning", again)
