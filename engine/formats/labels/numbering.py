"""Names with their classes' numbers."""

from collections.abc import Iterable

MAX_LABELS = 1_000_000


def in_order(numbered: Iterable[tuple[int, str]]) -> list[str]:
    """Numbers may start at 0 or run from 1 without a gap. A class left out is named by number."""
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
    """COCO's ids have gaps, which a model of 80 classes closes and one of 90 or 91 keeps."""
    spaced = in_order(numbered)
    closed = [name for _, name in sorted(numbered)]
    from_one = min(numbered, default=(0,))[0] == 1
    return [spaced, closed, *[spaced[1:]] * (from_one and spaced != closed)]
