"""A data set's subsets, such as training and validation, and the choice of the one to score."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.files import Tree
from engine.vision.datasets.naming import (
    is_image_folder,
    is_label_folder,
    is_plain_role,
    is_structural,
    role_of,
    same_subsets,
    subset_in,
)
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import listed

LABEL_SUFFIXES = ".txt", ".xml", ".json"
_CONTENTS = {*IMAGE_SUFFIXES, *LABEL_SUFFIXES}
_KIND_AT_END = re.compile(r"(?i)[_. -](images?|imgs?|labels?|annotations?|masks?)$")
_MOST_NAMED = 12


@dataclass(frozen=True)
class Subset:
    """Says where a subset's images are named. With nothing but a name, it is the whole folder."""

    name: str
    folders: tuple[Path, ...] = ()
    """The folders that hold its images or labels, and those of no other subset."""
    lists: tuple[Path, ...] = ()
    """The text files that list its images."""
    coco_files: tuple[Path, ...] = ()
    """The COCO files that are its own, of which one is read."""
    absent: str = ""
    """The reason why it cannot be read, if it is declared but not there."""


class SubsetError(InputError):
    """The user must choose a subset, or another one than was tried."""

    def __init__(self, cause: str, subsets: Sequence[str]) -> None:
        self.subsets = tuple(subsets)
        names = list(subsets[:_MOST_NAMED])
        if len(subsets) > _MOST_NAMED:
            names.append("more")
        self.cause = f"{cause} The data set has the subsets {listed(names)}."
        """The message without its advice for the command line."""
        super().__init__(f"{self.cause} Choose one with --subset.")


def choose(subsets: Sequence[Subset], wanted: str | None, where: Path) -> Subset:
    """Return the wanted subset, or else the validation subset, the test subset or the only one."""
    by_name = {subset.name: subset for subset in subsets}
    if wanted:
        if not any(by_name):
            raise InputError(
                f"{where} is not divided into subsets, so it has none called {wanted}."
            )
        fitting = [wanted] if wanted in by_name else same_subsets(by_name, wanted)
        if len(fitting) != 1:
            raise SubsetError(f"{where} has no one subset called {wanted}.", list(by_name))
        return by_name[fitting[0]]
    if len(subsets) == 1:
        return subsets[0]
    for role in "validation", "test":
        fitting = [each.name for each in subsets if role_of(each.name) == role and not each.absent]
        fitting = list(filter(is_plain_role, fitting)) or fitting
        if len(fitting) == 1:
            return by_name[fitting[0]]
        if fitting:
            raise SubsetError(f"{where} has several {role} subsets.", list(by_name))
    absent = (each.absent for each in subsets if each.absent and role_of(each.name) == "validation")
    raise SubsetError(next(absent, f"{where} has no validation subset."), list(by_name))


def subset_folders(tree: Tree, top: Path, declared: Collection[str] = ()) -> dict[str, list[Path]]:
    """Return the folders below `top` that belong to one subset each, by the subset's name.

    They are known by their names, or are called as one of the `declared` subsets is.
    """
    direct: dict[str, list[Path]] = {}
    nested: dict[str, list[Path]] = {}
    skipped: set[Path] = set()
    for folder in tree.walk(top, skipped):
        named = _subsets_among(tree, folder, declared)
        is_direct = all(map(is_structural, folder.relative_to(top).parts))
        for subfolder, name in named.items():
            found = direct if is_direct else nested
            spelled = next((each for each in found if each.casefold() == name.casefold()), name)
            found.setdefault(spelled, []).append(subfolder)
        subfolders = tree.subfolders(folder)
        skipped.update(named)
        has_images = any(is_image_folder(each.name) for each in subfolders)
        if named or has_images or tree.has_files(folder, IMAGE_SUFFIXES):
            # Beside a data set's own folders lie others, such as a training tool's `runs/val`.
            skipped.update(each for each in subfolders if not is_structural(each.name))
    # One folder called `test` somewhere among the classes does not divide the data set.
    if len(nested) > 1 or nested.keys() & direct.keys():
        for name, folders in nested.items():
            direct.setdefault(name, []).extend(folders)
    return direct


def _subsets_among(tree: Tree, parent: Path, declared: Collection[str]) -> dict[Path, str]:
    """Return those subfolders of a folder that are subsets, each with its subset's name."""
    declared_names = {name.casefold() for name in declared}
    certain = {}
    possible = {}
    others = []
    for folder in tree.subfolders(parent):
        name = _KIND_AT_END.sub("", folder.name)
        if subset_in(folder.name) or name.casefold() in declared_names:
            certain[folder] = subset_in(folder.name) or name
        elif role_of(name):
            possible[folder] = name
        elif not is_structural(folder.name):
            others.append(folder)
    # `cars_train` beside `cars_val` are subsets, but `bullet_train` and `test_tube` among many
    # other folders are classes.
    roles = {role_of(name) for name in (*certain.values(), *possible.values())} - {None}
    if len(roles) > 1 and (
        len(possible) + len(certain) > len(others) or _has_parts(tree, possible)
    ):
        certain |= possible
    else:
        others += possible
    named = {folder: name for folder, name in certain.items() if tree.holds(folder, _CONTENTS)}
    if not named:
        return {}
    others = [folder for folder in others if tree.holds(folder, _CONTENTS)]
    is_declared = any(name.casefold() in declared_names for name in named.values())
    first = next(iter(named))
    if len(named) == 1 and others and not is_declared and _is_class(tree, first, len(others)):
        return {}
    if not declared:
        twins = (other for other in others if any(_is_like(tree, other, each) for each in named))
        named |= {folder: _KIND_AT_END.sub("", folder.name) for folder in twins}
    return named


def _has_parts(tree: Tree, folders: Collection[Path]) -> bool:
    """Return whether all these folders have subfolders, as subsets do and classes seldom do."""
    return all(map(tree.subfolders, folders))


def _is_class(tree: Tree, folder: Path, siblings: int) -> bool:
    """Return whether a lone folder such as `train` or `valid` is a class, as `bus` beside it is."""
    if role_of(folder.name) == "training" and siblings > 1:
        return True
    parent = folder.parent
    has_labels = is_structural(parent.name) and any(
        is_label_folder(each.name) for each in tree.subfolders(parent.parent)
    )
    is_divided = len(tree.subfolders(folder)) > 1
    return not (has_labels or is_divided or tree.holds(folder, LABEL_SUFFIXES))


def _is_like(tree: Tree, folder: Path, subset: Path) -> bool:
    """Return whether a folder of any name, such as `holdout`, is built like a subset beside it."""
    ours = {each.name.casefold() for each in tree.subfolders(folder)}
    theirs = {each.name.casefold() for each in tree.subfolders(subset)}
    return bool(ours & theirs) or not (ours or theirs)
