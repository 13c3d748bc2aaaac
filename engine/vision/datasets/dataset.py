"""What every layout is read into."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Size
from engine.progress import Progress, silent
from engine.vision.sources import PICTURES, walk

MAX_BYTES = 2**30
"""Of one file of annotations."""
PLAIN, CROWD, DIFFICULT = range(3)
"""A crowd or a difficult object is never missed, and finding it is neither right nor wrong."""

Row = tuple[int, float, float, float, float, int]
"""A class, left, top, right and bottom, and how it counts."""


class Shape(NamedTuple):
    """What is known of an object beyond its box, in the box's units."""

    outline: Sequence[Array] | dict[str, Any] = ()
    """Polygons as rows of x and y, or COCO's run lengths."""
    keypoints: Array | None = None
    """Rows of x, y, and 0 for one that is not labelled."""
    area: float | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    """A picture and its truth. That of a class folder is one row without a box."""

    path: Path
    rows: Array
    size: Size | None = None
    """What its boxes were measured in: (1, 1) for shares. None is the picture's own pixels."""
    shapes: Sequence[Shape] = ()
    """One for each row, if there are any."""
    mask: Path | None = None
    """A picture of classes' numbers. Each row is then a class that it holds."""

    @classmethod
    def of(
        cls, path: Path, rows: Sequence[Row], size: Size | None = None, shapes: Sequence[Shape] = ()
    ) -> "Item":
        return cls(path, np.array(rows, np.float64).reshape(-1, 6), size, shapes)

    @property
    def classes(self) -> Array:
        return self.rows[:, 0].astype(int)


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    path: Path
    """What opens it again."""
    task: Literal["classes", "boxes", "regions"]
    classes: tuple[str, ...]
    """A layout that names none has their numbers."""
    items: tuple[Item, ...]
    problems: tuple[str, ...] = ()
    """A sentence for each picture or label that is left out."""
    notes: tuple[str, ...] = ()
    ids: tuple[int, ...] = field(default=())
    """The classes' numbers in its files, where those are not their places."""
    for_poses: "Callable[[Progress], Dataset] | None" = None
    for_regions: "Callable[[Progress], Dataset] | None" = None
    """These read the same pictures' keypoints or masks, which COCO and VOC keep apart."""

    @property
    def has_outlines(self) -> bool:
        return any(len(shape.outline) for item in self.items for shape in item.shapes)

    @property
    def keypoints(self) -> int:
        """How many an object has."""
        points = (shape.keypoints for item in self.items for shape in item.shapes)
        return next((len(each) for each in points if each is not None), 0)

    def switched(self, read: "Callable[[Progress], Dataset] | None") -> "Dataset":
        """To `for_poses` or `for_regions`, if there is one. The pictures stay the same."""
        if not read:
            return self
        twin, paths = read(silent), {item.path for item in self.items}
        items = tuple(item for item in twin.items if item.path in paths)
        notes = (*self.notes, f"The truth is that in {twin.path.name}.", *twin.notes)
        return replace(twin, items=items, notes=notes) if items else self

    def sampled(self, most: int | None) -> "Dataset":
        """Evenly over all of it, since a sorted one starts with a single class."""
        if not most or most >= len(self.items):
            return self
        places = np.arange(most) * len(self.items) // most
        note = f"{most:,} of its {len(self.items):,} pictures are used, spread evenly."
        return replace(self, items=tuple(self.items[n] for n in places), notes=(*self.notes, note))


class Pictures:
    """Finds an annotation's picture among those below some folders, the likeliest first."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]

    def find(self, written: str, any_suffix: bool = False) -> Path | None:
        """By the path as written, or else by its name if only one picture has that."""
        name = Path(written.replace("\\", "/"))
        places = (folder / name for folder in self._folders if not name.is_absolute())
        if found := next(filter(os.path.isfile, [*places, *[name] * name.is_absolute()]), None):
            return found
        twins = self._by_stem.get((written if any_suffix else name.stem).casefold(), [])
        same = [path for path in twins if path.name.casefold() == name.name.casefold()] or twins
        return same[0] if len(same) == 1 else None

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in pictures_in(self._folders[0]) if self._folders else ():
            found.setdefault(path.stem.casefold(), []).append(path)
        return found


def pictures_in(folder: Path) -> list[Path]:
    return sorted(path for path in walk(folder, silent, set()) if path.suffix.lower() in PICTURES)


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20:,} MB, the limit for annotations.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def require_box(*edges: float) -> None:
    if not (np.isfinite(edges).all() and edges[0] <= edges[2] and edges[1] <= edges[3]):
        raise ValueError("its box is not one")
