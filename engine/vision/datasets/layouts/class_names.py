"""The text files that name the class numbers of YOLO labels and of masks."""

import re
from collections.abc import Iterable
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.dataset import MOST_CLASSES
from engine.vision.datasets.files import Tree, meaningful_lines

SUFFIXES = ".txt", ".names", ".labels", ".csv"
_FILE_NAMES = re.compile(
    r"(?i)_?(classes|class_names|labels|labelmap)\.txt|_classes\.csv|.+\.(names|labels)"
)
_NUMBERED = re.compile(r'"?(\d{1,9})"?\s*[,;:\s]\s*(\S.*)')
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
    lines = "\n".join(meaningful_lines(file)).strip().splitlines()
    if not lines:
        raise InputError(f"{file} is empty, and should name a class on each line.")
    numbered = _numbered(lines, is_table=file.suffix.lower() == ".csv")
    if numbered:
        return numbered
    if file.suffix.lower() == ".csv":
        raise InputError(f"{file} should have a pixel value and a class name in each row.")
    if "" in lines:
        raise InputError(
            f"{file} has an empty line after '{lines[lines.index('') - 1]}', so the numbers of the "
            "later classes are unclear. Remove the line, or write a name on it."
        )
    return tuple(_CVAT_COLOUR.sub("", line) for line in lines)


def _numbered(lines: list[str], is_table: bool) -> tuple[str, ...]:
    """Return the names of lines that all start with a class number, but for a table's heading.

    Outside a table the numbers must count from 0, since a name such as `20 km/h` starts with one.
    """
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    if is_table and not matches[0]:
        del matches[0]
    names = {int(match[1]): match[2].strip('"') for match in matches if match}
    if not names or len(names) < len(matches) or max(names) >= MOST_CLASSES:
        return ()
    if not is_table and list(names) != list(range(len(names))):
        return ()
    return tuple(names.get(number, str(number)) for number in range(max(names) + 1))
