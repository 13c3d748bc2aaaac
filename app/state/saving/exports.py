"""Every file that the window writes for the user. None of them replaces an input or the model."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from app.networks import NetworkCache
from app.state.inputs.gallery import Gallery
from app.state.notices import Notices
from app.state.predict.batch import Batch
from app.state.predict.viewer import Viewer
from app.state.variant.active import ActiveVariant
from app.state.variant.models import Models
from app.state.workers import Workers
from app.worker import Request
from engine import Progress
from engine.errors import Error, WouldReplace
from engine.exporting import check_c_folder, write_c, write_c_for
from engine.model import Model, Selection
from engine.profiling import Profile
from engine.reports import Evidence, explained_mistakes, write_report
from engine.runtime import run_sources, sample_results, save_binaries
from engine.variants import AllResults, LoadedVariant, Variant
from engine.vision import (
    Export,
    ImageFolder,
    Job,
    Movie,
    Result,
    Source,
    estimate_count,
    is_heavy,
    originals,
    selection_for,
)
from engine.wording import counted


@dataclass(frozen=True)
class Write(Request):
    """A request to write.

    A file dialog has confirmed replacing a single file, but not the files in a folder.
    """

    path: Path
    overwrite: bool


@dataclass(frozen=True)
class WriteResults(Write):
    export: Export
    job: Job
    results: Sequence[Result]

    title = "Exporting"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        job = replace(self.job, overwrite=self.overwrite)
        notes = self.export(self.path, job, self.results, progress)
        done = f"Exported {counted(len(self.results), 'result')} to {self.path.name}"
        return ". ".join([done, *notes])


@dataclass(frozen=True)
class RunAndWrite(Write):
    """Runs the inputs again, for an export that needs more than the gallery keeps."""

    export: Export
    job: Job
    sources: list[Source]
    loaded: LoadedVariant

    title = "Exporting"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        job = replace(self.job, overwrite=self.overwrite)
        self.export.check(self.path, job, self.sources)
        network = networks.network(self.loaded.with_selection(job.selection), progress)
        total = estimate_count(self.sources)
        results: list[Result] = []
        with closing(ImageFolder(self.path, job)) as folder:
            for result in run_sources(network, self.sources, job.selection.floor):
                progress("Running the images again", min(len(results) / total, 1))
                results.append(result.slim(job.selection))
                folder.add_for(self.export, result)
            if self.export.add_images:
                folder.save()
                return f"Exported {counted(len(results), 'result')} to {self.path.name}"
        write = WriteResults(self.path, self.overwrite, self.export, self.job, results)
        return write.run(networks, progress)


@dataclass(frozen=True)
class Save(Write):
    write: Callable[[Path, bool], object]
    model: Model | None
    inputs: tuple[Source, ...]

    title = "Saving"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        originals(self.model, self.inputs).protect(self.path)
        self.write(self.path, self.overwrite)
        return f"Saved {self.path.name}"


@dataclass(frozen=True)
class SaveBinaries(Write):
    loaded: LoadedVariant

    title = "Saving kernel binaries"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        saved = save_binaries(networks.network(self.loaded, progress), self.path, self.overwrite)
        return f"Saved {', '.join(path.name for path in saved)}"


@dataclass(frozen=True)
class WriteC(Write):
    loaded: LoadedVariant
    gpu: str | None
    """The architecture to plan for, if not the variant's own device."""
    derived: Variant | None = None
    """A variant that was made from `loaded`, and is written in its place."""

    title = "Exporting to C"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        check_c_folder(self.path, self.overwrite)
        loaded = self.loaded.derive(self.derived, progress) if self.derived else self.loaded
        if self.gpu:
            variant = loaded.model, loaded.device, loaded.options
            notes = write_c_for(self.gpu, *variant, self.path, self.overwrite, progress)
        else:
            with loaded.compile(progress) as network:
                notes = write_c(network, self.path, self.overwrite, progress)
        return " ".join([f"Saved {self.path.name}.", *notes])


@dataclass(frozen=True)
class WriteMovie(Write):
    loaded: LoadedVariant
    source: Source
    selection: Selection
    title = "Saving the video"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        originals(self.loaded.model, [self.source]).protect(self.path)
        network = networks.network(self.loaded.with_selection(self.selection), progress)
        total = estimate_count([self.source])
        with closing(Movie(self.path, self.overwrite)) as movie:
            for result in run_sources(network, [self.source], self.selection.floor):
                progress(self.title, min(movie.frames / total, 1))
                movie.add(result, self.selection)
            movie.save()
        return f"Saved {self.path.name}, with {counted(movie.frames, 'frame')}"


@dataclass(frozen=True)
class WriteReport(Write):
    """Writes a variant's report, with its predictions for the first of `inputs`."""

    profile: Profile
    evidence: Evidence
    loaded: LoadedVariant
    inputs: tuple[Source, ...]
    title = "Saving the report"

    def run(self, networks: NetworkCache, progress: Progress) -> str:
        originals(self.loaded.model, self.inputs).protect(self.path)
        network = networks.network(self.loaded, progress)
        evidence = replace(self.evidence, samples=sample_results(network, self.inputs))
        if evidence.scored:
            latency_ms = self.profile.image_ms
            heat_maps = explained_mistakes(network, evidence.scored, latency_ms, progress)
            evidence = replace(evidence, heat_maps=heat_maps)
        write_report(self.profile, self.path, self.overwrite, evidence)
        return f"Saved {self.path.name}"


