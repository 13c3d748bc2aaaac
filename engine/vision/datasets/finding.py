"""Find a data set from the path that a user gives, and read one subset of it.

There are four steps. `given` turns the paths into a folder, `survey` lists that folder's subsets,
`subsets.choose` takes one, and `reading` reads the files of its `Selection`. The result says what
was read, and names whatever else looks like part of the subset.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from engine.errors import InputError
from engine.progress import Progress, silent
from engine.vision.datasets.dataset import PLAIN, Counts, Dataset, Omissions, Scope, Truth
from engine.vision.datasets.files import Tree, absolute, common_folder, is_within, read_file
from engine.vision.datasets.given import Given, interpret
from engine.vision.datasets.layouts import coco, data_yaml, transcriptions, voc, yolo
from engine.vision.datasets.layouts.data_yaml import DataYaml, read_data_yaml
from engine.vision.datasets.leftovers import Leftovers
from engine.vision.datasets.naming import (
    is_image_folder,
    role_of,
    same_subsets,
    subset_in,
    subset_of_path,
    up_to_root,
)
from engine.vision.datasets.reading import Found, LabelledImages, read_coco_file
from engine.vision.datasets.selection import Selection
from engine.vision.datasets.subsets import Subset, SubsetError, choose
from engine.vision.datasets.survey import Survey, several_annotations
from engine.wording import listed


class ImagesNotFound(InputError):
    """The annotations were read, but their images are not where they were looked for."""


class NoLabels(InputError):
    """No labels were found that belong to the folder's images, if it has any."""


def is_annotation(path: Path) -> bool:
    """Return whether a file looks like a data set's annotations, by its first megabyte."""
    suffix = path.suffix.lower()
    if suffix in data_yaml.SUFFIXES:
        return data_yaml.lists_subsets(path)
    kinds = {".json": coco.is_coco, ".xml": voc.is_annotation_xml, ".txt": yolo.starts_with_label}
    return suffix in kinds and kinds[suffix](path)


def read_dataset(
    path: Path | str,
    annotations: Path | str | None = None,
    progress: Progress = silent,
    *,
    subset: str | None = None,
    wanted: Truth = "boxes",
) -> Dataset:
    """Read one subset of a data set: the named one, or else that for validation.

    `path` is the data set's folder, a folder within it, or an annotation file. `annotations` names
    the annotations of a folder. If there are several kinds, the `wanted` one is read.
    """
    path = absolute(path)
    annotations = absolute(annotations) if annotations else None
    tree = Tree(progress)
    dataset = None
    if wanted == "text" and os.path.exists(path):
        dataset = transcriptions.read_listed(tree, path, annotations, subset)
    dataset = dataset or _Finder(tree, interpret(tree, path, annotations), wanted).read(subset)

    @cache
    def read_again(other: Truth) -> Dataset:
        return read_dataset(path, annotations, subset=subset, wanted=other)

    return replace(dataset, wanted=wanted, read_again=read_again)


