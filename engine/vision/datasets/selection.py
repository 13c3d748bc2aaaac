"""The files of the subset that was chosen: its images, and the label files that may be theirs."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.errors import InputError
from engine.vision.datasets.dataset import Omissions
from engine.vision.datasets.files import Tree, is_within, meaningful_lines
from engine.vision.datasets.layouts import masks
from engine.vision.datasets.naming import (
    image_stem,
    is_image_folder,
    is_label_folder,
    same_subsets,
    subset_in,
    subset_of_path,
    up_to_root,
)
from engine.vision.datasets.pairing import locate, own_names, subset_along
from engine.vision.datasets.subsets import Subset, subset_folders
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import folded

_RESULT = re.compile(r"(?i).*\.(annotated|mistakes|explained|filtered|mask|depth)\.(jpg|png)")
"""The name of an image that `layerscope run` has written."""
_NUMBER_AT_END = re.compile(r"\s+-?\d+$")


@dataclass(frozen=True, eq=False)
class Selection:
    """Lists one subset's files, and never looks into the folders of another subset."""

    tree: Tree
    folder: Path
    """The folder that was surveyed."""
    subset: Subset
    own_folders: Sequence[Path]
    """The folders of images or labels that are this subset's alone."""
    other_folders: Collection[Path]
    """The folders of the other subsets."""
    named_labels: Sequence[Path]
    """The folders of labels that the user or a data.yaml has named. No others are then searched."""
    bases: Sequence[Path]
    """The folders from which a relative path in a list may start."""
    omitted: Omissions

    @cached_property
    def own_image_folders(self) -> list[Path]:
        """The subset's folders that hold images, or are named for them and have lost them."""
        own = [folder for folder in self.own_folders if not self._holds_labels(folder)]
        filled = [folder for folder in own if self.tree.holds(folder, IMAGE_SUFFIXES)]
        return filled or [folder for folder in own if self._is_for_images(folder)]

    def _is_for_images(self, folder: Path) -> bool:
        names = (each.name for each in (folder, folder.parent, *self.tree.subfolders(folder)))
        return any(map(is_image_folder, names))

    @property
    def tops(self) -> list[Path]:
        """The folders in or below which the subset's images are."""
        return self.own_image_folders or [self.folder]

    @cached_property
    def present(self) -> list[Path]:
        """The images below `tops`, without masks and without the results of earlier runs."""
        left_out = {*self.masks, *self.results}
        return [image for image in self._image_files if image not in left_out]

    @cached_property
    def images(self) -> list[Path]:
        """The subset's images. Those that are listed but absent are recorded as missing."""
        images = [image for file in self.subset.lists for image in self._read_list(file)]
        if self.subset.folders or not self.subset.lists:
            images += self.present
        return list(dict.fromkeys(images))

    @cached_property
    def masks(self) -> list[Path]:
        """The files below `tops` that lie among the labels, or are named as an image's mask."""
        files = self._image_files
        of_labels = set(filter(self._holds_labels, {file.parent for file in files}))
        stems = {(file.parent, image_stem(file.name)) for file in files}

        candidates = [file for file in files if file.suffix.lower() in masks.SUFFIXES]

        def ending(file: Path) -> tuple[Path, str]:
            return file.parent, folded(file.stem).removeprefix(masks.stem_of_image(file))

        # If one `a_mask.png` lies beside its `a.jpg`, every `_mask.png` of that folder is a mask.
        endings = {
            ending(file)
            for file in candidates
            if ending(file)[1]
            and (file.parent, masks.stem_of_image(file)) in stems
            and not _RESULT.fullmatch(file.name)
        }
        return [file for file in candidates if file.parent in of_labels or ending(file) in endings]

    @cached_property
    def results(self) -> list[Path]:
        found = [file for file in self._image_files if _RESULT.fullmatch(file.name)]
        return sorted(set(found) - set(self.masks))

    @cached_property
    def _image_files(self) -> list[Path]:
        return self.tree.files_below(self.tops, IMAGE_SUFFIXES, self.other_folders)

    def _holds_labels(self, folder: Path) -> bool:
        """Return whether a folder is, or is within, one of labels that is kept apart from images.

        Without a folder of images beside it, a folder called `mask` may be a class.
        """
        for each in folder, *folder.parents:
            if is_within(self.folder, [each]):
                return False
            siblings = self.tree.subfolders(each.parent) if is_label_folder(each.name) else []
            if each in self.named_labels or any(is_image_folder(twin.name) for twin in siblings):
                return True
        return False

    def _read_list(self, file: Path) -> list[Path]:
        names = list(dict.fromkeys(filter(None, meaningful_lines(file))))
        if not names:
            raise InputError(f"{file} lists no images.")
        bases = list(dict.fromkeys([file.parent, *self.bases]))
        found = locate(names, bases, lambda: self.present)
        if not found:  # Caffe's lists have a class number after each name.
            names = [_NUMBER_AT_END.sub("", name) for name in names]
            found = locate(names, bases, lambda: self.present)
        for name in names:
            if name not in found:
                self.omitted.miss_image(f"The image {name}, which {file.name} lists, is missing.")
        return [found[name] for name in names if name in found]

    def label_files(self, suffixes: Collection[str]) -> list[Path]:
        """Return the files of these kinds that lie where the subset's labels could be."""
        return [
            file for folder in self._label_folders for file in self.tree.files(folder, suffixes)
        ]

    def owns_labels_in(self, folder: Path) -> bool:
        """Return whether every label file in a folder should have an image in this subset."""
        if self.subset.lists:
            return False
        if not self._subset_names or is_within(folder, [*self.own_folders, *self.tops]):
            return True
        names = own_names(folder)
        subset = subset_along(folder)
        for top in self.tops:
            is_same_subset = subset == subset_along(top) or same_subsets(
                [subset], subset_along(top)
            )
            if is_same_subset and names[: len(own_names(top))] == own_names(top):
                return True
        return False

    @cached_property
    def _image_folders(self) -> list[Path]:
        """The folders around which labels are looked for."""
        return sorted({image.parent for image in self.images}) if self.subset.lists else self.tops

    @cached_property
    def _subset_names(self) -> set[str]:
        """The names that its folders of labels may have. `val: images/train` uses labels/train."""
        names = {subset_of_path(each, below=self.folder) for each in self._image_folders} - {""}
        return names or {self.subset.name} - {""}

    @cached_property
    def _label_folders(self) -> list[Path]:
        if self.named_labels:
            found = [folder for top in self.named_labels for folder in self._walk_own(top)]
            return list(dict.fromkeys(found))
        found = []
        for top in dict.fromkeys([*self._image_folders, *self.own_folders]):
            found += self.tree.walk(top, set(self.other_folders) - {top})
        for top, prefix in dict.fromkeys(self._labels_around()):
            found += (f for f in self._walk_own(top) if own_names(f)[: len(prefix)] == prefix)
        return list(dict.fromkeys(found))

    def _labels_around(self) -> Iterator[tuple[Path, tuple[str, ...]]]:
        """Yield the folders of labels near the images, each with the part of it to search."""
        for folder in self._image_folders:
            homes = up_to_root(folder)[1:]
            if not homes and self.tree.has_files(folder, IMAGE_SUFFIXES):
                homes = [folder.parent]
            # `images/day/1.jpg` has the label `labels/day/1.txt`, however deep it lies.
            images = next((each for each in folder.parents if is_image_folder(each.name)), None)
            if images and images.parent not in homes:
                prefix = () if self.subset.lists else own_names(folder)
                yield from ((labels, prefix) for labels in self._labels_in(images.parent, folder))
            for home in homes:
                yield from ((labels, ()) for labels in self._labels_in(home, folder))

    def _labels_in(self, home: Path, images: Path) -> Iterator[Path]:
        """Yield the folders of labels in `home`, except those that belong to other images."""
        subfolders = self.tree.subfolders(home)
        for labels in subfolders:
            if not is_label_folder(labels.name):
                continue
            subset = subset_in(labels.name)
            if subset and not any(same_subsets([subset], name) for name in self._subset_names):
                continue
            twins = [
                f for f in subfolders if is_image_folder(f.name) and subset_in(f.name) == subset
            ]
            if not twins or is_within(images, twins):
                yield labels

    def _walk_own(self, top: Path) -> Iterator[Path]:
        """Yield a folder of labels and those below it, except the folders of other subsets."""
        if not self._subset_names or subset_in(top.name):
            return self.tree.walk(top)
        inner = subset_folders(self.tree, top, self._subset_names)
        own = {each for name in self._subset_names for each in same_subsets(inner, name)}
        return self.tree.walk(
            top, {folder for name in inner.keys() - own for folder in inner[name]}
        )
