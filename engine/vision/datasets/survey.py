"""Survey a folder for the files that describe a data set as a whole, and list its subsets."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.dataset import Truth
from engine.vision.datasets.files import Tree, is_within, start_of
from engine.vision.datasets.layouts import coco, data_yaml, yolo
from engine.vision.datasets.layouts.data_yaml import DataYaml, read_data_yaml
from engine.vision.datasets.naming import (
    image_stem,
    is_label_folder,
    is_structural,
    role_of,
    same_subsets,
    subset_in,
    subset_of_path,
    up_to_root,
)
from engine.vision.datasets.subsets import Subset, subset_folders
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import folded, listed

LIST_FOLDERS = "imagesets", "splits"
"""Every text file in or below such a folder lists a subset."""
_MOST_JSON_FILES = 50
"""A folder with more than these has one for each image, so the rest are not opened."""
_PARENTS = 2
"""How far above a folder of any name its annotations are looked for."""
_IMAGE_NAME = re.compile(rb"(?i)(%b)\b" % "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))).encode())


class Survey:
    """Knows the surroundings of one folder: a data set's root, or a folder of its images."""

    def __init__(self, tree: Tree, folder: Path) -> None:
        self.tree = tree
        self.folder = folder
        self.enclosing = up_to_root(folder)[1:]
        """The folders above this one that belong to the same data set, the nearest first."""
        self.parents = list(dict.fromkeys([*self.enclosing, *folder.parents[:_PARENTS]]))
        """The folders above this one whose files may refer to it."""

    @cached_property
    def homes(self) -> list[Path]:
        """The folder itself, and those below it that are named for a purpose or a subset."""
        skipped: set[Path] = set()
        homes = []
        for home in self.tree.walk(self.folder, skipped):
            homes.append(home)
            for each in self.tree.subfolders(home):
                if not (is_structural(each.name) or role_of(each.name)):
                    skipped.add(each)
        return homes

    def label_subfolders(self, folder: Path) -> list[Path]:
        return [each for each in self.tree.subfolders(folder) if is_label_folder(each.name)]

    def describes_itself(self) -> bool:
        """Return whether the folder has a file of its own that describes a whole data set."""
        return bool(
            self._yaml_files(self.folder) or self.coco_files() or self._vocs_lists(self.folder)
        )

    # The data.yaml

    def find_yaml(self) -> DataYaml | None:
        """Return the folder's own data.yaml, or else the nearest one above that is about it."""
        homes = self.folder, *self.label_subfolders(self.folder)
        files = data_yaml.usual_first([file for home in homes for file in self._yaml_files(home)])
        files = list(filter(data_yaml.lists_subsets, files)) or files
        if len(files) > 1:
            raise several_annotations(self.folder, files)
        if files:
            return read_data_yaml(files[0])
        for parent in self.parents:
            found = []
            for file in data_yaml.usual_first(self._yaml_files(parent)):
                try:
                    found.append(read_data_yaml(file))
                except InputError:
                    if parent in self.enclosing:
                        raise
            found = list(filter(self.is_named_by, found)) or [
                each for each in found if parent in self.enclosing or self._is_part_of(each)
            ]
            if len({each.names for each in found}) > 1:
                raise several_annotations(parent, [each.file for each in found])
            if found:
                return found[0]
        return None

    def is_named_by(self, description: DataYaml) -> bool:
        """Return whether a data.yaml names this folder, or one within it, as a subset."""
        return any(
            is_within(named_path, [self.folder]) for named_path in _subset_paths(description)
        )

    def _is_part_of(self, description: DataYaml) -> bool:
        return is_within(self.folder, _subset_paths(description))

    def _yaml_files(self, folder: Path) -> list[Path]:
        return list(filter(data_yaml.is_data_yaml, self.tree.files(folder, data_yaml.SUFFIXES)))

    def yaml_subsets(self, description: DataYaml) -> list[Subset]:
        """Return a data.yaml's subsets. If it lies elsewhere, they are those within the folder."""
        subsets = [self._yaml_subset(description, name) for name in description.subsets]
        if is_within(description.file, [self.folder]):
            return subsets
        if subset_of_path(self.folder, below=description.file.parent):
            return []  # The user has chosen a subset by its folder.
        within = []
        for subset in subsets:
            folders = tuple(each for each in subset.folders if is_within(each, [self.folder]))
            lists_are_inside = any(self.folder in file.parents for file in subset.lists)
            if folders or (subset.lists and self.enclosing) or lists_are_inside:
                within.append(replace(subset, folders=folders))
        return within

    def _yaml_subset(self, description: DataYaml, name: str) -> Subset:
        folders = []
        lists = []
        for entry in description.subsets[name]:
            named_path = description.resolve(entry)
            if not named_path:
                cause = (
                    f"{description.file} names '{entry}' as its {name} subset, which is not there."
                )
                return Subset(name, absent=cause)
            if not os.path.isdir(named_path):
                lists.append(named_path)
                continue
            # An entry such as `val: images` may hold the folders of all subsets.
            is_one_subset = subset_of_path(named_path, below=description.file.parent)
            inner = {} if is_one_subset else subset_folders(self.tree, named_path)
            folders += [each for own in same_subsets(inner, name) for each in inner[own]] or [
                named_path
            ]
        return Subset(name, tuple(folders), tuple(lists))

    # COCO files

    def coco_files(self, homes: Iterable[Path] | None = None) -> list[Path]:
        """Return the COCO files, and the files that by their names are meant to be."""
        found = []
        named = []
        for home in self.homes if homes is None else homes:
            for number, file in enumerate(self.tree.files(home, [".json"])):
                is_named = subset_in(coco.name_without_kind(file)) or coco.has_usual_name(file)
                if (is_named or number < _MOST_JSON_FILES) and coco.is_coco(file):
                    found.append(file)
                elif is_named:
                    named.append(file)
        # A damaged val.json must not leave train.json as the only subset.
        covered = [self._coco_name(file) for file in found]
        for file in named:
            name = self._coco_name(file)
            is_json = start_of(file).lstrip().startswith((b"{", b"["))
            if (found and role_of(name) and not same_subsets(covered, name)) or not (
                found or is_json
            ):
                found.append(file)
        return found

    def coco_files_above(self) -> list[Path]:
        """Return the COCO files of the nearest folder above that has any for this folder."""
        for parent in self.parents:
            name = subset_of_path(self.folder, below=parent) or self.folder.name
            labels = self.label_subfolders(parent)
            homes = [parent, *labels, *(each for f in labels for each in self.tree.subfolders(f))]
            files = {file: self._coco_name(file) for file in self.coco_files(homes)}
            own = same_subsets(set(files.values()), name)
            if own:
                return [file for file in files if files[file] in own]
            if role_of(name):
                files = {file: each for file, each in files.items() if not role_of(each)}
            if files:
                return list(files)
        return []

    def coco_subsets(self, files: Sequence[Path]) -> list[Subset]:
        """Return a subset for each name among the files. There is none if they share one file."""
        by_name: dict[str, list[Path]] = {}
        for file in files:
            by_name.setdefault(self._coco_name(file), []).append(file)
        if len(by_name) == 1 and not any(map(role_of, by_name)):
            return []
        return [Subset(name or own[0].stem, coco_files=tuple(own)) for name, own in by_name.items()]

    def _coco_name(self, file: Path) -> str:
        """Return a COCO file's subset, which its own name or else that of its folder states."""
        name = coco.name_without_kind(file)
        if role_of(name):
            return name
        if self.folder in file.parents:
            parts = file.parent.relative_to(self.folder).parts
            return next((subset_in(part) or part for part in parts if role_of(part)), name)
        return subset_of_path(file.parent) or name

    # Lists of images

    def list_subsets(self, wanted: Truth) -> list[Subset]:
        """Return the subsets of VOC's `ImageSets`, or of lists such as Darknet's `valid.txt`."""
        for home in self.folder, *self.enclosing:
            if subset_of_path(self.folder, below=home):
                break  # The user has chosen a subset by its folder.
            files = self._vocs_lists(home) or self._plain_lists(home)
            task = "segmentation" if wanted == "regions" else "main"
            subsets: dict[str, Subset] = {}
            for file in sorted(files, key=lambda file: file.parent.name.casefold() != task):
                name = subset_in(file.stem) or file.stem
                subsets.setdefault(name, Subset(name, lists=(file,)))
            if subsets:
                return list(subsets.values())
        return []

    def _vocs_lists(self, home: Path) -> list[Path]:
        """Return the lists in `ImageSets`, but not the one for each class, as `cat_val.txt` is."""
        tops = [each for each in self.tree.subfolders(home) if each.name.casefold() in LIST_FOLDERS]
        files = self.tree.files_below(tops, [".txt"])
        endings = tuple(f"_{file.stem}" for file in files)
        return [file for file in files if not file.stem.endswith(endings)]

    def _plain_lists(self, home: Path) -> list[Path]:
        files = [file for file in self.tree.files(home, [".txt"]) if role_of(file.stem)]
        files = [file for file in files if is_structural(file.stem)]
        if files:  # The label file of an image called test.jpg is no list.
            stems = {image_stem(image.name) for image in self.tree.files(home, IMAGE_SUFFIXES)}
            files = [file for file in files if folded(file.stem) not in stems]
        return files if any(map(self.is_list, files)) else []

    def is_list(self, file: Path) -> bool:
        """Return whether a text file lists images, by their paths or by their stems."""
        start = start_of(file)
        if _IMAGE_NAME.search(start) or is_in_list_folder(file):
            return True
        if yolo.is_label_file(file):
            return False
        lines = {folded(line.strip()) for line in start.decode().splitlines()}
        images = self.tree.files_below([self.folder], IMAGE_SUFFIXES)
        return any(image_stem(image.name) in lines for image in images)

    # Folders

    def subset_folders(self, declared: Sequence[str]) -> dict[str, list[Path]]:
        """Return each subset's folders within this one, or else among the labels beside it."""
        found = subset_folders(self.tree, self.folder, declared)
        if not found and self.enclosing and not subset_in(self.folder.name):
            for labels in self.label_subfolders(self.folder.parent):
                for name, folders in subset_folders(self.tree, labels, declared).items():
                    found.setdefault(name, []).extend(folders)
        return found


def is_in_list_folder(file: Path) -> bool:
    """Return whether a file lies in `ImageSets` or in one of its subfolders."""
    return any(folder.name.casefold() in LIST_FOLDERS for folder in file.parents[:2])


def several_annotations(folder: Path, files: Sequence[Path]) -> InputError:
    names = listed([os.path.relpath(file, folder) for file in files[:6]])
    return InputError(f"{folder} has several annotations: {names}. Name one with --annotations.")


def _subset_paths(description: DataYaml) -> list[Path]:
    entries = (entry for entries in description.subsets.values() for entry in entries)
    return list(filter(None, map(description.resolve, entries)))
