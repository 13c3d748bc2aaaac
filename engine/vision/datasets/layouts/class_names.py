"""The text files that name the class numbers of YOLO labels and of masks."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.dataset import MOST_CLASSES
from engine.vision.datasets.files import Tree, meaningful_lines, read_text

SUFFIXES = ".txt", ".names", ".labels", ".csv"
_FILE_NAMES = re.compile(
    r"(?i)_?(classes|class_names|labels|labelmap)\.txt|_classes\.csv|.+\.(names|labels)"
)
_VALUE_HEADING = "pixel value"
_NUMBERED = re.compile(r"(\d{1,9})\s*[,;:\s]\s*(\S.*)")
_CVAT_COLOUR = re.compile(r":(\d+,\d+,\d+)?:[^:]*:[^:]*$")
"""What follows a name in CVAT's `labelmap.txt`: its colour, its parts and its actions."""


def is_names_file(file: Path) -> bool:
    return bool(_FILE_NAMES.fullmatch(file.name))


def find_names(tree: Tree, searches: Iterable[list[Path]]) -> dict[Path, tuple[str, ...]]:
    """Return the files of class names with their contents, which must all be the same.

    Each search lists the folders around one folder of labels, and ends at the first that has names.
    """
    found: dict[Path, tuple[str, ...]] = {}
    files_in: dict[Path, list[Path]] = {}
    for folders in searches:
        for folder in folders:
            if folder not in files_in:
                files_in[folder] = list(filter(is_names_file, tree.files(folder, SUFFIXES)))
                found.update({file: read_names(file) for file in files_in[folder]})
            if files_in[folder]:
                break
    different = list({names: file for file, names in found.items()}.values())
    if len(different) > 1:
        raise InputError(
            f"{different[0]} and {different[1]} name the classes differently. Remove the one that "
            "does not belong to these labels."
        )
    return found


def read_names(file: Path) -> tuple[str, ...]:
    """Read one name from each line, which may start with the class's number."""
    if file.suffix.lower() == ".csv":
        return _read_table(file)
    lines = "\n".join(meaningful_lines(file)).strip().splitlines()
    if not lines:
        raise InputError(f"{file} is empty, and should name a class on each line.")
    # A name such as `20 km/h` starts with a number too, so these must count from 0.
    numbered = list(filter(None, map(_NUMBERED.fullmatch, lines)))
    if [int(match[1]) for match in numbered] == list(range(len(lines))):
        return tuple(match[2] for match in numbered)
    if "" in lines:
        raise InputError(
            f"{file} has an empty line after '{lines[lines.index('') - 1]}', so the numbers of the "
            "later classes are unclear. Remove the line, or write a name on it."
        )
    return tuple(_CVAT_COLOUR.sub("", line) for line in lines)


def _read_table(file: Path) -> tuple[str, ...]:
    """Read Roboflow's table of pixel values and classes, whose columns are known by heading."""
    lines = read_text(file).splitlines(keepends=True)
    start = next((n for n, line in enumerate(lines) if _VALUE_HEADING in line.casefold()), 0)
    delimiter = max(",;\t", key="".join(lines[start : start + 1]).count)
    names = {}
    try:
        heading, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        columns = [cell.strip().casefold() for cell in heading]
        value_column = columns.index(_VALUE_HEADING)
        name_column = columns.index("class")
    except (ValueError, csv.Error):
        raise InputError(f"{file} does not have the columns 'Pixel Value' and 'Class'.") from None
    for number, row in enumerate(rows, start + 2):
        if not "".join(row).strip() or row[0].startswith("# "):
            continue
        try:
            value = float(row[value_column])
            if not (value.is_integer() and 0 <= value < MOST_CLASSES):
                raise ValueError
            names[int(value)] = row[name_column].strip()
        except (ValueError, IndexError):
            raise InputError(
                f"{file}, line {number}: it is not a pixel value and a class."
            ) from None
    if not names:
        raise InputError(f"{file} names no class.")
    return tuple(names.get(value) or str(value) for value in range(max(names) + 1))
