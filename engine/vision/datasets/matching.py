"""Decide which of a model's classes each class of a data set is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.errors import InputError
from engine.output_settings import Head
from engine.vision.datasets.dataset import Dataset
from engine.vision.known_labels import class_key
from engine.wording import folded, listed

MOST_NAMED = 12
_WORDNET_ID = re.compile(r"n\d{8}")


@dataclass(frozen=True)
class Matching:
    indices: tuple[int, ...]
    """The model's class for each class of the data set, or -1."""
    notes: tuple[str, ...]
    unmatched: tuple[str, ...]
    """The data set's classes that occur in it but are left out."""
    by_number: bool


class ModelClasses:
    """Looks a model's classes up by name, by one of a label's synonyms, or by WordNet id."""

    def __init__(self, head: Head) -> None:
        self._by_id = {name: [index] for index, name in enumerate(head.label_ids) if name}
        self._by_label: dict[str, list[int]] = {}
        self._by_words: dict[str, list[int]] = {}
        self._by_key: dict[str, list[int]] = {}
        self._by_synonym: dict[str, list[int]] = {}
        for index, label in enumerate(head.labels):
            self._by_label.setdefault(label, []).append(index)
            self._by_words.setdefault(plain(label), []).append(index)
            self._by_key.setdefault(_key(label), []).append(index)
            for synonym in set(map(_key, label.split(","))):
                self._by_synonym.setdefault(synonym, []).append(index)

    def named(self, name: str) -> list[int]:
        """Return the classes that a name can mean. The most exact spelling that fits decides."""
        first_synonym = _key(name.split(",")[0])
        wordnet_id = _WORDNET_ID.match(name)
        return (
            self._by_id.get(name)
            or self._by_label.get(name)
            or self._by_words.get(plain(name))
            or self._by_key.get(_key(name))
            or self._by_synonym.get(first_synonym)
            or self._by_id.get(wordnet_id[0] if wordnet_id else "", [])
        )


def plain(name: str) -> str:
    """Return a name in lower case, with one space for each run of spaces, `_` and `-`."""
    return re.sub(r"[\s_-]+", " ", folded(name)).strip()


def _key(name: str) -> str:
    return class_key(name.strip())


def distinct_names(head: Head) -> dict[int, str]:
    """Return the model's labels, with its number added to each label that occurs twice."""
    counts = Counter(head.labels)
    return {
        index: f"{label} ({index})" if counts[label] > 1 else label
        for index, label in enumerate(head.labels)
    }


def match_classes(dataset: Dataset, head: Head, count: int | None, guessed: bool) -> Matching:
    """Match classes by name, or by number with a note where one side has no names.

    The model has `count` classes, if that is known. If its labels were only `guessed`, they give
    way to numbers when most of the data set's names are not among them.
    """
    used = np.unique(np.concatenate([item.classes for item in dataset.items])).tolist()
    model_classes = ModelClasses(head)
    candidates = map(model_classes.named, dataset.classes)
    indices = [found[0] if len(found) == 1 else -1 for found in candidates]
    matched = sum(indices[n] >= 0 for n in used)
    model_has_names = any(label != str(n) for n, label in enumerate(head.labels))
    is_numbered = all(name.isdecimal() for name in dataset.classes)
    notes = []
    by_number: list[int] = []
    if (
        (is_numbered and not matched)
        or not model_has_names
        or (guessed and 2 * matched < len(used))
    ):
        by_number, how = _by_number(dataset, count or len(head.labels), used, is_numbered)
        if by_number:
            indices = by_number
            notes.append(f"Classes are matched {how}, for lack of names.")
            if dataset.task == "classes" and count == len(dataset.classes) and not is_numbered:
                notes.append(f"--labels {dataset.scope.folder} gives the model these names.")
    if not any(indices[n] >= 0 for n in used):
        ours = some(head.labels) if model_has_names else f"{count or 'some'} without names"
        raise InputError(
            f"No class matches: {dataset.name} has {some([dataset.classes[n] for n in used])}, "
            f"and the model has {ours}. Give the model its labels with --labels."
        )
    unmatched = tuple(dataset.classes[n] for n in used if indices[n] < 0)
    if unmatched:
        notes.append(f"The model has no one class for {some(unmatched)}, which are left out.")
    others = [label for n, label in enumerate(head.labels) if n not in indices]
    if others and dataset.task == "boxes":
        notes.append(f"The data set does not label {some(others)}, so their boxes are passed over.")
    return Matching(tuple(indices), tuple(notes), unmatched, bool(by_number))


def some(names: Sequence[str]) -> str:
    """List the first names, and count the rest."""
    shown = list(names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        shown.append(f"{len(names) - MOST_NAMED:,} more")
    return listed(shown)


def classes_of_numbers(
    numbers: Sequence[int], count: int, masks: bool = False
) -> tuple[list[int], int]:
    """Return the model's class for each number or -1, and the number of the model's first class.

    Numbers count from 1 if they reach the model's `count` of classes and lack a 0. Masks that count
    from 1, as ADE20K's do, use 0 for pixels of no class.
    """
    lacks_zero = count > 2 if masks else 0 not in numbers
    first = 1 if lacks_zero and count in numbers else 0
    return [n - first if n - first < count or not count else -1 for n in numbers], first


def _by_number(
    dataset: Dataset, count: int, used: list[int], is_numbered: bool
) -> tuple[list[int], str]:
    """Return the model's class for each of the data set's and how it was found, if a way fits."""
    total = len(dataset.classes)
    if is_numbered:
        numbers = [int(name) for name in dataset.classes]
        indices, first = classes_of_numbers(numbers, count, masks=dataset.task == "regions")
        return indices, f"by their numbers, counted from {first}"
    if count == total or not count:
        order = "their ids" if dataset.ids else "the data set"
        return list(range(total)), f"in the order of {order}"
    if count == total - 1 and 0 not in used:  # Roboflow lists a parent of all classes first.
        return list(range(-1, count)), "in the order of their ids"
    if dataset.ids and count - max(dataset.ids) in (0, 1, 2):
        first = 1 if count == max(dataset.ids) else 0
        return [number - first for number in dataset.ids], "by their ids"
    if count == total + 1:
        return list(range(1, count)), "in order, after a background class"
    return [], ""
