"""The YOLO layout: a text file of boxes for each picture, and a `data.yaml` of names and splits."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.progress import Progress
from engine.vision.datasets.dataset import PLAIN, Dataset, Item, Row, Shape, pictures_in, read_text
from engine.vision.sources import read_list

_SPLITS = "val", "valid", "validation", "test", "train"
_NAME_FILES = "classes.txt", "obj.names", "classes.names"
MOST_CLASSES = 100_000


def read_yaml(file: Path, progress: Progress, within: Path | None = None) -> Dataset:
    """Its validation split, or the pictures `within` a folder of the user's choice."""
    import yaml

    try:
        document = yaml.load(read_text(file), yaml.BaseLoader)  # Every value stays text.
        names = document.get("names") or ()
        if isinstance(names, dict):
            by_number = {int(key): name for key, name in names.items()}
            names = [by_number.get(n, n) for n in range(min(max(by_number) + 1, MOST_CLASSES))]
        if isinstance(names, str) or any(isinstance(name, list | dict) for name in names):
            raise TypeError("'names' is not a list of names")
        split = next((key for key in _SPLITS if document.get(key)), None)
    except (yaml.YAMLError, AttributeError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is not a data set's YAML file: {error}") from None
    if within or not split:
        pictures, notes = pictures_in(within or file.parent), []
    else:
        pictures, notes = _split(file, document, split), [f"The pictures are the '{split}' split."]
    points = document.get("kpt_shape")
    if points and not (len(points) == 2 and str(points[0]).isdecimal() and points[1] in ("2", "3")):
        raise InputError(f"{file}: 'kpt_shape' is the keypoints' count, and then 2 or 3.")
    keypoints = (int(points[0]), int(points[1])) if points else None
    found = read_labels(pictures, tuple(map(str, names)), progress, keypoints=keypoints)
    name = within.name if within else f"{file.parent.name}/{file.name}"
    return replace(found, name=name, path=within or file, notes=(*notes, *found.notes))


def read_folder(folder: Path, labels: Path | None, progress: Progress) -> Dataset:
    """Without a YAML file. The names are in a list beside the labels, if anywhere."""
    pictures = pictures_in(folder)
    homes = [labels, folder, folder / "labels", *(label_of(p).parent for p in pictures[:1])]
    lists = (home / name for home in homes if home for name in _NAME_FILES)
    file = next(filter(os.path.isfile, lists), None)
    names = tuple(line.strip() for line in read_text(file).strip().splitlines()) if file else ()
    return replace(read_labels(pictures, names, progress, labels), name=folder.name, path=folder)


def label_of(picture: Path) -> Path:
    """With the last `images` of its path made `labels`, or else beside it."""
    parts, beside = list(picture.with_suffix(".txt").parts), picture.with_suffix(".txt")
    if last := [n for n, part in enumerate(parts) if part in ("images", "JPEGImages")][-1:]:
        parts[last[0]] = "labels"
    return Path(*parts) if os.path.isfile(Path(*parts)) else beside


def read_labels(
    pictures: Sequence[Path],
    names: tuple[str, ...],
    progress: Progress,
    folder: Path | None = None,
    keypoints: tuple[int, int] | None = None,
) -> Dataset:
    """A picture without a label file shows nothing. `keypoints` is `kpt_shape`."""
    items, problems, bare = [], list[str](), 0
    for done, picture in enumerate(pictures):
        progress("Reading labels", done / len(pictures))
        file, rows = (
            folder / f"{picture.stem}.txt" if folder else label_of(picture),
            dict[Row, Shape](),
        )
        if not os.path.isfile(picture):
            problems.append(f"The picture {picture} is missing.")
            continue
        try:
            lines = read_text(file).splitlines() if os.path.isfile(file) else None
        except InputError as error:
            problems.append(str(error))
            continue
        bare += lines is None
        for number, line in enumerate(lines or (), 1):
            try:
                if words := line.partition("#")[0].split():
                    row = _row(words[: 5 if keypoints else None], len(names) or MOST_CLASSES)
                    rows[row] = _shape(words, keypoints)
            except ValueError as error:
                problems.append(f"{file.name}, line {number}: {error}.")
        items.append(Item.of(picture, list(rows), (1, 1), list(rows.values())))
    if items and bare == len(items):
        raise InputError(f"No picture has a label file, such as {label_of(pictures[0])}.")
    problems += _orphans(pictures, folder)
    count = max((int(item.classes.max(initial=-1)) + 1 for item in items), default=0)
    notes = (f"{bare:,} of the pictures have no label file, and count as empty.",) * bool(bare)
    classes = names or tuple(map(str, range(count)))
    return Dataset("", Path(), "boxes", classes, tuple(items), tuple(problems), notes)


def _row(words: list[str], classes: int) -> Row:
    """A box, with or without a score after it, or an outline."""
    try:
        kind, *numbers = map(float, words)
    except ValueError:
        raise ValueError("it is not all numbers, with points for decimals") from None
    if not (kind.is_integer() and 0 <= kind < classes):
        raise ValueError(f"there is no class {kind:g}")
    if len(numbers) < 4 or (len(numbers) > 5 and len(numbers) % 2):
        raise ValueError("it is neither a box nor an outline")
    if not all(-0.05 <= number <= 1.05 for number in numbers):
        raise ValueError("its numbers are not shares of the picture, from 0 to 1")
    if len(numbers) > 5:
        xs, ys = numbers[::2], numbers[1::2]
        return int(kind), min(xs), min(ys), max(xs), max(ys), PLAIN
    x, y, width, height = numbers[0], numbers[1], abs(numbers[2]), abs(numbers[3])
    return int(kind), x - width / 2, y - height / 2, x + width / 2, y + height / 2, PLAIN


def _shape(words: list[str], keypoints: tuple[int, int] | None) -> Shape:
    if not keypoints:
        return Shape([np.array(words[1:], np.float32).reshape(-1, 2)] if len(words) > 6 else ())
    (count, numbers), points = keypoints, np.ones((keypoints[0], 3), np.float32)
    if len(words) - 5 not in (count * numbers, count * numbers + 1):
        raise ValueError(f"it does not have {count} keypoints of {numbers} numbers")
    points[:, :numbers] = np.array(words[5:][: count * numbers], np.float32).reshape(count, numbers)
    points[:, 2] *= (points[:, :2] >= 0).all(axis=1)
    return Shape(keypoints=points)


def _orphans(pictures: Sequence[Path], folder: Path | None) -> list[str]:
    """Label files whose picture is gone. Only a folder that is for labels alone can tell."""
    stems = {picture.stem for picture in pictures}
    samples = {
        picture.parent: picture
        for picture in pictures
        if label_of(picture).parent != picture.parent
    }
    files = [
        file
        for home, picture in samples.items()
        for file in sorted((folder or label_of(picture).parent).glob("*.txt"))
        if file.stem not in stems
        and file.name not in _NAME_FILES
        and not any(home.glob(f"{glob.escape(file.stem)}.*"))
    ]
    return [f"The picture of {file.name} is missing." for file in files]


def _split(file: Path, document: dict[str, Any], split: str) -> list[Path]:
    """`path` is often of another computer, and Roboflow starts its splits with a needless `../`."""
    home, stated = file.parent, str(document.get("path") or ".").replace("\\", "/")
    roots = home / stated, home, home / Path(stated).name, home / "datasets" / stated
    entries, pictures = document[split], []
    for entry in entries if isinstance(entries, list) else [entries]:
        written = str(entry).replace("\\", "/")
        names = written, written.removeprefix("../"), "/".join(written.split("/")[-2:])
        places = (root / name for name in names[:2] for root in roots)
        if not (found := next(filter(os.path.exists, [*places, home / names[2]]), None)):
            raise InputError(f"{file} names '{entry}' as its {split} split, which is not there.")
        pictures += pictures_in(found) if found.is_dir() else read_list(found)
    return pictures
