"""YOLO's text labels: NAME.txt with a line for each object, and the classes in classes.txt.

Nothing in such a file says who wrote it. So one that differs from ours is always the user's.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from engine.errors import OutputError, WouldReplace
from engine.overwriting import FileKind
from engine.progress import Progress
from engine.vision.exports.base import Export, Job, Mishaps, watched
from engine.vision.known_labels import class_key
from engine.vision.parts import Boxes, Finding
from engine.vision.results import Result
from engine.vision.sources import Source

_PICTURE_FOLDERS = ("images", "JPEGImages")


def label_file(picture: Path) -> Path:
    """Where Ultralytics and Darknet look: under `labels` for the last `images`, or beside it."""
    parts = list(picture.with_suffix(".txt").parts)
    if places := [n for n, part in enumerate(parts[:-1]) if part in _PICTURE_FOLDERS]:
        parts[places[-1]] = "labels"
    return Path(*parts)


def _write(folder: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    numbers, mishaps = _numbers(folder, job), Mishaps()
    owners = {str(folder / "classes.txt").casefold(): "the list of classes"}
    if numbers is None and (labels := _lines(job)):
        _save(folder / "classes.txt", "".join(f"{label}\n" for label in labels), job)
    for result in watched(results, folder, progress):
        if not (result.prediction and (boxes := result.prediction.part(Boxes))):
            continue
        path, name = _target(folder, job, result.source), result.source.name
        lines = [
            _line(found, numbers, result.prediction.label_numbers(found, boxes.size))
            for found in result.findings(job.selection)
        ]
        with mishaps:
            # No reader would pair another name with the picture.
            if (owner := owners.setdefault(str(path).casefold(), name)) != name:
                raise OutputError(f"{path} would be for both {name} and {owner}. Rename one.")
            _save(path, "".join(lines), job)
    mishaps.tell(folder)
    renumbered = numbers and numbers != list(range(len(numbers)))
    return ["The classes are numbered as in its classes.txt."] if renumbered else []


def _target(folder: Path, job: Job, source: Source) -> Path:
    usual = label_file(Path(os.path.normpath(source.path.absolute())))
    mirrored = (folder / job.place(source)).with_suffix(".txt")
    apart = usual.parent != source.path.absolute().parent
    if (
        apart
        and usual.is_relative_to(os.path.normpath(folder.absolute()))
        and "labels" in folder.absolute().parts
    ):
        return usual.with_name(mirrored.name)
    return mirrored


def _save(path: Path, text: str, job: Job) -> None:
    job.originals.protect(path)
    if os.path.isfile(path) and not job.overwrite:
        if _words(path) == text.split():
            return
        raise WouldReplace(f"{path} holds other labels, and is kept.")
    kind = FileKind("a YOLO label file", (".txt",), lambda path: False)
    with kind.writing(path, job.overwrite, make_folder=True) as draft:
        draft.write_text(text, encoding="utf-8")


def _words(path: Path) -> list[str]:
    return _read(path).split()


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise OutputError(f"Cannot read {path}: {error.strerror}.") from None


def _lines(job: Job) -> list[str]:
    return [" ".join(label.split()) or str(n) for n, label in enumerate(job.model.head.labels)]


def _numbers(folder: Path, job: Job) -> list[int] | None:
    """Each class's number in the folder's own classes.txt. None if ours is to be written."""
    path, ours = folder / "classes.txt", _lines(job)
    if not os.path.isfile(path) or not ours:
        return None
    theirs = [line.strip() for line in _read(path).splitlines() if line.strip()]
    if theirs[: len(ours)] == ours or (path in job.originals and len(theirs) == len(ours)):
        return list(range(len(ours)))
    places = {class_key(name): number for number, name in enumerate(theirs)}
    if missing := [label for label in ours if class_key(label) not in places]:
        if job.overwrite:
            return None
        raise WouldReplace(
            f"{path} lacks the model's class '{missing[0]}', so new labels would not mean what "
            "those beside it do."
        )
    return [places[class_key(label)] for label in ours]


def _line(finding: Finding, numbers: list[int] | None, shares: list[float]) -> str:
    number = numbers[finding.index] if numbers else finding.index
    return f"{number} {' '.join(f'{share:.6f}' for share in shares)}\n"


YOLO_LABELS = Export("A YOLO label file", None, _write, (Boxes,), _numbers)
