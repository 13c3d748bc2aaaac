"""YOLO labels: a text file for each image, with a line for each object."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.progress import Progress
from engine.vision.datasets.dataset import (
    IN_FRACTIONS,
    MOST_CLASSES,
    PLAIN,
    Dataset,
    Item,
    Omissions,
    Row,
    Shape,
    box_around,
)
from engine.vision.datasets.files import read_text, start_of
from engine.wording import counted

_LABEL_LINE = re.compile(rb"(?m)^[ \t]*\d+(\.0*)?([ \t,;]+-?[\d.][\d.eE+-]*){4}")
_OVERHANG = 0.05
"""How far a coordinate may lie outside the image, as a fraction of its width or height."""
_BOX_NUMBERS = 4
_LEAST_KEYPOINT_SPREAD = 0.5
"""Keypoints spread over at least this fraction of their box's width or height."""
_FEWEST_KEYPOINTS = 3
"""Fewer keypoints without visibilities cannot be told from the corners of a rotated box."""


def is_label_file(file: Path) -> bool:
    return bool(_LABEL_LINE.search(start_of(file)))


def starts_with_label(file: Path) -> bool:
    """Return whether a file's first line is a label. A table of class names may hold numbers."""
    first = _LABEL_LINE.match(start_of(file).lstrip())
    return bool(first and b"." in first[0])


def count_objects(file: Path) -> int:
    return len(_LABEL_LINE.findall(start_of(file)))


def read_yolo(
    labels: Mapping[Path, Path | None],
    names: tuple[str, ...],
    keypoint_shape: tuple[int, int] | None,
    omitted: Omissions,
    progress: Progress,
) -> Dataset:
    """Read the label file of each image. An image without one shows no object."""
    items = []
    repeats = 0
    long_lines = _LongLines()
    for done, (image, file) in enumerate(labels.items()):
        progress("Reading labels", done / len(labels))
        try:
            lines = read_text(file).splitlines() if file else []
        except InputError as error:
            omitted.miss_image(str(error))
            continue
        objects: dict[tuple[float, ...], tuple[Row, Shape]] = {}
        for number, line in enumerate(lines, 1):
            assert file
            try:
                values = _numbers(line)
                if values in objects:
                    repeats += 1
                elif values:
                    long_lines.add(values[1:], file)
                    objects[values] = _object(values, len(names) or MOST_CLASSES, keypoint_shape)
            except ValueError as error:
                omitted.miss_object(f"{file.name}, line {number}: {error}.")
        rows = [row for row, _ in objects.values()]
        items.append(Item.of(image, rows, IN_FRACTIONS, [shape for _, shape in objects.values()]))
    if not keypoint_shape:
        long_lines.refuse_keypoints()
    unlabelled = [image for image, file in labels.items() if not file]
    if unlabelled:
        omitted.notes.append(
            f"{counted(len(unlabelled), 'image has', 'images have')} no label file, and so no "
            f"object to find, such as {unlabelled[0].name}."
        )
    if repeats:
        omitted.ignored_objects += repeats
        omitted.notes.append(
            f"{counted(repeats, 'repeated line is', 'repeated lines are')} ignored."
        )
    count = max((int(item.classes.max(initial=-1)) + 1 for item in items), default=0)
    return Dataset("boxes", names or tuple(map(str, range(count))), tuple(items))


def _numbers(line: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, line.partition("#")[0].split()))
    except ValueError:
        raise ValueError("it is not numbers between spaces, with points for decimals") from None


def _object(
    values: tuple[float, ...], class_count: int, keypoint_shape: tuple[int, int] | None
) -> tuple[Row, Shape]:
    """Read a class and then a box, a polygon, or a box with keypoints."""
    kind, *numbers = values
    if not (kind.is_integer() and 0 <= kind < class_count):
        raise ValueError(f"there is no class {kind:g}")
    if not keypoint_shape and len(numbers) > _BOX_NUMBERS + 1 and len(numbers) % 2 == 0:
        _require_fractions(numbers)
        polygon = np.reshape(numbers, (-1, 2))
        box = box_around(polygon, IN_FRACTIONS)
        return (int(kind), *box, PLAIN), Shape([polygon.astype(np.float32)])
    rest = numbers[_BOX_NUMBERS:]
    # A box may be followed by a score, or by the number of CVAT's track.
    is_box = not rest or (len(rest) == 1 and (0 <= rest[0] <= 1 or rest[0].is_integer()))
    if len(numbers) < _BOX_NUMBERS or not (keypoint_shape or is_box):
        raise ValueError("it is neither a box nor an outline")
    x, y, width, height = numbers[:_BOX_NUMBERS]
    _require_fractions([x, y, width, height])
    half_width = abs(width) / 2
    half_height = abs(height) / 2
    row = int(kind), x - half_width, y - half_height, x + half_width, y + half_height, PLAIN
    return row, _keypoints(rest, *keypoint_shape) if keypoint_shape else Shape()


def _require_fractions(numbers: list[float]) -> None:
    if not all(-_OVERHANG <= number <= 1 + _OVERHANG for number in numbers):
        raise ValueError("its numbers are not fractions of the image, from 0 to 1")


def _keypoints(numbers: list[float], count: int, width: int) -> Shape:
    """Read `count` keypoints of `width` numbers each. A score may follow them."""
    if len(numbers) not in (count * width, count * width + 1) or not np.isfinite(numbers).all():
        raise ValueError(f"it does not have {count} keypoints of {width} numbers")
    points = np.ones((count, 3), np.float32)
    points[:, :width] = np.reshape(numbers[: count * width], (count, width))
    points[(points[:, :2] < 0).any(axis=1), 2] = 0
    return Shape(keypoints=points)


class _LongLines:
    """Tells keypoints from polygons, which a label file writes alike.

    Lines of keypoints all have the same length. Each keypoint ends in a visibility of 0, 1 or 2,
    or else the keypoints spread over the box that the line starts with.
    """

    def __init__(self) -> None:
        self._lengths: set[int] = set()
        self._count = 0
        self._poses: list[tuple[Path, int, int]] = []
        """The file and the `kpt_shape` of each line that looks like a pose."""

    def add(self, numbers: tuple[float, ...], file: Path) -> None:
        rest = numbers[_BOX_NUMBERS:]
        if len(rest) < 2:
            return
        self._lengths.add(len(rest))
        self._count += 1
        if len(self._lengths) > 1:
            return
        if len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:
            self._poses.append((file, len(rest) // 3, 3))
        elif len(rest) % 2 == 0 and _spread_over_box(numbers):
            self._poses.append((file, len(rest) // 2, 2))

    def refuse_keypoints(self) -> None:
        if len(self._lengths) == 1 and 2 * len(self._poses) > self._count:
            file, count, width = self._poses[0]
            raise InputError(
                f"The lines of {file} and the other labels hold keypoints, but no data.yaml gives "
                f"their shape. Add `kpt_shape: [{count}, {width}]` to it, if that is right."
            )


def _spread_over_box(numbers: tuple[float, ...]) -> bool:
    centre, size, *others = np.reshape(numbers, (-1, 2))
    points = np.array([point for point in others if (point > 0).all()])
    if (
        len(points) < _FEWEST_KEYPOINTS
        or not (abs(points - centre) <= size * (0.5 + _OVERHANG)).all()
    ):
        return False
    return bool((np.ptp(points, axis=0) >= _LEAST_KEYPOINT_SPREAD * size).any())
