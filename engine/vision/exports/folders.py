"""A file for each result: annotated pictures, or YOLO text labels."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from PIL import Image

from engine.errors import InputError
from engine.graph.ops import Array
from engine.model import Model
from engine.progress import Progress, silent
from engine.storage import replacing
from engine.vision.drawing import annotate
from engine.vision.exports.checks import Originals, check_predicts
from engine.vision.exports.documents import watched
from engine.vision.pictures import read_picture
from engine.vision.predictions import Finding, Selection
from engine.vision.results import Result
from engine.vision.sources import Source
from engine.vision.video import Video
from engine.wording import counted

log = logging.getLogger(__name__)

_LOSSLESS = {".png", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"}


def export_annotated(
    folder: Path,
    model: Model,
    results: Sequence[Result],
    selection: Selection,
    progress: Progress = silent,
) -> None:
    """Write NAME.annotated.jpg (.png for what was lossless) for each picture and frame."""
    check_predicts(model, "Annotating")
    names = _names(folder, model, results)
    problems = []
    with closing(_Pictures()) as pictures:
        for result in watched(results, folder, progress):
            if not (result.prediction and result.size):
                continue
            try:
                image = annotate(pictures.read(result), result.findings(selection))
            except InputError as error:
                problems.append(error)
                continue
            suffix = ".png" if result.source.path.suffix.lower() in _LOSSLESS else ".jpg"
            with replacing(
                names.claim(result.source, f".annotated{suffix}"), make_folder=True
            ) as draft:
                image.save(draft, quality=92, compress_level=3)
    if problems:
        raise InputError(
            f"{counted(len(problems), 'picture')} could not be annotated. {problems[0]}"
        )


def export_yolo_labels(
    folder: Path,
    model: Model,
    results: Sequence[Result],
    selection: Selection,
    progress: Progress = silent,
) -> None:
    """Write NAME.txt with a line `class x y width height` a box, and the labels as classes.txt.

    Label files that the pictures already have count as inputs, and are kept.
    """
    check_predicts(model, "A YOLO label file", boxes=True)
    truths = {file for result in results for file in _label_files(result.source.path)}
    if any(file.is_relative_to(folder.resolve()) for file in truths):
        log.warning("The pictures' own labels in %s are kept; new ones end in -2.txt.", folder)
    names = _names(folder, model, results, truths | {f.with_name("classes.txt") for f in truths})
    if names.take(classes := folder / "classes.txt") and model.head.labels:
        with replacing(classes, make_folder=True) as draft:
            draft.write_text("".join(f"{label}\n" for label in model.head.labels), "utf-8")
    for result in watched(results, folder, progress):
        if result.prediction and (size := result.prediction.size):
            lines = (_yolo_line(finding, *size) for finding in result.findings(selection))
            with replacing(names.claim(result.source, ".txt"), make_folder=True) as draft:
                draft.write_text("".join(lines))


class PictureFolder:
    """Writes an image filter's outputs as NAME.filtered.png while they come, as they are large."""

    def __init__(self, folder: Path, model: Model, sources: Sequence[Source]) -> None:
        self._names = _Names(folder, Originals(model, sources), sources)

    def add(self, result: Result) -> None:
        if result.picture is not None:
            save_picture(self._names.claim(result.source, ".filtered.png"), result.picture)


def save_picture(path: Path, picture: Array) -> None:
    with replacing(path, make_folder=True) as draft:
        Image.fromarray(picture).save(draft, compress_level=3)


def _label_files(picture: Path) -> list[Path]:
    """Where YOLO data sets keep them: beside the picture, or under `labels` for `images`."""
    beside = picture.parent.resolve() / f"{picture.stem}.txt"
    apart = Path("/labels/".join(beside.as_posix().rsplit("/images/", 1)))
    return [file for file in (beside, apart) if os.path.isfile(file)]


def _yolo_line(finding: Finding, width: int, height: int) -> str:
    assert finding.box
    left, top, right, bottom = finding.box
    centre = (left + right) / 2 / width, (top + bottom) / 2 / height
    shares = *centre, (right - left) / width, (bottom - top) / height
    return f"{finding.index} {' '.join(f'{share:.6f}' for share in shares)}\n"


class _Pictures:
    """Reads results' pictures again, keeping a video open from one frame to the next."""

    _video: Video | None = None

    def read(self, result: Result) -> Array:
        source = result.source
        picture = self._frame(source) if source.kind == "video" else read_picture(source.path)
        if picture is None or picture.shape[1::-1] != result.size:
            raise InputError(f"{source.name} has changed since it was run.")
        return picture

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._video = None

    def _frame(self, source: Source) -> Array | None:
        if not self._video or self._video.path != source.path:
            self.close()
            self._video = Video(source.path)
        return self._video.read(source.number or 0)


class _Names:
    """Mirrors the inputs' subfolders. A name that is taken, or is an input's, gets a number."""

    def __init__(self, folder: Path, originals: Originals, sources: Iterable[Source]) -> None:
        self._folder, self._originals = folder, originals
        self._taken: set[str] = set()
        folders = set(map(_folders, sources))
        self._shared = len(os.path.commonprefix(list(folders)))  # noqa: RUF071 (tuples)

    def take(self, path: Path) -> bool:
        key = str(path).casefold()  # Some file systems ignore case.
        is_free = key not in self._taken and path not in self._originals
        self._taken.add(key)
        return is_free

    def claim(self, source: Source, suffix: str) -> Path:
        folder = self._folder.joinpath(*_folders(source)[self._shared :])
        stem = source.path.stem + ("" if source.number is None else f"_{source.number:06}")
        paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        return next(filter(self.take, paths))


def _names(
    folder: Path, model: Model, results: Sequence[Result], kept: Iterable[Path] = ()
) -> _Names:
    originals = Originals(model, (result.source for result in results), kept)
    return _Names(folder, originals, (result.source for result in results if result.prediction))


def _folders(source: Source) -> tuple[str, ...]:
    """Without `..`, which would lead out of the export's folder."""
    return Path(os.path.normpath(source.path.absolute())).parts[1:-1]