class _Finder:
    def __init__(self, tree: Tree, given: Given, wanted: Truth) -> None:
        self._tree = tree
        self._given = given
        self._wanted = wanted
        self._folder = given.folder
        self._survey = Survey(tree, given.folder)
        self._omitted = Omissions()
        self._images: LabelledImages | None = None
        self._description: DataYaml | None = None
        if given.yaml_file:
            self._description = read_data_yaml(given.yaml_file)
        elif not given.coco_files:
            self._description = self._survey.find_yaml()
        self._coco_files = list(given.coco_files)
        self._declared = self._declared_subsets()
        self._folders = self._survey.subset_folders([each.name for each in self._declared])
        self._subsets = self._all_subsets()

    def read(self, name: str | None) -> Dataset:
        names = [subset.name for subset in self._subsets]
        if name and not same_subsets(names, name) and not self._declared:
            # The user may know of a subset whose folder has no usual name.
            self._folders |= self._survey.subset_folders([name])
            self._subsets = self._all_subsets()
            names = [subset.name for subset in self._subsets]
        subset = choose(self._subsets, name, self._given.yaml_file or self._folder)
        try:
            return self._read(subset, name)
        except InputError as error:
            is_unpaired = self._images and self._images.has_only_unpaired_files
            if len(names) == 1 and is_unpaired and not self._given.labels:
                raise NoLabels(str(error)) from None
            if len(names) == 1 or isinstance(error, SubsetError):
                raise
            raise SubsetError(
                f"The subset {subset.name} cannot be scored. {error}", names
            ) from None

    def _declared_subsets(self) -> list[Subset]:
        """Return the subsets that files declare: those of a data.yaml, COCO files, or lists."""
        given = self._given
        survey = self._survey
        if given.image_list:
            name = subset_in(given.image_list.stem) or given.image_list.stem
            return [Subset(name, lists=(given.image_list,))]
        subsets = survey.yaml_subsets(self._description) if self._description else []
        if not (subsets or given.coco_files or given.labels):
            self._coco_files = survey.coco_files()
        return subsets or survey.coco_subsets(self._coco_files) or survey.list_subsets(self._wanted)

    def _all_subsets(self) -> list[Subset]:
        """Return the declared subsets, and those that only a folder's name tells of."""
        given = self._given
        subsets = list(self._declared)
        if given.image_list or (len(given.coco_files) == 1 and any(s.coco_files for s in subsets)):
            return subsets
        names = [subset.name for subset in subsets]
        taken = [folder for subset in subsets for folder in subset.folders]
        for name, folders in self._folders.items():
            is_taken = any(is_within(each, folders) for each in taken) or is_within(
                folders[0], taken
            )
            if not same_subsets(names, name) and not is_taken:
                subsets.append(Subset(name, tuple(folders)))
        if given.labels and is_within(given.labels, [self._folder]):
            own = same_subsets(
                [each.name for each in subsets], subset_of_path(given.labels, below=self._folder)
            )
            subsets = [each for each in subsets if each.name in own] or subsets
        return subsets or [Subset(subset_of_path(self._folder))]

    def _read(self, subset: Subset, asked: str | None) -> Dataset:
        if subset.absent:
            raise InputError(subset.absent)
        selection = self._select(subset)
        if subset.coco_files or (self._coco_files and not any(s.coco_files for s in self._subsets)):
            files = coco.best_files(list(subset.coco_files) or self._coco_files, self._wanted)
            if len(files) > 1:
                raise several_annotations(self._folder, files)
            is_shared = not subset.coco_files and bool(subset.lists or subset.folders)
            found: Found | None = read_coco_file(selection, files[0], is_shared)
        else:
            description, is_own = self._description_of(selection)
            images = self._images = LabelledImages(selection, description, is_own, self._wanted)
            found = images.read()
            if not found and not self._given.labels:
                coco_files = self._other_coco_files(selection, images.has_class_folders)
                if coco_files:
                    given = replace(self._given, coco_files=coco_files)
                    return _Finder(self._tree, given, self._wanted).read(asked)
                found = images.read_class_folders()
        if not found:
            is_damaged = self._omitted.problems or self._leftovers(selection).unread(())
            raise (InputError if is_damaged else NoLabels)(self._why_no_labels(selection))
        self._require_objects(found)
        self._omitted.notes[:0] = self._notes_on_subset(subset, found, is_asked=bool(asked))
        self._leftovers(selection).report(found, has_declared_subsets=bool(self._declared))
        return self._described(subset, found)

    def _select(self, subset: Subset) -> Selection:
        names = {subset_of_path(folder, below=self._folder) for folder in subset.folders}
        names = names - {""} or {subset.name}
        others = {each.name.casefold() for each in self._subsets if each is not subset}
        own_names = {
            each
            for name in names
            for each in same_subsets(self._folders, name)
            if each.casefold() == name.casefold() or each.casefold() not in others
        }
        own = [
            folder for name in self._folders if name in own_names for folder in self._folders[name]
        ]
        all_folders = [
            *(folder for folders in self._folders.values() for folder in folders),
            *(folder for each in self._subsets for folder in each.folders),
        ]
        kept = [*own, *subset.folders]
        other_folders = {f for f in all_folders if not any(is_within(each, [f]) for each in kept)}
        bases = up_to_root(self._folder)
        if self._description:
            bases = [*bases, self._description.file.parent, self._description.stated_folder]
        return Selection(
            tree=self._tree,
            folder=self._folder,
            subset=subset,
            own_folders=subset.folders or own,
            other_folders=other_folders,
            named_labels=self._named_labels(subset.folders or own),
            bases=bases,
            omitted=self._omitted,
        )

    def _named_labels(self, folders: Sequence[Path]) -> list[Path]:
        """Return the user's folder of labels, or the folders that `masks_dir` stands for."""
        if self._given.labels:
            return [self._given.labels]
        if not (self._description and self._description.masks_dir):
            return []
        name = self._description.masks_dir
        paths = []
        for folder in folders or [self._folder]:
            # Ultralytics puts this name instead of `images` in each image's path.
            images = (each for each in (folder, *folder.parents) if is_image_folder(each.name))
            paths += [each.parent / name / folder.relative_to(each) for each in images][:1]
        found = [absolute(candidate) for candidate in paths if os.path.isdir(candidate)]
        whole = self._description.resolve(name)
        if not found and not whole:
            raise InputError(
                f"{self._description.file} has masks_dir '{name}', which is not there."
            )
        return [whole] if whole and not found else found

    def _description_of(self, selection: Selection) -> tuple[DataYaml | None, bool]:
        """Return the subset's data.yaml, and whether its names come before a classes.txt."""
        description = self._description
        if description:
            is_inside = is_within(description.file, [self._folder])
            is_own = (
                self._given.yaml_file
                or self._survey.is_named_by(description)
                or (
                    is_inside
                    and (description.subsets or data_yaml.has_usual_name(description.file))
                )
            )
            return description, bool(is_own)
        for folder in selection.own_folders:
            description = Survey(self._tree, folder).find_yaml()
            if description and is_within(description.file, [folder]):
                return description, True
        return None, False

    def _other_coco_files(self, selection: Selection, has_class_folders: bool) -> tuple[Path, ...]:
        """Return the COCO files beside a data.yaml, or above the folder.

        Class folders are overridden only by a file that mentions their images.
        """
        if self._coco_files:
            return ()
        files = self._survey.coco_files() or self._survey.coco_files_above()
        if files and has_class_folders:
            if not self._survey.enclosing or self._wanted == "classes":
                return ()
            name = selection.images[0].name.encode(errors="replace")
            if not any(name in read_file(file) for file in sorted(files, key=os.path.getsize)):
                return ()
        return tuple(files)

    def _leftovers(self, selection: Selection) -> Leftovers:
        return Leftovers(self._survey, selection, self._subsets, self._description)

    def _why_no_labels(self, selection: Selection) -> str:
        where = common_folder(selection.images) if selection.images else selection.tops[0]
        if self._omitted.problems and not selection.images:
            return f"None of the listed images is there. {self._omitted.problems[0]}"
        if self._tree.unreadable.keys() & {where}:
            return f"Cannot look into {where}: {self._tree.unreadable[where]}."
        if not selection.images:
            return f"There are no images in {where}."
        if self._given.labels:
            return f"{self._given.labels} has no YOLO labels, VOC XML or masks for {where}."
        if self._wanted == "text":
            return (
                f"{where} has no texts that can be found: no list with an image and its text on "
                "each line, and no .txt file for each image. Name the list with --annotations."
            )
        unread = self._leftovers(selection).unread(())
        others = f" These are in no format that is read: {listed(unread)}." if unread else ""
        return (
            f"{where} has no labels that can be found: no folder for each class, COCO JSON, YOLO "
            f"labels, VOC XML or masks.{others} Name them with --annotations."
        )

    def _require_objects(self, found: Found) -> None:
        """Refuse a subset in which nothing could be scored, and name the cause."""
        omitted = self._omitted
        items = found.dataset.items
        cause = omitted.problems[0] if omitted.problems else "It lists none of this subset's."
        if not items and not cause.endswith("is missing."):
            raise InputError(f"None of the images of {found.annotations} can be used. {cause}")
        if not items:
            raise ImagesNotFound(
                f"None of the images of {found.annotations} is in {self._folder}. {cause} Give the "
                "folder of images, and with it --annotations."
            )
        if not any((item.rows[:, 5] == PLAIN).any() for item in items):
            causes = [*omitted.problems[:1], *omitted.notes] or ["Every annotation is empty."]
            raise InputError(f"{found.annotations} has no object to find. {' '.join(causes)}")

    def _notes_on_subset(self, subset: Subset, found: Found, is_asked: bool) -> Iterator[str]:
        if len(self._subsets) > 1 and not is_asked and role_of(subset.name) != "validation":
            yield from (each.absent for each in self._subsets if role_of(each.name) == "validation")
            yield f"There is no validation subset, so {subset.name} is scored."
        paths = {*subset.folders, *subset.lists}
        for other in self._subsets:
            is_training = role_of(other.name) == "training" and other is not subset
            if is_training and paths & {*other.folders, *other.lists}:
                yield f"The subsets {subset.name} and {other.name} have the same images."
        description = self._description
        if description and subset in self._declared:
            home = description.file.parent
            folder = common_folder(item.path for item in found.dataset.items)
            stated = description.stated_folder
            if not is_within(folder, [home]):
                yield f"The images were read from {folder}, which is outside of {home}."
            elif os.path.isdir(stated) and not is_within(folder.resolve(), [stated.resolve()]):
                yield f"The 'path' in {description.file.name} is {stated}, but {folder} was read."

    def _described(self, subset: Subset, found: Found) -> Dataset:
        """Return the data set with its name, its scope, and all that was left out."""
        dataset = found.dataset
        omitted = self._omitted
        description = self._description
        objects = None
        if dataset.task == "boxes":
            rows = sum(len(item.rows) for item in dataset.items)
            objects = Counts(rows, omitted.ignored_objects, omitted.missing_objects)
        scope = Scope(
            layout=found.layout,
            subset=subset.name,
            subsets=tuple(each.name for each in self._subsets if each.name and not each.absent),
            folder=str(common_folder(item.path for item in dataset.items)),
            annotations=str(found.annotations),
            class_names=str(found.class_names or ""),
            images=Counts(len(dataset.items), omitted.ignored_images, omitted.missing_images),
            objects=objects,
            digest=dataset.digest(),
        )
        name = self._folder.name
        files = [*found.files, *subset.lists]
        if found.layout == "COCO":
            name = found.annotations.name
        elif description and is_within(description.file, [self._folder]):
            name = f"{description.file.parent.name}/{description.file.name}"
            files.append(description.file)
        return replace(
            dataset,
            name=name,
            scope=scope,
            files=tuple(files),
            problems=tuple(omitted.problems),
            notes=tuple(omitted.notes),
        )