class Exports(QObject):
    """Writes files on the workers' threads, and offers to replace any that are protected."""

    def __init__(
        self,
        active: ActiveVariant,
        models: Models,
        gallery: Gallery,
        viewer: Viewer,
        batch: Batch,
        workers: Workers,
        notices: Notices,
    ) -> None:
        super().__init__(active)
        self._active = active
        self._models = models
        self._gallery = gallery
        self._viewer = viewer
        self._batch = batch
        self._workers = workers
        self._notices = notices
        self._waiting: list[tuple[Export, Path]] = []
        batch.finished.connect(self._go_on)
        batch.cancelled.connect(self._give_up)

    def save(self, write: Callable[[Path, bool], object], path: Path) -> None:
        """Call `write` off the window's thread, and say how it went."""
        self._notices.dismiss("export")
        self._send(Save(path, True, write, self._models.model, tuple(self._gallery.entries)))

    def save_folder(self, write: Callable[[Path, bool], object], folder: Path) -> None:
        """Like `save`, but no dialog has asked about the files that are in the folder."""
        self._send(Save(folder, False, write, self._models.model, tuple(self._gallery.entries)))

    def save_derived_c(self, original: LoadedVariant, variant: Variant, folder: Path) -> None:
        """Write a variant that a search has made from `original` as C."""
        self._send(WriteC(folder, False, original, None, variant))

    def save_binaries(self, folder: Path) -> None:
        if loaded := self._active.loaded:
            self._send(SaveBinaries(folder, False, loaded))

    def save_c(self, folder: Path, gpu: str | None) -> None:
        if self._active.loaded:
            loaded = self._active.loaded.with_selection(self._viewer.selection)
            self._send(WriteC(folder, False, loaded, gpu))

    def save_movie(self, path: Path) -> None:
        """Save the video on screen with its predictions drawn in."""
        loaded = self._active.loaded
        still = self._viewer.still
        if loaded and still:
            source = replace(still.source, number=None)
            self._send(WriteMovie(path, True, loaded, source, self._viewer.selection))

    def save_page(self, profile: Profile, evidence: Evidence, path: Path) -> None:
        """Save the current variant's report as a page."""
        if loaded := self._active.loaded:
            loaded = loaded.with_selection(self._viewer.selection)
            inputs = tuple(self._gallery.from_current())
            self._send(WriteReport(path, True, profile, evidence, loaded, inputs))

    def export(self, export: Export, path: Path) -> None:
        """Write the results of the inputs that the gallery shows, after running those with none."""
        self._notices.dismiss("export")
        self._waiting.append((export, path))
        self._go_on()

    def _go_on(self) -> None:
        """Write the waiting exports if they have their results, and else run what is missing."""
        if not self._waiting:
            return
        have_results = all(entry in self._gallery.answers for entry in self._gallery.shown)
        if have_results or all(self._runs_again(export) for export, _ in self._waiting):
            self._write_waiting()
        elif self._batch.running:
            self._batch.pause(False)
        elif self._active.loaded:
            self._batch.start(self._active.loaded, self._gallery.answers, self._viewer.selection)
        else:
            self._give_up()

    def _runs_again(self, export: Export) -> bool:
        model = self._models.model
        if export.selection or not model:
            return bool(export.selection)
        answers = (self._gallery.answers.get(entry) for entry in self._gallery.shown)
        return is_heavy(model) or not all(x.serves_exports(model) for x in answers if x)

    def _write_waiting(self) -> None:
        if not (self._waiting and self._active.loaded):
            return self._give_up()
        shown = self._gallery.shown
        loaded = self._active.loaded
        job = Job(loaded.model, tuple(self._gallery.entries), self._viewer.selection)
        for export, path in self._waiting:
            asked = export.kind is not None
            if self._runs_again(export):
                usual = selection_for(replace(job.model, selection=job.selection), export.selection)
                own = replace(job, selection=usual)
                sources = [entry.source for entry in shown]
                self._send(RunAndWrite(path, asked, export, own, sources, loaded))
            else:
                answers = [self._gallery.answer(entry) for entry in shown]
                results = AllResults(answers, job.selection, job.model.track)
                self._send(WriteResults(path, asked, export, job, results))
        self._waiting = []

    def _give_up(self) -> None:
        if names := ", ".join(path.name for _, path in self._waiting):
            text = f"{names} was not written, because the images had not all run."
            self._notices.post("export", text, "warning")
        self._waiting = []

    def _send(self, request: Write) -> None:
        on_device = isinstance(
            request, RunAndWrite | SaveBinaries | WriteC | WriteMovie | WriteReport
        )
        self._notices.dismiss("export")
        failed = partial(self._on_failure, request)
        self._workers.in_background(request, self._notices.say, failed, on_device)

    def _on_failure(self, request: Write, error: Error) -> None:
        if not isinstance(error, WouldReplace):
            return self._notices.post("export", str(error))
        again = {"Replace": partial(self._send, replace(request, overwrite=True))}
        self._notices.post("export", error.cause, "warning", again)
