"""The values that every layout is read into."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from engine.graph.ops import Array, Size

PLAIN, CROWD, DIFFICULT = range(3)
"""A crowd or a difficult object is never missed, and finding it is neither right nor wrong."""
IN_FRACTIONS = 1, 1
"""The `Item.size` of coordinates that are fractions of the image's width and height."""
MOST_CLASSES = 100_000

Row = tuple[int, float, float, float, float, int]
"""An object's class, its left, top, right and bottom, and `PLAIN`, `CROWD` or `DIFFICULT`."""
Truth = Literal["boxes", "keypoints", "regions", "classes", "text"]
"""A kind of annotation. One folder may hold several kinds for the same images."""


class Shape(NamedTuple):
    """Holds what is known of an object beyond its box, in the same units as the box."""

    outline: Sequence[Array] | dict[str, Any] = ()
    """Polygons as rows of x and y, or COCO's run-length encoding."""
    keypoints: Array | None = None
    """Rows of x, y and a visibility, which is 0 for a keypoint that is not labelled."""
    area: float | None = None
    """The area that the annotation states, if it states one."""


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    """An image with its truth. An image in a class folder has one row, with an empty box."""

    path: Path
    rows: Array
    size: Size | None = None
    """The image size in which the boxes were measured. None means the image's own pixels."""
    shapes: Sequence[Shape] = ()
    """One shape for each row, or none at all."""
    mask: Path | None = None
    """An image of class numbers. Each row is then a class in it, with its pixel count as bottom."""
    text: str = ""
    """What the image says, in a data set of text."""

    @classmethod
    def of(
        cls, path: Path, rows: Sequence[Row], size: Size | None = None, shapes: Sequence[Shape] = ()
    ) -> "Item":
        return cls(path, np.array(rows, np.float64).reshape(-1, 6), size, shapes)

    @property
    def classes(self) -> Array:
        return self.rows[:, 0].astype(int)


@dataclass(frozen=True)
class Counts:
    used: int = 0
    ignored: int = 0
    """These are there but do not count, such as crowds or images without an annotation."""
    missing: int = 0
    """These should count, but are absent or cannot be read."""


@dataclass(frozen=True)
class Scope:
    """Says which files a data set was read from, and how much of them is used.

    It is stored in JSON reports, so a new field needs a default.
    """

    layout: str = ""
    subset: str = ""
    """The subset's name, or nothing if the data set is not divided."""
    subsets: tuple[str, ...] = ()
    """The names of all subsets that could have been chosen."""
    folder: str = ""
    """The innermost folder that holds all the images."""
    annotations: str = ""
    """The annotation file, or the innermost folder that holds all annotation files."""
    class_names: str = ""
    """The file or folder that names the classes, or nothing if they have only numbers."""
    images: Counts = Counts()
    objects: Counts | None = None
    """None for class folders and masks, which have no objects."""
    digest: str = ""
    """A hash of the whole subset as it was read, which changes when an annotation is edited."""


@dataclass
class Omissions:
    """Collects what is left out while a data set is read, and why."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ignored_images: int = 0
    missing_images: int = 0
    ignored_objects: int = 0
    missing_objects: int = 0

    def miss_image(self, problem: str, objects: int = 0) -> None:
        self.problems.append(problem)
        self.missing_images += 1
        self.missing_objects += objects

    def miss_object(self, problem: str) -> None:
        self.problems.append(problem)
        self.missing_objects += 1


@dataclass(frozen=True, eq=False)
class Dataset:
    """One subset of a data set. A layout's reader fills the fields that come before `name`."""

    task: Literal["classes", "boxes", "regions", "text"]
    classes: tuple[str, ...]
    """The class names. A class without a name has its number as text."""
    items: tuple[Item, ...]
    ids: tuple[int, ...] = ()
    """The number of each class in the annotation file, where that is not its index."""
    mask_classes: Mapping[int, int] = field(default_factory=dict)
    """The class of each pixel value of the masks. Pixels of any other value are ignored."""
    sigmas: tuple[float, ...] = ()
    """The tolerance of each keypoint, if the data set states them."""
    name: str = ""
    scope: Scope = Scope()
    files: tuple[Path, ...] = ()
    """The files other than images that were read."""
    problems: tuple[str, ...] = ()
    """A sentence for each image or label that is left out."""
    notes: tuple[str, ...] = ()
    wanted: Truth = "boxes"
    """The kind of annotation that was preferred when it was read."""
    read_again: "Callable[[Truth], Dataset] | None" = None
    """Reads the same subset with a preference for another kind of annotation."""
    limit: int | None = None
    """The number of images that `sampled` has kept, if it has left any out."""

    @property
    def has_outlines(self) -> bool:
        return any(len(shape.outline) for item in self.items for shape in item.shapes)

    @property
    def keypoints(self) -> int:
        """The number of keypoints that an object has."""
        points = (shape.keypoints for item in self.items for shape in item.shapes)
        return next((len(each) for each in points if each is not None), 0)

    def preferring(self, wanted: Truth) -> "Dataset":
        """Return this subset with the wanted annotations, if it has them in other files."""
        has_them = self.keypoints if wanted == "keypoints" else self.task == wanted
        if has_them or wanted == self.wanted or not self.read_again:
            return self
        other = self.read_again(wanted)
        scope = replace(other.scope, digest=self.scope.digest)
        return replace(other, scope=scope).sampled(self.limit)

    def sampled(self, limit: int | None) -> "Dataset":
        """Keep `limit` images, spread evenly, since the first ones may all be of one class."""
        if not limit or limit >= len(self.items):
            return self
        indices = np.arange(limit) * len(self.items) // limit
        note = f"{limit:,} of the {len(self.items):,} images are used, spread evenly."
        in_order = sorted(self.items, key=lambda item: item.path.parts)
        items = tuple(in_order[index] for index in indices)
        return replace(self, items=items, notes=(*self.notes, note), limit=limit)

    def digest(self) -> str:
        """Hash the images' names and all of their annotations."""
        digest = hashlib.sha256(repr((self.classes, self.sigmas)).encode())
        for item in self.items:
            digest.update(ascii(item.path.name).encode() + item.rows.tobytes())
            digest.update(item.text.encode(errors="replace"))
            for outline, keypoints, _ in item.shapes:
                if isinstance(outline, dict):
                    digest.update(outline["counts"].encode())
                else:
                    digest.update(b"".join(polygon.tobytes() for polygon in outline))
                if keypoints is not None:
                    digest.update(keypoints.tobytes())
        return digest.hexdigest()


def require_box(left: float, top: float, right: float, bottom: float) -> None:
    if not np.isfinite([left, top, right, bottom]).all():
        raise ValueError("its box is not four finite numbers")
    if left > right or top > bottom:
        raise ValueError("its box has a negative width or height")


def box_around(points: Array, size: Size | None) -> tuple[float, float, float, float]:
    """Return the upright box around points, clipped to the image as a detector's boxes are."""
    corners = np.array([points.min(axis=0), points.max(axis=0)], np.float64)
    left, top, right, bottom = corners.clip(0, size or np.inf).ravel().tolist()
    return left, top, right, bottom


def rotated_corners(box: Sequence[float], degrees: float) -> Array:
    """Return the corners of a box after a clockwise rotation about its centre, as CVAT means it."""
    if not np.isfinite(degrees):
        raise ValueError("its rotation is not a finite number")
    left, top, right, bottom = box
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    centre = corners.mean(axis=0)
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    return ((corners - centre) @ [[cosine, sine], [-sine, cosine]] + centre).astype(np.float32)
