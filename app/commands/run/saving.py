"""The files that `run` was asked to write."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.commands.console import progress_bar, say
from engine import check_folder
from engine.errors import Error, InputError, OutputError
from engine.model import Model, Selection
from engine.vision import (
    ANNOTATED,
    ARCHIVE,
    MOVIE,
    TENSOR,
    Depth,
    Export,
    Job,
    Movie,
    Part,
    Picture,
    PictureFolder,
    Regions,
    Result,
    Source,
    TensorArchive,
    gives,
    is_heavy,
    selection_for,
    unsuited,
)


class Saving:
    """`chosen` holds the fields of `Selection` as the user gave them."""

    def __init__(
        self,
        exports: Sequence[tuple[Path, Export]],
        outputs: Path | None,
        pictures: Path | None,
        video: Path | None,
        chosen: Mapping[str, Any],
        overwrite: bool,
    ) -> None:
        self.exports, self.outputs = exports, outputs
        self._pictures, self._chosen, self._overwrite = pictures, chosen, overwrite
        self._video = video
        self._movie: Movie | None = None
        self._archive: TensorArchive | None = None
        self._folders: list[tuple[PictureFolder, Callable[[Result], None]]] = []

    @property
    def wanted(self) -> bool:
        """Whether there is anything to `save`."""
        return bool(self.exports or self.outputs or self._video or self._folders)

    def selection(self, usual: Selection | None = None) -> Selection:
        return selection_for(self._job.model, usual, **self._chosen)

    @property
    def selections(self) -> list[Selection]:
        """That of what is printed, and those that files need."""
        usual = dict.fromkeys([None, *(export.selection for _, export in self.exports)])
        return [*map(self.selection, usual)]

    @property
    def picture_folders(self) -> list[Path]:
        folders = [self._pictures, *(path for path, export in self.exports if export is ANNOTATED)]
        return [folder for folder in folders if folder]

    def prepare(self, model: Model, sources: Sequence[Source], layers: tuple[str, ...]) -> None:
        """Refuse now what would fail after the last input has run."""
        self._job = job = Job(model, sources, overwrite=self._overwrite)
        self._shown = self.selection()
        if self._video:
            if len(sources) > 1 or sources[0].kind not in ("video", "live"):
                raise InputError("--video needs one input: a video, a camera or a stream.")
            job.originals.check([(self._video, MOVIE)], self._overwrite)
            self._movie = Movie(self._video, self._overwrite)
        if self._pictures:
            if all(part.pictures is Part.pictures for part in gives(model)):
                raise InputError(unsuited("--pictures", [Regions, Depth, Picture], model))
            check_folder(self._pictures, self._pictures)
            self._folders.append((folder := PictureFolder(self._pictures, job), folder.add))
        if self.exports or self.outputs:
            tensors = TENSOR if len(layers or model.graph.results) == 1 else ARCHIVE
            files = [(path, export.kind) for path, export in self.exports if export.kind]
            for path, export in self.exports:
                export.check(path, job)
            job.originals.check([*files, (self.outputs, tensors)], self._overwrite)
        for path, export in [*self.exports] if is_heavy(model) else ():
            if export is ANNOTATED:  # What it draws is too large to keep.
                folder = PictureFolder(path, replace(job, selection=self._shown))
                self._folders.append((folder, folder.annotate))
                self.exports = [each for each in self.exports if each[1] is not export]
        if self.outputs:
            self._archive = TensorArchive(self.outputs, model, self._overwrite)

    def add(self, result: Result) -> None:
        if self._archive:
            self._archive.add(result)
        for _, write in self._folders:
            write(result)
        if self._movie:
            self._movie.add(result, self._shown)

    def save(self, results: Sequence[Result]) -> None:
        """Write every file that can be written, then raise for those that could not."""
        problems = []
        with progress_bar() as progress:
            writers: list[tuple[Path, Callable[[], Sequence[str] | None]]] = []
            for folder, _ in self._folders:
                writers.append((folder.folder, partial(folder.mishaps.tell, folder.folder)))
            writers += [(each.path, each.save) for each in (self._archive, self._movie) if each]
            for path, export in self.exports:
                job = replace(self._job, selection=self.selection(export.selection))
                writers.append((path, partial(export, path, job, results, progress)))
            for path, write in writers:
                try:
                    notes = write()
                    say(". ".join([f"Saved {path}", *[" ".join(notes or ())] * bool(notes)]))
                except Error as error:
                    problems.append(str(error))
        if problems:
            raise OutputError("\n".join(problems))

    def close(self) -> None:
        for streamed in self._archive, self._movie:
            if streamed:
                streamed.close()
