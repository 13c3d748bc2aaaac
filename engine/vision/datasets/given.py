"""Turn the paths that a user gives into a folder of images, and the annotations that are named."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.files import Tree
from engine.vision.datasets.layouts import data_yaml, masks
from engine.vision.datasets.naming import (
    is_image_folder,
    is_label_folder,
    is_structural,
    role_of,
    root_of,
    subset_of_path,
    up_to_root,
)
from engine.vision.datasets.survey import LIST_FOLDERS, Survey
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import listed

_DEEPEST_LABELS = 4
"""How far below a folder called `labels` or the like a given path is still taken to be in it."""
_MOST_WRAPPERS = 4


@dataclass(frozen=True)
class Given:
    folder: Path
    """The folder in or below which the images are."""
    yaml_file: Path | None = None
    coco_files: tuple[Path, ...] = ()
    image_list: Path | None = None
    labels: Path | None = None
    """A folder with a label file or a mask for each image."""


def interpret(tree: Tree, path: Path, annotations: Path | None) -> Given:
    """`path` is a data set's folder, any folder within it, or one of its annotation files."""
    for each in filter(None, (path, annotations)):
        if not os.path.exists(each):
            raise InputError(f"{each} does not exist.")
    if os.path.isdir(path):
        if annotations:
            return replace(_of_annotations(tree, annotations), folder=path)
        if _holds_only_annotations(tree, path):
            return _of_annotations(tree, path)
        return Given(_unwrapped(tree, path))
    given = _of_annotations(tree, path)
    if annotations and annotations != path:
        if not (given.image_list or given.yaml_file):
            raise InputError(f"With --annotations, give the folder of images in place of {path}.")
        named = _of_annotations(tree, annotations)
        return replace(given, coco_files=named.coco_files, labels=named.labels)
    return given


def _of_annotations(tree: Tree, path: Path) -> Given:
    if os.path.isdir(path):
        survey = Survey(tree, path)
        coco_files = tuple(survey.coco_files())
        folder = _images_near(tree, path)
        if coco_files:
            return Given(folder, coco_files=coco_files)
        return Given(folder, labels=path)
    suffix = path.suffix.lower()
    if suffix == ".json":
        return Given(_images_near(tree, path.parent), coco_files=(path,))
    if suffix in data_yaml.SUFFIXES:
        return Given(path.parent, yaml_file=path)
    folder = _images_near(tree, path.parent)
    if suffix == ".txt" and Survey(tree, folder).is_list(path):
        lists = (each for each in path.parents[:2] if each.name.casefold() in LIST_FOLDERS)
        return Given(next((each.parent for each in lists), root_of(path.parent)), image_list=path)
    if suffix in (".txt", ".xml", *masks.SUFFIXES):
        return Given(folder, labels=path.parent)
    raise InputError(f"{path.name} is not COCO JSON, a data.yaml, VOC XML, YOLO labels or a mask.")


def _labels_above(tree: Tree, folder: Path) -> Path | None:
    """Return the folder called `labels` or the like that this one is, or is a part of."""
    structural = up_to_root(folder)
    for each in [folder, *folder.parents][:_DEEPEST_LABELS]:
        if is_label_folder(each.name) and (each in structural or _image_folders_beside(tree, each)):
            return each
    return None


def _image_folders_beside(tree: Tree, folder: Path) -> list[Path]:
    return [each for each in tree.subfolders(folder.parent) if is_image_folder(each.name)]


def _holds_only_annotations(tree: Tree, folder: Path) -> bool:
    """A whole data set may be called `masks` or `annotations` too, and then holds its images."""
    labels = _labels_above(tree, folder)
    if not labels or any(is_image_folder(each.name) for each in tree.subfolders(folder)):
        return False
    may_be_masks = masks.SUFFIXES if _image_folders_beside(tree, labels) else ()
    return not tree.holds(folder, IMAGE_SUFFIXES.difference(may_be_masks))


def _images_near(tree: Tree, folder: Path) -> Path:
    """Return the folder in which to look for the images of the annotations in `folder`."""
    labels = _labels_above(tree, folder)
    if not labels or (
        labels == folder and tree.holds(folder, IMAGE_SUFFIXES.difference(masks.SUFFIXES))
    ):
        has_images = not subset_of_path(folder) or tree.holds(folder, IMAGE_SUFFIXES)
        return folder if has_images else root_of(folder)
    if labels != folder:
        for images in _image_folders_beside(tree, labels):
            if os.path.isdir(images / folder.relative_to(labels)):
                return images / folder.relative_to(labels)
    return labels.parent


def _unwrapped(tree: Tree, folder: Path) -> Path:
    """Return the data set within the folders that unpacking an archive puts around it."""
    for _ in range(_MOST_WRAPPERS):
        subfolders = tree.subfolders(folder)
        is_divided = any(is_structural(each.name) or role_of(each.name) for each in subfolders)
        if (
            is_divided
            or tree.has_files(folder, IMAGE_SUFFIXES)
            or Survey(tree, folder).describes_itself()
        ):
            break
        inner = [each for each in subfolders if tree.holds(each, IMAGE_SUFFIXES)]
        whole = [each for each in inner if Survey(tree, each).describes_itself()]
        if len(inner) > 1 and whole:
            names = listed([each.name for each in whole[:6]])
            raise InputError(
                f"{folder} is not one data set, but has annotations in its subfolders {names}. "
                "Give one of those."
            )
        if len(inner) != 1 or (tree.has_files(inner[0], IMAGE_SUFFIXES) and not whole):
            break
        folder = inner[0]
    return folder
