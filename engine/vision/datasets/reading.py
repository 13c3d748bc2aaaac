"""Tell which layout a subset's files are in, and hand them to the reader of that layout."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from engine.vision.datasets.dataset import Dataset, Omissions, Truth
from engine.vision.datasets.files import common_folder, is_within, start_of
from engine.vision.datasets.layouts import class_names, masks, points, transcriptions, voc, yolo
from engine.vision.datasets.layouts.class_folders import classes_of_folders, read_class_folders
from engine.vision.datasets.layouts.coco import read_coco
from engine.vision.datasets.layouts.data_yaml import DataYaml
from engine.vision.datasets.naming import (
    image_stem,
    is_image_folder,
    is_label_folder,
    is_structural,
    root_of,
    same_subsets,
    up_to_root,
)
from engine.vision.datasets.pairing import locate, pair_with_images, subset_along
from engine.vision.datasets.selection import Selection
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import counted

_MOST_OPENED = 50
"""The number of files that are opened to tell whether a folder holds a layout."""


@dataclass(frozen=True)
class Found:
    """Holds what a layout's reader has made of a subset, and the files that it took."""

    dataset: Dataset
    layout: str
    annotations: Path
    class_names: Path | None
    files: Sequence[Path] = ()
    """The files other than images that were read."""
    of_other_subsets: Sequence[Path] = ()
    """Label files that were not read because they lie among those of other subsets."""


def read_coco_file(selection: Selection, file: Path, is_shared: bool) -> Found:
    """Read a COCO file. If it `is_shared` by all subsets, only the selected images are kept."""
    is_near = is_within(file, [selection.folder])
    bases = [*selection.own_folders, *([file.parent] if is_near else []), selection.folder]

    def locate_own(names: list[str]) -> Mapping[str, Path | None]:
        found = locate(names, bases, lambda: selection.present, anywhere=is_near)
        return {name: found.get(name) for name in names}

    def locate_among_all(names: list[str]) -> Mapping[str, Path | None]:
        images = selection.tree.files_below([selection.folder], IMAGE_SUFFIXES)
        found = locate(names, bases, lambda: images, selection.own_image_folders, is_near)
        members = set(selection.images)
        kept: dict[str, Path | None] = {n: image for n, image in found.items() if image in members}
        for name in names:
            subset = subset_along(Path(name.replace("\\", "/")).parent)
            could_be_own = not subset or same_subsets([subset], selection.subset.name)
            if name not in found and could_be_own and not selection.subset.lists:
                kept[name] = None
        return kept

    dataset = read_coco(file, locate_among_all if is_shared else locate_own, selection.omitted)
    if is_shared:
        _ignore_unannotated(selection, selection.images, dataset, f"an entry in {file.name}")
    elif selection.own_image_folders or not selection.subset.name:
        _ignore_unannotated(selection, selection.present, dataset, f"an entry in {file.name}")
    return Found(dataset, "COCO", file, file, [file])


def _ignore_unannotated(
    selection: Selection, images: Sequence[Path], dataset: Dataset, lack: str
) -> None:
    used = {item.path for item in dataset.items}
    _ignore(selection, [image for image in images if image not in used], f"without {lack}")


def _ignore(selection: Selection, images: Sequence[Path], reason: str) -> None:
    if images:
        selection.omitted.ignored_images += len(images)
        verb = "is" if len(images) == 1 else "are"
        selection.omitted.notes.append(
            f"{counted(len(images), 'image')} {reason} {verb} not scored, such as {images[0]}."
        )


