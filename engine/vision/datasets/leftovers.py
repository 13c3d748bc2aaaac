"""Name the files that look like part of a subset, but were neither scored nor read."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.vision.datasets.files import is_within
from engine.vision.datasets.layouts import data_yaml
from engine.vision.datasets.layouts.data_yaml import DataYaml
from engine.vision.datasets.naming import role_of
from engine.vision.datasets.reading import Found, is_readme
from engine.vision.datasets.selection import Selection
from engine.vision.datasets.subsets import Subset
from engine.vision.datasets.survey import Survey, is_in_list_folder
from engine.vision.inputs.sources import IMAGE_SUFFIXES
from engine.wording import counted, listed

_NOT_ANNOTATIONS = {
    ".md", ".rst", ".pdf", ".html", ".cache", ".db", ".ini", ".log", ".py", ".ipynb", ".sh", ".zip",
    ".data", ".cfg", ".toml", ".onnx", ".tflite", ".pt", ".pth", ".weights", ".bin",
}  # fmt: skip
"""Files of these kinds lie in data sets' folders, but are neither images nor labels."""
_MOST_NAMED = 6


@dataclass(frozen=True)
class Leftovers:
    survey: Survey
    selection: Selection
    subsets: Sequence[Subset]
    description: DataYaml | None

    def report(self, found: Found, has_declared_subsets: bool) -> None:
        """Add a note to the selection's omissions for each kind of file that was left over."""
        selection = self.selection
        tree = selection.tree
        notes = selection.omitted.notes
        accounted_for = {*found.files, *found.of_other_subsets}

        outside: set[Path] = set()
        if selection.subset.lists and (len(self.subsets) == 1 or selection.own_image_folders):
            outside = set(selection.present) - set(selection.images)
        elif selection.own_image_folders and not has_declared_subsets:
            skipped = {*selection.other_folders, *selection.own_folders}
            outside = (
                set(tree.files_below([selection.folder], IMAGE_SUFFIXES, skipped)) - accounted_for
            )
        if outside:
            images_are = counted(len(outside), "image is", "images are")
            notes.append(f"{images_are} in no subset, and not scored, such as {min(outside)}.")
        if found.layout != "COCO" and selection.results:
            images = counted(len(selection.results), "image")
            notes.append(
                f"Earlier results are not scored: {images}, such as {selection.results[0]}."
            )

        unread = self.unread(accounted_for)
        if not found.class_names:
            above = tree.files(selection.folder.parent, data_yaml.SUFFIXES)
            unread += map(str, filter(data_yaml.is_data_yaml, above))
        if unread:
            notes.append(f"Not read: {listed(unread)}.")

        system = list(filter(self._is_near, tree.system_folders))
        if system:
            folders = counted(len(system), "folder")
            notes.append(f"System files are not scored: {folders}, such as {system[0]}.")
        for folder in filter(self._is_near, tree.unreadable):
            problem = f"Cannot look into {folder}: {tree.unreadable[folder]}."
            selection.omitted.problems.append(problem)

    def unread(self, accounted_for: Collection[Path]) -> list[str]:
        """Describe the files that may be the subset's labels or images, a phrase for each kind."""
        selection = self.selection
        tree = selection.tree
        others = selection.other_folders
        homes = [home for home in self.survey.homes if not is_within(home, others)]
        files = {file for home in homes for file in tree.files(home)}
        if not selection.subset.lists and (selection.own_image_folders or not others):
            files.update(tree.files_below(selection.tops, None, others))
        files.difference_update(accounted_for)
        for subset in self.subsets:
            files.difference_update(subset.lists)
            if subset is not selection.subset:
                files.difference_update(subset.coco_files)
        if self.description:
            files.discard(self.description.file)

        masks = set(selection.masks)
        by_suffix = defaultdict(list)
        for file in files:
            if file in masks or self._may_belong(file):
                by_suffix[file.suffix.lower()].append(file)
        phrases = []
        for suffix, group in sorted(by_suffix.items()):
            if len(group) > 2:
                example = os.path.relpath(min(group), selection.folder)
                phrases.append(f"{len(group):,} {suffix} files such as {example}")
            else:
                phrases += [os.path.relpath(file, selection.folder) for file in sorted(group)]
        if len(phrases) > _MOST_NAMED:
            phrases[_MOST_NAMED:] = ["more"]
        return phrases

    def _may_belong(self, file: Path) -> bool:
        """Return whether a file that is no image may be an annotation of this subset."""
        suffix = file.suffix.lower()
        if not suffix or suffix in IMAGE_SUFFIXES or suffix in _NOT_ANNOTATIONS or is_readme(file):
            return False
        role = role_of(file.stem)
        is_of_other = len(self.subsets) > 1 and role and role != role_of(self.selection.subset.name)
        return not (is_of_other or is_in_list_folder(file))

    def _is_near(self, path: Path) -> bool:
        selection = self.selection
        is_inside = is_within(path, [selection.folder, *selection.tops])
        return is_inside and not is_within(path, selection.other_folders)
