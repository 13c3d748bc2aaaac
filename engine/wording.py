"""Small parts of the sentences that users read."""

import difflib
from collections.abc import Iterable


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 layer`, or `1,200 layers`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    nearest = difflib.get_close_matches(word, choices, 1, likeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