class LabelledImages:
    """Reads the layouts in which each image has a label file of its own, or lies in a class folder.

    `description` is the data.yaml. If it `is_own`, its class names come before any others.
    """

    def __init__(
        self, selection: Selection, description: DataYaml | None, is_own: bool, wanted: Truth
    ) -> None:
        self._selection = selection
        self._description = description
        self._is_own = is_own
        self._wanted = wanted
        self._omitted = selection.omitted
        self._progress = selection.tree.progress
        self._stems = {image_stem(image.name) for image in selection.images}
        self.has_only_unpaired_files = False
        """Whether `read` has found label files, but none with the name of an image."""

    def read(self) -> Found | None:
        """Read the label files that fit the images best, or return None if there are none."""
        if (
            self._wanted == "classes"
            and self.has_class_folders
            and not self._selection.named_labels
        ):
            return self.read_class_folders()
        layouts: list[tuple[Callable[[], list[Path]], Callable[[list[Path]], Found]]] = [
            (self._voc_files, self._read_voc),
            (self._yolo_files, self._read_yolo),
        ]
        if self._description:
            layouts.reverse()
        masks_come_first = self._wanted == "regions" or (self._is_own and self._has_masks_dir)
        layouts.insert(
            0 if masks_come_first else len(layouts), (self._mask_files, self._read_masks)
        )
        layouts.insert(
            0 if self._wanted == "keypoints" else len(layouts),
            (self._point_files, self._read_points),
        )
        if self._wanted == "text":
            layouts = [(self._text_files, self._read_texts)]
        unpaired = []
        for find, read in layouts:
            files = find()
            if any(self._stem(file) in self._stems for file in files):
                return read(files)
            if files:
                unpaired.append((read, files))
        self.has_only_unpaired_files = bool(unpaired)
        # No file has an image's name. Their reader finds the images another way, or says why not.
        return next((read(files) for read, files in unpaired), None)

    @property
    def has_class_folders(self) -> bool:
        return len(set(self._classes.values())) > 1

    def read_class_folders(self) -> Found | None:
        if not self._classes:
            return None
        dataset = read_class_folders(self._selection.images, self._classes, self._omitted)
        folder = common_folder(item.path for item in dataset.items)
        return Found(dataset, "class folders", folder, folder)

    @cached_property
    def _classes(self) -> dict[Path, str]:
        selection = self._selection
        return classes_of_folders(selection.images, selection.folder, selection.own_folders)

    @property
    def _has_masks_dir(self) -> bool:
        return bool(self._description and self._description.masks_dir)

    def _stem(self, file: Path) -> str:
        """Return the stem of the image that a label file or a mask stands for."""
        stem = image_stem(file.stem.removesuffix(".gt"))  # Tesseract's truths are NAME.gt.txt.
        is_mask = file.suffix.lower() in masks.SUFFIXES
        return masks.stem_of_image(file) if is_mask and stem not in self._stems else stem

    def _is_for_labels(self, folder: Path) -> bool:
        """Return whether a folder is within one that is meant for labels, by its name or a flag."""
        selection = self._selection
        apart = (
            each
            for each in (folder, *folder.parents)
            if not any(is_within(top, [each]) for top in selection.tops)
        )
        return any(each in selection.named_labels or is_label_folder(each.name) for each in apart)

    def _files_of_kind(self, files: list[Path], is_of_kind: Callable[[Path], bool]) -> list[Path]:
        """Return the label files among these, or none if the folders do not hold that layout."""
        apart = set(filter(self._is_for_labels, {file.parent for file in files}))
        likely = [file for file in files if file.parent in apart or self._stem(file) in self._stems]
        others = sorted(set(files) - set(likely))
        if not self._selection.subset.lists:
            likely += filter(is_of_kind, others)
        written = islice((file for file in likely if start_of(file).strip()), _MOST_OPENED)
        opened = list(written)
        if opened and not any(file.parent in apart or is_of_kind(file) for file in opened):
            return []
        return likely

    def _voc_files(self) -> list[Path]:
        return self._files_of_kind(self._selection.label_files([".xml"]), voc.is_annotation_xml)

    def _yolo_files(self) -> list[Path]:
        files = [
            file
            for file in self._selection.label_files([".txt"])
            if self._stem(file) in self._stems
            or not (class_names.is_names_file(file) or is_structural(file.stem) or is_readme(file))
        ]
        return self._files_of_kind(files, yolo.is_label_file)

    def _point_files(self) -> list[Path]:
        return self._selection.label_files([points.SUFFIX])

    def _text_files(self) -> list[Path]:
        """Return the text files that are named after images, unless they are YOLO's labels."""
        files = self._selection.label_files([".txt"])
        own = [file for file in files if self._stem(file) in self._stems or ".gt" in file.suffixes]
        return [] if all(map(yolo.starts_with_label, own[:_MOST_OPENED])) else own

    def _mask_files(self) -> list[Path]:
        selection = self._selection
        certain = set(selection.masks)
        images = set(selection.images)
        # Among class folders, one that is called `mask` holds masks only for a model of regions.
        takes_images = self._wanted == "regions" or not self.has_class_folders
        files = selection.label_files(masks.SUFFIXES)
        apart = set(filter(self._is_for_labels, {file.parent for file in files}))
        found = [
            file
            for file in files
            if file in certain or (file.parent in apart and (takes_images or file not in images))
        ]
        if self._wanted != "regions" and self.has_class_folders and not apart:
            return []
        return found if images - set(found) or not images else []

    def _pair(
        self, files: list[Path], images: list[Path]
    ) -> tuple[dict[Path, list[Path]], list[Path]]:
        """Return the images of each of the subset's label files, and the files of other subsets.

        A file of the subset whose image is missing has an empty list.
        """
        paired = pair_with_images(files, self._stem, images)
        owned = set(filter(self._selection.owns_labels_in, {file.parent for file in files}))
        found = {}
        others = []
        for file in files:
            if file in paired:
                found[file] = paired[file]
            elif self._stem(file) in self._stems:
                continue  # Another file is this image's label, so this one is reported as unread.
            elif file.parent in owned:
                found[file] = []
            else:
                others.append(file)
        return found, others

    def _unlabelled(self, images: list[Path], paired: Mapping[Path, list[Path]]) -> list[Path]:
        """Return the subset's images that have no label file."""
        selection = self._selection
        if selection.own_folders and not selection.own_image_folders and not selection.subset.lists:
            return []  # Only the labels are divided into subsets, so they alone say what is in it.
        labelled = {image for own in paired.values() for image in own}
        return [image for image in images if image not in labelled]

    def _read_voc(self, files: list[Path]) -> Found:
        images = self._selection.images
        paired, others = self._pair(files, images)
        free = self._unlabelled(images, paired)
        if free:  # These files may have been renamed, and still name their image inside.
            unpaired = [*others, *(file for file, own in paired.items() if not own)]
            stated = {file: voc.stated_image(file) for file in unpaired}
            names = list(stated.values())
            located = locate(filter(None, names), [], lambda: free)
            for file, name in stated.items():
                if name in located and names.count(name) == 1:
                    paired[file] = [located[name]]
        dataset = voc.read_voc(paired, self._omitted, self._progress)
        _ignore(self._selection, self._unlabelled(images, paired), "without an XML file")
        folder = common_folder(paired or files)
        return Found(dataset, "Pascal VOC", folder, folder, list(paired), others)

    def _read_points(self, files: list[Path]) -> Found:
        return self._read_each(files, points.read_points, ".pts files")

    def _read_texts(self, files: list[Path]) -> Found:
        return self._read_each(files, transcriptions.read_text_files, "text files")

    def _read_each(
        self,
        files: list[Path],
        read: Callable[[Mapping[Path, list[Path]], Omissions], Dataset],
        layout: str,
    ) -> Found:
        """Read a layout that has no class names. An image without a file is ignored."""
        images = self._selection.images
        paired, others = self._pair(files, images)
        dataset = read(paired, self._omitted)
        _ignore(self._selection, self._unlabelled(images, paired), "without a label file")
        return Found(dataset, layout, common_folder(paired or files), None, list(paired), others)

    def _read_yolo(self, files: list[Path]) -> Found:
        selection = self._selection
        paired, others = self._pair(files, selection.images)
        labels: dict[Path, Path | None] = {}
        for file, own in paired.items():
            labels.update(dict.fromkeys(own, file))
            if not own:
                problem = f"The image of {file.name} is missing."
                self._omitted.miss_image(problem, yolo.count_objects(file))
        if labels:
            unlabelled = self._unlabelled(selection.images, paired)
            strays = self._strays(unlabelled, list(labels))
            _ignore(selection, strays, "outside the folders of images")
            labels.update(dict.fromkeys(sorted(set(unlabelled) - set(strays))))
        description = self._description
        names, source, names_files = self._class_names(list(paired))
        shape = description.keypoint_shape if description else None
        in_order = {image: labels[image] for image in selection.images if image in labels}
        dataset = yolo.read_yolo(in_order, names, shape, self._omitted, self._progress)
        dataset = replace(dataset, sigmas=description.sigmas if description else ())
        folder = common_folder(paired or files)
        return Found(dataset, "YOLO", folder, source, [*paired, *names_files], others)

    def _strays(self, unlabelled: list[Path], labelled: list[Path]) -> list[Path]:
        """Return the images that lie outside the `images` folders in which the labelled ones are.

        Such files, as a training tool's plots, are not part of the data set.
        """
        top = self._selection.folder
        homes = set()
        for folder in {image.parent for image in labelled}:
            inner = (each for each in (folder, *folder.parents) if top in each.parents)
            home = next((each for each in inner if is_image_folder(each.name)), None)
            if not home or self._selection.subset.lists:
                return []
            homes.add(home)
        return [image for image in unlabelled if not is_within(image, homes)]

    def _read_masks(self, files: list[Path]) -> Found:
        of_masks = set(files)
        images = [image for image in self._selection.images if image not in of_masks]
        self._stems = {image_stem(image.name) for image in images}
        paired, others = self._pair(files, images)
        names, source, names_files = self._class_names(list(paired))
        mapping = self._description.label_mapping if self._description else {}
        dataset = masks.read_masks(paired, names, mapping, self._omitted, self._progress)
        _ignore(self._selection, self._unlabelled(images, paired), "without a mask")
        folder = common_folder(paired or files)
        return Found(dataset, "masks", folder, source, [*paired, *names_files], others)

    def _class_names(self, labels: list[Path]) -> tuple[tuple[str, ...], Path | None, list[Path]]:
        """Return the names of the labels' classes, their source, and all files that were read."""
        description = self._description
        if not (description and description.names and self._is_own):
            searches = map(self._folders_around, sorted({file.parent for file in labels}))
            found = class_names.find_names(self._selection.tree, searches)
            for file, names in found.items():
                return names, file, list(found)
        if description and description.names:
            return description.names, description.file, [description.file]
        return (), None, []

    def _folders_around(self, labels: Path) -> list[Path]:
        """Return the folders that may name the classes of some labels, the nearest first."""
        selection = self._selection
        chain = [labels, *labels.parents]
        root = root_of(selection.folder)
        if root not in chain:
            root = root_of(next((each for each in chain[:3] if is_structural(each.name)), labels))
        around = [*selection.tops, *up_to_root(selection.folder)]
        # LabelImg writes its classes.txt among the labels, so only training's may have one.
        for other in sorted(selection.other_folders):
            around += [other, other / "labels"] if os.path.isdir(other / "labels") else [other]
        return [*chain[: chain.index(root) + 1], *around, selection.folder.parent]


def is_readme(file: Path) -> bool:
    return file.name.casefold().startswith(("readme", "license", "licence", "citation"))
