"""The files that `run` was asked to write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.commands.console import progress_bar, say
from engine import check_folder
from engine.errors import Error, InputError, OutputError
from engine.model import Model
from engine.vision import (
    ANNOTATED,
    ARCHIVE,
    TENSOR,
    Export,
    Job,
    Part,
    Picture,
    PictureFolder,
    Result,
    Selection,
    Source,
    TensorArchive,
    gives,
    unsuited,
)


class Saving:
    """`chosen` holds the fields of `Selection` that the user gave."""

    def __init__(
        self,
        exports: Sequence[tuple[Path, Export]],
        outputs: Path | None,
        pictures: Path | None,
        chosen: Mapping[str, Any],
        overwrite: bool,
    ) -> None:
        self.exports, self.outputs = exports, outputs
        self._pictures, self._chosen, self._overwrite = pictures, chosen, overwrite
        self._archive: TensorArchive | None = None
        self._folder: PictureFolder | None = None

    def selection(self, usual: Selection | None) -> Selection:
        return replace(usual or Selection(), **self._chosen)

    @property
    def floor(self) -> float:
        """The lowest threshold that any file needs."""
        usual = [None, *(export.selection for _, export in self.exports)]
        return min(self.selection(each).threshold for each in usual)

    @property
    def picture_folders(self) -> list[Path]:
        folders = [self._pictures, *(path for path, export in self.exports if export is ANNOTATED)]
        return [folder for folder in folders if folder]

    def prepare(self, model: Model, sources: Sequence[Source], layers: tuple[str, ...]) -> None:
        """Refuse now what would fail after the last input has run."""
        self._job = job = Job(model, sources, overwrite=self._overwrite)
        if self._pictures:
            if all(part.pictures is Part.pictures for part in gives(model)):
                raise InputError(unsuited("--pictures", [Picture], model))
            check_folder(self._pictures, self._pictures)
            self._folder = PictureFolder(self._pictures, job)
        if self.exports or self.outputs:
            tensors = TENSOR if len(layers or model.graph.results) == 1 else ARCHIVE
            files = [(path, export.kind) for path, export in self.exports if export.kind]
            for path, export in self.exports:
                export.check(path, job)
            job.originals.check([*files, (self.outputs, tensors)], self._overwrite)
        if self.outputs:
            self._archive = TensorArchive(self.outputs, model, self._overwrite)

    def add(self, result: Result) -> None:
        for streamed in self._archive, self._folder:
            if streamed:
                streamed.add(result)

    def save(self, results: Sequence[Result]) -> None:
        """Write every file that can be written, then raise for those that could not."""
        problems = []
        with progress_bar() as progress:
            writers: list[tuple[Path, Callable[[], Sequence[str] | None]]] = []
            if folder := self._folder:
                writers.append((folder.folder, partial(folder.mishaps.tell, folder.folder)))
            if self._archive:
                writers.append((self._archive.path, self._archive.save))
            for path, export in self.exports:
                job = replace(self._job, selection=self.selection(export.selection))
                writers.append((path, partial(export, path, job, results, progress)))
            for path, write in writers:
                try:
                    notes = write()
                    say(". ".join([f"Saved {path}", *[" ".join(notes or ())] * bool(notes)]))
                except Error as error:
                    problems.append(str(error))
        if self._archive:
            self._archive.close()
        if problems:
            raise OutputError("\n".join(problems))
