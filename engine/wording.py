"""Small parts of the sentences that users read."""

import difflib
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 layer`, or `1,200 layers`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    nearest = difflib.get_close_matches(word, choices, 1, likeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def duration(ms: float) -> str:
    """About three digits and a unit: 0.412 ms, 38.5 ms, 1.82 s."""
    if ms >= 999.5:
        return f"{ms / 1000:,.2f} s"
    return f"{ms:.3f} ms" if ms < 1 else f"{ms:.3g} ms"


def rate(images_per_s: float) -> str:
    return (
        f"{images_per_s:,.{0 if images_per_s >= 100 else 1 if images_per_s >= 1 else 3}f} images/s"
    )


def listed(words: Sequence[str], last: str = "and") -> str:
    """`a, b and c`."""
    return f" {last} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def quantity(amount: float, unit: str) -> str:
    """Three digits and a prefix: 4.09 GFLOP."""
    power = sum(amount >= 999.5 * 1000**n for n in range(4))
    return f"{amount / 1000**power:.3g} {' kMGT'[power].strip()}{unit}"


def time_left(seconds: float) -> str:
    return f"{seconds / 60:.0f} min left" if seconds >= 100 else f"{seconds:.0f} s left"


def precision_name(precision: str, quantised: bool) -> str:
    """A quantised model's precision is only that of the layers that stay in float."""
    return f"int8 + {precision}" if quantised else precision
