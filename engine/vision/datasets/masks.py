"""A folder of pictures, and one of PNG files that hold each pixel's class."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.errors import InputError
from engine.graph.ops import Array
from engine.progress import Progress
from engine.vision.datasets.dataset import PLAIN, Dataset, Item, pictures_in, read_text

IGNORED = 255
_MARK = re.compile(r"(?i)([._-](mask|seg|labels?|gt|gtFine_labelTrainIds|leftImg8bit))?$")
_NAME_FILES = "classes.txt", "labels.txt", "class_names.txt"


def read_masks(masks: Path, folder: Path, progress: Progress) -> Dataset:
    """A mask has its picture's name, perhaps with an ending such as `_mask`."""
    pictures = dict[str, list[Path]]()
    for path in pictures_in(folder):
        if masks not in path.parents:
            pictures.setdefault(_key(path), []).append(path)
    files, items, problems = [p for p in pictures_in(masks) if p.suffix.lower() == ".png"], [], []
    for done, file in enumerate(files):
        progress("Reading masks", done / len(files))
        twins = pictures.get(_key(file), [])
        twins = [path for path in twins if path.parent.name == file.parent.name] or twins
        try:
            if len(twins) != 1:
                raise InputError(f"{file.name} has {len(twins) or 'no'} pictures of its name.")
            counts = np.bincount(read_mask(file).ravel())
        except InputError as error:
            problems.append(str(error))
            continue
        rows = [(n, 0, 0, 0, counts[n], PLAIN) for n in np.flatnonzero(counts).tolist()]
        items.append(replace(Item.of(twins[0], rows), mask=file))
    white = {n for item in items for n in item.classes.tolist()} == {0, IGNORED}
    for item in items if white else ():
        item.rows[:, 0] = item.classes > 0
    items = [replace(item, rows=item.rows[item.classes != IGNORED]) for item in items]
    lists = (home / name for home in (masks, masks.parent) for name in _NAME_FILES)
    named = next(filter(os.path.isfile, lists), None)
    names = [line.strip() for line in read_text(named).strip().splitlines()] if named else []
    count = max((int(item.classes.max(initial=0)) + 1 for item in items), default=0)
    note = "The masks are black and white, and white is class 1."
    return Dataset(
        masks.parent.name, masks, "regions", (*names, *map(str, range(len(names), count))),
        tuple(items), tuple(problems), (note,) * white, ids=(0, IGNORED) * white,
    )  # fmt: skip


def read_mask(file: Path) -> Array:
    """A palette's indices, and never its colours."""
    try:
        with Image.open(file) as image:
            cells = np.asarray(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file.name} cannot be read: {error}.") from None
    if cells.ndim == 3 and cells.shape[2] > 2 and (cells[..., :3] != cells[..., :1]).any():
        raise InputError(
            f"{file.name} holds colours, not classes. Save it as grey or with a palette."
        )
    return (cells[..., 0] if cells.ndim == 3 else cells).astype(np.uint16)


def holds_masks(folder: Path) -> bool:
    files = pictures_in(folder)[:20]
    return bool(files) and all(path.suffix.lower() == ".png" for path in files)


def _key(path: Path) -> str:
    return _MARK.sub("", path.stem, count=1).casefold()
