"""Save detections as YOLO labels: NAME.txt with a line for each object, and classes.txt."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from engine.errors import NothingToSave, OutputError, WouldReplace, why_unreadable
from engine.overwriting import FileKind, OutputFiles, refuse
from engine.progress import Progress
from engine.vision.exports.base import Export, Job, possible_files, with_progress
from engine.vision.inputs.sources import Source
from engine.vision.known_labels import class_key
from engine.vision.parts import Boxes, Finding
from engine.vision.results import Result

_IMAGE_FOLDERS = ("images", "JPEGImages")
_CLASSES = "classes.txt"
# Any text may be labels, and an empty file says that its image shows no object.
_FILE = FileKind("yolo-labels", "a YOLO label file", (".txt",), signature=b"", may_be_empty=True)


def label_file(image: Path) -> Path:
    """Return the file in which Ultralytics and Darknet look for an image's labels.

    The last folder called `images` in the path becomes `labels`. Without such a folder, the label
    file lies beside the image.
    """
    parts = list(image.with_suffix(".txt").parts)
    depths = [depth for depth, part in enumerate(parts[:-1]) if part in _IMAGE_FOLDERS]
    if depths:
        parts[depths[-1]] = "labels"
    return Path(*parts)


def _check(folder: Path, job: Job, sources: Sequence[Source]) -> None:
    _class_numbers(folder, job)
    _check_names(folder, job, (source for source in sources if source.kind == "picture"))
    if not job.overwrite:
        refuse(map(_FILE.early_objection, possible_files(sources, partial(_target, folder, job))))


def _check_names(folder: Path, job: Job, sources: Iterable[Source]) -> None:
    """Refuse two inputs that need one label file. No reader would find it under another name."""
    owners = {str(folder / _CLASSES).casefold(): "the list of classes"}
    for source in sources:
        path = _target(folder, job, source)
        job.originals.protect(path)
        owner = owners.setdefault(str(path).casefold(), source.name)
        if owner != source.name:
            raise OutputError(f"{path} would be for both {source.name} and {owner}. Rename one.")


def _write(folder: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    if results and all(result.error for result in results):
        raise NothingToSave(f"Every input failed, so {folder} is left as it was.")
    numbers = _class_numbers(folder, job)
    _check_names(folder, job, (result.source for result in results if result.prediction))
    with closing(OutputFiles(job.overwrite)) as files:
        if numbers is None and job.model.head.labels:
            job.originals.protect(folder / _CLASSES)
            _add(files, folder / _CLASSES, _class_names(job))
        for result in with_progress(results, folder, progress):
            prediction = result.prediction
            boxes = prediction.part(Boxes) if prediction else None
            if prediction and boxes:
                lines = [
                    _line(finding, numbers, prediction.label_numbers(finding, boxes.size))
                    for finding in result.findings(job.selection)
                ]
                _add(files, _target(folder, job, result.source), lines)
        files.commit()
    is_renumbered = numbers and numbers != list(range(len(numbers)))
    return [f"The classes are numbered as in its {_CLASSES}."] if is_renumbered else []


def _add(files: OutputFiles, path: Path, lines: Iterable[str]) -> None:
    with files.writing(path, _FILE) as draft:
        draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _target(folder: Path, job: Job, source: Source) -> Path:
    """Return an input's label file. In a data set's `labels` folder, that is where readers look."""
    usual = label_file(Path(os.path.normpath(source.path.absolute())))
    mirrored = (folder / job.relative_path(source)).with_suffix(".txt")
    if (
        usual.parent != source.path.absolute().parent
        and usual.is_relative_to(os.path.normpath(folder.absolute()))
        and "labels" in folder.absolute().parts
    ):
        return usual.with_name(mirrored.name)
    return mirrored


def _class_names(job: Job) -> list[str]:
    """Return the model's class names, each on one line and none empty."""
    labels = enumerate(job.model.head.labels)
    return [" ".join(label.split()) or str(index) for index, label in labels]


def _class_numbers(folder: Path, job: Job) -> list[int] | None:
    """Return each class's number in the folder's classes.txt, or None if ours is to be written."""
    path = folder / _CLASSES
    ours = _class_names(job)
    if not os.path.isfile(path) or not ours:
        return None
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise OutputError(f"Cannot read {path}: {why_unreadable(error)}.") from None
    theirs = [line.strip() for line in lines if line.strip()]
    if theirs[: len(ours)] == ours or (path in job.originals and len(theirs) == len(ours)):
        return list(range(len(ours)))
    numbers = {class_key(name): number for number, name in enumerate(theirs)}
    missing = [name for name in ours if class_key(name) not in numbers]
    if not missing:
        return [numbers[class_key(name)] for name in ours]
    if job.overwrite:
        return None
    raise WouldReplace(
        f"{path} lacks the model's class '{missing[0]}', so new labels would not mean what "
        "those beside it do."
    )


def _line(finding: Finding, numbers: list[int] | None, fractions: list[float]) -> str:
    number = numbers[finding.index] if numbers else finding.index
    return " ".join([str(number), *(f"{fraction:.6f}" for fraction in fractions)])


YOLO_LABELS = Export("A YOLO label file", None, _write, (Boxes,), _check)
