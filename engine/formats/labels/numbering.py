"""Turn pairs of a class number and a name into a list of labels."""

from collections.abc import Iterable, Sequence

MAX_LABELS = 1_000_000
_MIN_DISTINCT_FRACTION = 0.95
"""A real list of labels may repeat a few names. ImageNet has two classes called "crane"."""


def are_distinct(names: Sequence[str]) -> bool:
    """Return whether nearly all the names differ, as the labels of classes do."""
    return len(set(names)) > _MIN_DISTINCT_FRACTION * len(names)


def in_order(numbered: Iterable[tuple[int, str]]) -> list[str]:
    """Return the names in the order of their numbers. A missing class is named by its number.

    The list starts at class 0, unless the numbers run from 1 without a gap.
    """
    names: dict[int, str] = {}
    for number, name in numbered:
        if number in names:
            raise ValueError(f"class {number} is both '{names[number]}' and '{name}'")
        if number > MAX_LABELS:
            raise ValueError(f"it names class {number:,}; the limit is {MAX_LABELS:,}")
        names[number] = name
    last = max(names, default=-1)
    first = 1 if 0 not in names and last == len(names) else 0
    return [names.get(number) or str(number) for number in range(first, last + 1)]


def with_and_without_gaps(numbered: list[tuple[int, str]]) -> list[list[str]]:
    """Return the lists that numbered names may stand for: first with their gaps, then without.

    COCO's ids have gaps. A model of 91 classes keeps them, and one of 80 closes them. One of 90
    keeps them but has no class 0, so for numbers that start at 1, that list is returned third.
    """
    with_gaps = in_order(numbered)
    without_gaps = [name for _, name in sorted(numbered)]
    lists = [with_gaps, without_gaps]
    if with_gaps != without_gaps and min(number for number, _ in numbered) == 1:
        lists.append(with_gaps[1:])
    return lists
