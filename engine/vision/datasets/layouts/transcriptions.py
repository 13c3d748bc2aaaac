"""Images of single lines of text, with what they say.

The truth is a text file beside each image, or one list with an image and its text on each line.
PaddleOCR separates the two by a tab, ICDAR by a comma with the text in quotes, and others by a
space.
"""

import csv
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.dataset import PLAIN, Counts, Dataset, Item, Omissions, Scope
from engine.vision.datasets.files import Tree, common_folder, read_text, start_of
from engine.vision.datasets.naming import role_of
from engine.vision.datasets.pairing import locate
from engine.vision.datasets.subsets import Subset, choose
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import counted

_LIST_SUFFIXES = ".txt", ".csv", ".tsv"
_IMAGE_ENDING = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_LINE = re.compile(rf'(?i)"?(.+?(?:{_IMAGE_ENDING}))"?(\t|,| )(.*)')
_MOST_OPENED = 50
"""A folder with more text files than this has one for each image."""


def _item(image: Path, text: str) -> Item:
    return replace(Item.of(image, [(0, 0, 0, 0, 0, PLAIN)]), text=text)


def read_text_files(paired: Mapping[Path, list[Path]], omitted: Omissions) -> Dataset:
    """Read files that each hold the text of their image."""
    items = []
    for file, images in paired.items():
        if not images:
            omitted.miss_image(f"The image of {file.name} is missing.")
            continue
        try:
            text = read_text(file).strip()
        except InputError as error:
            omitted.miss_image(str(error))
            continue
        if "\n" in text:
            omitted.miss_image(f"{file.name} has several lines, and a recogniser reads one.")
        else:
            items += [_item(image, text) for image in images]
    return Dataset("text", ("text",), tuple(items))


def read_listed(tree: Tree, path: Path, named: Path | None, subset: str | None) -> Dataset | None:
    """Read the list that the user names or that a folder has, or return None if there is none."""
    folder = path if path.is_dir() else path.parent
    if named or path.is_file():
        files = [named or path]
    else:
        homes = [folder, *tree.subfolders(folder)]
        files = [file for home in homes for file in tree.files(home, _LIST_SUFFIXES)[:_MOST_OPENED]]
    lists = {_subset_name(file, folder): file for file in files if _is_list(file)}
    if not lists:
        return None
    if len(lists) < sum(map(_is_list, files)):
        raise InputError(f"{folder} has several lists of texts for one subset. Give one of them.")
    chosen = choose([Subset(name) for name in lists], subset, folder)
    file = lists[chosen.name]
    omitted = Omissions()
    dataset = _read_list(tree, file, folder, omitted)
    scope = Scope(
        layout="a list of texts",
        subset=chosen.name,
        subsets=tuple(filter(None, lists)),
        folder=str(common_folder(item.path for item in dataset.items)),
        annotations=str(file),
        images=Counts(len(dataset.items), omitted.ignored_images, omitted.missing_images),
        digest=dataset.digest(),
    )
    problems = tuple(omitted.problems)
    notes = tuple(omitted.notes)
    return replace(
        dataset, name=file.name, scope=scope, files=(file,), problems=problems, notes=notes
    )


def _is_list(file: Path) -> bool:
    if file.suffix.lower() not in _LIST_SUFFIXES or not file.is_file():
        return False
    first_lines = start_of(file).decode(errors="replace").splitlines()[:2]  # One may be a heading.
    return any(map(_LINE.match, first_lines))


def _subset_name(file: Path, folder: Path) -> str:
    """Return the word that names a list's subset, as `test` does in `rec_gt_test.txt`."""
    words = re.split(r"[\W_]+", file.stem)
    if file.parent != folder:
        words.append(file.parent.name)
    return next(filter(role_of, words), "")


def _read_list(tree: Tree, file: Path, folder: Path, omitted: Omissions) -> Dataset:
    texts: dict[str, str] = {}
    for number, line in enumerate(read_text(file).replace("\r\n", "\n").split("\n"), 1):
        found = _LINE.fullmatch(line)
        if not found:
            if line.strip() and number > 1:
                omitted.miss_image(f"{file.name}, line {number}: it is no image and its text.")
            continue
        name, separator, text = found.groups()
        if separator == "," and text.strip().startswith('"'):
            (text, *_), *_ = csv.reader([text.strip().replace('\\"', '""')])
        if name in texts:
            raise InputError(f"{file.name} lists {name} twice.")
        texts[name] = text.strip()

    present = tree.files_below([folder], IMAGE_SUFFIXES)
    located = locate(texts, [file.parent, folder, file.parent.parent], lambda: present)
    items = []
    for name, text in texts.items():
        if name in located:
            items.append(_item(located[name], text))
        else:
            omitted.miss_image(f"{name} is missing.")
    if not items:
        raise InputError(f"None of the images of {file} is in {folder}. Give their folder.")
    used = {item.path for item in items}
    homes = {path.parent for path in used}
    unlisted = [image for image in present if image.parent in homes and image not in used]
    if unlisted:
        omitted.ignored_images += len(unlisted)
        images = counted(len(unlisted), "image is", "images are")
        omitted.notes.append(f"{images} not in {file.name}, such as {unlisted[0].name}.")
    return Dataset("text", ("text",), tuple(items))
