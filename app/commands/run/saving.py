"""The files that `run` was asked to write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.commands.console import progress_bar, say
from engine.errors import Error, InputError, OutputError
from engine.model import Model
from engine.vision import exports
from engine.vision.exports.archive import TensorArchive
from engine.vision.exports.checks import (
    Originals,
    check_file_target,
    check_folder_target,
    check_predicts,
)
from engine.vision.filters import gives_picture
from engine.vision.predictions import Selection
from engine.vision.results import Result
from engine.vision.sources import Source


@dataclass(frozen=True)
class Saving:
    outputs: Path | None
    results: tuple[Path, ...]
    annotated: Path | None
    yolo_labels: Path | None
    coco: Path | None
    pictures: Path | None

    @property
    def needs_results(self) -> bool:
        return any((self.results, self.annotated, self.yolo_labels, self.coco))

    def check(self, model: Model, sources: Sequence[Source], layers: tuple[str, ...]) -> None:
        """Refuse now what would fail after the last input has run."""
        if self.pictures:
            if not gives_picture(model):
                raise InputError(
                    "--pictures needs a definition of custom kernels alone, whose output has one "
                    "or three channels, a height and a width."
                )
            check_folder_target(self.pictures)
        if not (self.outputs or self.needs_results):
            return
        originals = Originals(model, sources)
        for path in self.results:
            check_file_target(path, originals, (".json", ".csv"))
        if self.outputs:
            is_single = len(layers or model.graph.results) == 1
            check_file_target(self.outputs, originals, (".npz", ".npy") if is_single else (".npz",))
        if self.coco:
            check_predicts(model, "--coco", boxes=True)
            check_file_target(self.coco, originals, (".json",))
            if self.coco.resolve() in map(Path.resolve, self.results):
                raise InputError(f"--coco and --results both name {self.coco}.")
        if self.annotated:
            check_predicts(model, "--annotated")
            check_folder_target(self.annotated)
        if self.yolo_labels:
            check_predicts(model, "--yolo-labels", boxes=True)
            check_folder_target(self.yolo_labels)

    def save(
        self,
        model: Model,
        results: Sequence[Result],
        selection: Selection,
        archive: TensorArchive | None,
    ) -> None:
        """Write every file that can be written, then raise for those that could not."""
        targets = (
            *((path, exports.export_results) for path in self.results),
            (self.coco, exports.export_coco),
            (self.yolo_labels, exports.export_yolo_labels),
            (self.annotated, exports.export_annotated),
        )
        problems = []
        with progress_bar() as progress:
            writers: list[tuple[Path, Callable[[], None]]] = [
                (path, partial(export, path, model, results, selection, progress))
                for path, export in targets
                if path
            ]
            for path, write in [(archive.path, archive.save), *writers] if archive else writers:
                try:
                    write()
                    say(f"Saved {path}")
                except Error as error:
                    problems.append(str(error))
        if problems:
            raise OutputError("\n".join(problems))
