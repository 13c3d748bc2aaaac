"""Score results whose inputs lie in folders named after their classes, for `run --accuracy`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.errors import InputError
from engine.model import Model, Selection
from engine.output_settings import Head
from engine.progress import silent
from engine.vision.datasets.dataset import PLAIN, Item
from engine.vision.datasets.files import SYSTEM_FOLDERS, Tree, absolute, is_within
from engine.vision.datasets.layouts.class_folders import folder_names
from engine.vision.datasets.matching import ModelClasses, classes_of_numbers, distinct_names
from engine.vision.datasets.subsets import Subset, SubsetError, choose, subset_folders
from engine.vision.heads import class_count
from engine.vision.inputs.sources import Source
from engine.vision.metrics.classes import ClassScorer
from engine.vision.metrics.confusion import Confusion
from engine.vision.results import Result

_Place = tuple[Path, Path | None]
"""An input's folder, and the folder or list through which it was found."""


class FolderClasses:
    """Gives each input the class after which its nearest folder is named.

    Names are matched as `evaluate` matches them, and failing that a number is a class's index. Only
    folders up to the one that the user gave count. If that one has subsets, only one is scored.
    """

    def __init__(self, sources: Iterable[Source], head: Head, count: int | None) -> None:
        self.notes: list[str] = []
        self._classes: dict[_Place, int] = {}
        count = count or len(head.labels)
        places = list(dict.fromkeys(map(_place, sources)))
        other_subsets = self._other_subsets({origin for _, origin in places if origin})
        model_classes = ModelClasses(head)
        numbers: dict[_Place, int] = {}
        for place in places:
            names = _folder_names(place)
            is_system = any(name.casefold() in SYSTEM_FOLDERS for name in names)
            if is_system or is_within(absolute(place[0]), other_subsets):
                continue
            named = next(filter(None, map(model_classes.named, names)), [])
            fitting = [int(n) for n in names if n.isdecimal() and (int(n) <= count or not count)]
            if len(named) > 1:
                self.notes.append(
                    f"The classes {' and '.join(map(str, named))} are all called "
                    f"'{head.labels[named[0]]}', so that folder is left out. Name it by its number."
                )
            elif named:
                self._classes[place] = named[0]
            elif fitting:
                numbers[place] = fitting[0]
        indices, first = classes_of_numbers(list(numbers.values()), count)
        self._classes |= {place: n for place, n in zip(numbers, indices, strict=True) if n >= 0}
        if numbers and 0 not in numbers.values():
            self.notes.append(f"The folders' numbers are taken to count the classes from {first}.")
        self.notes = list(dict.fromkeys(self.notes))

    def __bool__(self) -> bool:
        return bool(self._classes)

    def of(self, source: Source) -> int | None:
        return self._classes.get(_place(source))

    def _other_subsets(self, origins: Iterable[Path]) -> list[Path]:
        """Return the folders of the subsets that `evaluate` would not score."""
        others = []
        for origin in sorted(origins):
            folders = subset_folders(Tree(silent), absolute(origin)) if origin.is_dir() else {}
            if len(folders) < 2:
                continue
            try:
                chosen = choose([Subset(name) for name in folders], None, origin).name
            except SubsetError as error:
                raise InputError(f"{error.cause} Give the folder of one.") from None
            self.notes.append(f"Of the subsets in {origin}, only {chosen} counts for the accuracy.")
            others += [folder for name in folders if name != chosen for folder in folders[name]]
        return others


def confusion(
    results: Sequence[Result], head: Head, count: int | None, selection: Selection
) -> Confusion | None:
    """Compare predictions with folder names. Return None if no result lies in a class's folder."""
    truths = FolderClasses((result.source for result in results), head, count)
    found = [(result, truths.of(result.source)) for result in results if result.prediction]
    classes = sorted({truth for _, truth in found if truth is not None})
    rows = {truth: [(number, 0, 0, 0, 0, PLAIN)] for number, truth in enumerate(classes)}
    scorer = ClassScorer(distinct_names(head), classes, selection)
    for result, truth in found:
        if truth is not None:
            scorer.add(Item.of(result.source.path, rows[truth]), result)
    if not scorer.images:
        return None
    skipped = len(results) - len(scorer.images)
    return replace(scorer.confusion(), skipped=skipped, notes=tuple(truths.notes))


def _place(source: Source) -> _Place:
    return source.path.parent, source.origin


def _folder_names(place: _Place) -> list[str]:
    """Return the names of an input's folders, from its own up to the one that the user gave."""
    folder, origin = place
    chain = [folder.absolute(), *folder.absolute().parents]
    top = origin.absolute() if origin else None
    return [each.name for each in chain[: chain.index(top) + 1 if top in chain else 1]]


def labels_offer(model: Model, sources: Iterable[Source]) -> Path | None:
    """Return a folder of these inputs whose subfolders could name a classifier's classes."""
    if model.head.labels or model.head.kind != "classify":
        return None
    folders = dict.fromkeys(source.origin for source in sources if source.origin)
    count = class_count(model)
    return next((each for each in folders if len(folder_names(each)) == count), None)
