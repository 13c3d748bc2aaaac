"""The files that `run` was asked to write."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.commands.console import progress_bar, say
from app.commands.run.explaining import HeatMapFolder
from app.interrupts import postponed
from engine.errors import Error, InputError, NothingToSave
from engine.model import Model, Selection
from engine.vision import (
    ARCHIVE,
    MOVIE,
    TENSOR,
    Export,
    ImageFolder,
    Job,
    Movie,
    Result,
    Source,
    TensorArchive,
    check_output_images,
    is_heavy,
    selection_for,
)

_Save = Callable[[], Sequence[str] | None]
"""Writes one export, and returns any notes for the user."""


class Saving:
    """Collects a run's results and saves them. Always `close` it.

    `chosen` holds the fields of `Selection` as the user gave them.
    """

    def __init__(
        self,
        exports: Sequence[tuple[Path, Export]],
        outputs: Path | None,
        pictures: Path | None,
        video: Path | None,
        chosen: Mapping[str, Any],
        overwrite: bool,
        *,
        heat_maps: Path | None = None,
    ) -> None:
        self.exports = list(exports)
        """The exports that are written after the run, from all of its results."""
        self.outputs = outputs
        self._output_images = pictures
        self._video = video
        self._heat_maps_path = heat_maps
        self.heat_maps: HeatMapFolder | None = None
        self._chosen = chosen
        self._overwrite = overwrite
        self._streams: list[tuple[Movie | ImageFolder | TensorArchive, Callable[[Result], None]]]
        self._streams = []
        """The exports that take each result as it comes, each with the function that adds one."""

    @property
    def wanted(self) -> bool:
        """Whether there is anything to `save`."""
        return bool(self.exports or self._streams)

    def selection(self, usual: Selection | None = None) -> Selection:
        return selection_for(self._job.model, usual, **self._chosen)

    @property
    def selections(self) -> list[Selection]:
        """The selection of what is printed, followed by those that the exports need."""
        usual = dict.fromkeys([None, *(export.selection for _, export in self.exports)])
        return [*map(self.selection, usual)]

    @property
    def image_folders(self) -> list[Path]:
        folders = [
            self._output_images,
            self._heat_maps_path,
            *(path for path, export in self.exports if export.add_images),
        ]
        return [folder for folder in folders if folder]

    def prepare(
        self, model: Model, sources: Sequence[Source], layers: tuple[str, ...], limit: int | None
    ) -> None:
        """Check before the run that every file can be written, and open those that are streamed."""
        self._job = Job(model, sources, overwrite=self._overwrite)
        shown = self.selection()
        self._check(sources[:limit], layers)
        if self._heat_maps_path:
            job = replace(self._job, selection=shown)
            self.heat_maps = HeatMapFolder(self._heat_maps_path, job, sources[:limit])
            self._streams.append((self.heat_maps, self.heat_maps.add))
        if self._video:
            movie = Movie(self._video, self._overwrite)
            self._streams.append((movie, partial(movie.add, selection=shown)))
        if self._output_images:
            folder = ImageFolder(self._output_images, self._job)
            self._streams.append((folder, folder.add))
        for path, export in list(self.exports):
            # Masks and maps are too large to keep, and a live frame cannot be read again.
            if export.add_images and (is_heavy(model) or self._job.is_live):
                folder = ImageFolder(path, replace(self._job, selection=shown))
                self._streams.append((folder, partial(folder.add_for, export)))
                self.exports.remove((path, export))
        if self.outputs:
            archive = TensorArchive(self.outputs, model, self._overwrite)
            self._streams.append((archive, archive.add))

    def add(self, result: Result) -> None:
        for _, add in self._streams:
            add(result)

    def save(self, results: Sequence[Result]) -> bool:
        """Write every export that can be written, and say how each went. Return whether all did."""
        is_complete = True
        with postponed(), progress_bar() as progress:
            saves: list[tuple[Path, _Save]] = [(each.path, each.save) for each, _ in self._streams]
            for path, export in self.exports:
                job = replace(self._job, selection=self.selection(export.selection))
                saves.append((path, partial(export, path, job, results, progress)))
            for path, save in saves:
                try:
                    notes = " ".join(save() or ())
                    message = f"Saved {path}. {notes}" if notes else f"Saved {path}"
                except NothingToSave as error:  # The failed inputs set the exit status.
                    message = str(error)
                except Error as error:
                    message = str(error)
                    is_complete = False
                with suppress(OSError):  # A closed terminal or pipe must not stop the saving.
                    say(message)
        return is_complete

    def close(self) -> None:
        with postponed():
            for stream, _ in self._streams:
                stream.close()

    def _check(self, sources: Sequence[Source], layers: tuple[str, ...]) -> None:
        job = self._job
        if self._video and (len(job.sources) > 1 or sources[0].kind not in ("video", "live")):
            raise InputError("--video needs one input: a video, a camera or a stream.")
        if job.model.tile and (self.outputs or layers):
            raise InputError(
                "--outputs and --layer give the tensors of one run, and tiles take many. Add "
                "--tile none, or save the blended result with --pictures."
            )
        if self._output_images:
            check_output_images(self._output_images, job, sources)
        for path, export in self.exports:
            export.check(path, job, sources)
        tensors = TENSOR if len(layers or job.model.graph.results) == 1 else ARCHIVE
        files = [(path, export.kind) for path, export in self.exports if export.kind]
        if files or self.outputs or self._video:
            outputs = [*files, (self.outputs, tensors), (self._video, MOVIE)]
            job.originals.check(outputs, self._overwrite, job.is_live)
