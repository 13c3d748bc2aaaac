"""Which of a model's classes each of a data set's is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.model import Head
from engine.vision.accuracy import class_names, plain
from engine.vision.datasets.dataset import Dataset
from engine.vision.known_labels import class_key
from engine.wording import listed

MOST_NAMED = 12


@dataclass(frozen=True)
class Matching:
    indices: tuple[int, ...]
    """The model's class for each of the data set's, or -1."""
    notes: tuple[str, ...]
    unmatched: tuple[str, ...]
    """The data set's classes that have objects, and are left out."""
    by_number: bool


def match_classes(dataset: Dataset, head: Head, count: int | None, guessed: bool) -> Matching:
    """By name. Only where one side has no names to go by, it is by number, and that is said.

    `guessed` labels give way if most of the data set's names are not among them.
    """
    used = np.unique(np.concatenate([item.classes for item in dataset.items])).tolist()
    indices, notes, by_number = _by_name(dataset, head), [], list[int]()
    matched = sum(indices[n] >= 0 for n in used)
    named = any(label != str(n) for n, label in enumerate(head.labels))
    numbered = all(name.isdecimal() for name in dataset.classes)
    if (numbered and not matched) or not named or (guessed and 2 * matched < len(used)):
        by_number, how = _by_number(dataset, count or len(head.labels), used, numbered)
        if by_number:
            indices, notes = by_number, [f"Classes are matched {how}, for lack of names."]
    if not any(indices[n] >= 0 for n in used):
        ours = f"has {some(head.labels)}" if named else f"has {count or 'some'} without names"
        raise InputError(
            f"No class matches: {dataset.name} has {some([dataset.classes[n] for n in used])}, "
            f"and the model {ours}. Give the model its labels with --labels."
        )
    unmatched = tuple(dataset.classes[n] for n in used if indices[n] < 0)
    if unmatched:
        notes.append(f"The model has no one class for {some(unmatched)}, which are left out.")
    others = [label for n, label in enumerate(head.labels) if n not in indices]
    if others and dataset.task == "boxes":
        notes.append(f"The data set does not label {some(others)}, so their boxes are passed over.")
    return Matching(tuple(indices), tuple(notes), unmatched, bool(by_number))


def some(names: Sequence[str]) -> str:
    more = [f"{len(names) - MOST_NAMED:,} more"] * (len(names) > MOST_NAMED)
    return listed([*names[:MOST_NAMED], *more])


def _by_name(dataset: Dataset, head: Head) -> list[int]:
    names, keys = class_names(head), dict[str, list[int]]()
    for index, label in enumerate(head.labels):
        keys.setdefault(class_key(label), []).append(index)
    found = (
        names.get(name) or names.get(plain(name)) or keys.get(class_key(name))
        or names.get(plain(name.split(",")[0])) or names.get(name[:9] * (name[1:9].isdecimal()), [])
        for name in dataset.classes
    )  # fmt: skip
    return [indices[0] if len(indices) == 1 else -1 for indices in found]


def _by_number(
    dataset: Dataset, count: int, used: list[int], numbered: bool
) -> tuple[list[int], str]:
    total = len(dataset.classes)
    if numbered:
        numbers = [int(name) for name in dataset.classes]
        # In masks that count from 1, as ADE20K's do, 0 is no class.
        first = int((0 not in numbers or dataset.task == "regions") and count in numbers)
        first *= dataset.task != "regions" or count > 2
        kept = [n - first if n - first < count or not count else -1 for n in numbers]
        return kept, f"by their numbers, counted from {first}"
    if count == total or not count:
        return list(range(total)), "in the order of " + (
            "their ids" if dataset.ids else "the data set"
        )
    if count == total - 1 and 0 not in used:  # Roboflow lists a parent of all classes first.
        return list(range(-1, count)), "in the order of their ids"
    if dataset.ids and count - max(dataset.ids) in (0, 1, 2):
        return [n - (count == max(dataset.ids)) for n in dataset.ids], "by their ids"
    if count == total + 1:
        return list(range(1, count)), "in order, after a background class"
    return [], ""
