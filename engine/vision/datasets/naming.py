"""What the names of a data set's files and folders say about their contents.

A name is structural if it says only what a folder is for, as `images`, `val2017`, `train_masks`
and `obj_Validation_data` do. The nearest folder above with any other name is the data set's root.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath
from typing import Literal, TypeVar

from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import folded

Role = Literal["validation", "test", "training"]
P = TypeVar("P", bound=PurePath)

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset"), "validation"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
    **dict.fromkeys(("train", "training", "trainval", "trainset"), "training"),
}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages"}
_LABEL_WORDS = {
    "label", "labels", "annotation", "annotations", "ann", "anns", "xml", "xmls", "mask", "masks",
    "gt", "segmentation", "segmentations", "segmentationclass",
}  # fmt: skip
_FILLER_WORDS = {"jpeg", "class", "dir", "data", "set"}
"""These occur in structural names such as `JPEGImages` and `img_dir`, but mean nothing alone."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_CVAT_SUBSET = re.compile(r"obj_(.+)_data")
_CACHED_NAMES = 4096


def role_of(name: str) -> Role | None:
    """Return the purpose of a subset, from the first word of its name that states one."""
    return next((_ROLES[word] for word in _words(name) if word in _ROLES), None)


def is_plain_role(name: str) -> bool:
    """Return whether a name is one such word and nothing more, as `val` is and `val_b` is not."""
    return name.casefold() in _ROLES


@lru_cache(_CACHED_NAMES)
def is_structural(name: str) -> bool:
    if _CVAT_SUBSET.fullmatch(name):
        return True
    words = set(_words(name)) - _FILLER_WORDS
    if role_of(name):
        words = {word for word in words if not word.isdecimal()}
    return bool(words) and words <= _ROLES.keys() | _IMAGE_WORDS | _LABEL_WORDS


def is_label_folder(name: str) -> bool:
    """Return whether a folder's name says that it holds labels, annotations or masks."""
    return is_structural(name) and not _LABEL_WORDS.isdisjoint(_words(name))


def is_image_folder(name: str) -> bool:
    is_named = is_structural(name) and not _IMAGE_WORDS.isdisjoint(_words(name))
    return is_named and not is_label_folder(name)


@lru_cache(_CACHED_NAMES)
def subset_in(name: str) -> str:
    """Return the subset in a structural name, such as `val` in `val_images`, or nothing."""
    cvat = _CVAT_SUBSET.fullmatch(name)
    if cvat:
        return cvat[1]
    if not (is_structural(name) and role_of(name)):
        return ""
    others = _IMAGE_WORDS | _LABEL_WORDS | _FILLER_WORDS
    words = _WORD.findall(name)
    kept = [word for word in words if word.casefold() not in others]
    return name if kept == words else "".join(kept)


def subset_of_path(path: PurePath, below: PurePath | None = None) -> str:
    """Return the subset that the structural names at the end of a folder's path state.

    Only the names `below` a folder count, since a whole data set may lie in one called `test`.
    """
    if below and path.is_relative_to(below):
        path = path.relative_to(below)
    for part in reversed(path.parts):
        if subset_in(part) or not is_structural(part):
            return subset_in(part)
    return ""


def root_of(folder: P) -> P:
    while is_structural(folder.name):
        folder = folder.parent
    return folder


def up_to_root(folder: P) -> list[P]:
    """Return a folder and those above it, as far as its data set's root."""
    chain = [folder, *folder.parents]
    return chain[: chain.index(root_of(folder)) + 1]


def same_subsets(names: Iterable[str], wanted: str) -> list[str]:
    """Return the names that equal `wanted`, or if there is none, those with the same role."""
    names = list(names)
    equal = [name for name in names if name.casefold() == wanted.casefold()]
    role = role_of(wanted)
    return equal or [name for name in names if role and role_of(name) == role]


def image_stem(name: str) -> str:
    """Return a file name in lower case without its image suffix, if it has one."""
    stem, dot, suffix = folded(name).rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else folded(name)


@lru_cache(_CACHED_NAMES)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(name))
