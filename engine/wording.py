"""Format counts, lists, times and sizes for the sentences that users read."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

_ROUNDS_TO_1000 = 999.5
"""From this value on, three significant digits would show 1000, so the next unit is used."""
_PREFIXES = ("", "k", "M", "G", "T")


def folded(name: str) -> str:
    """Return a name for comparing: in lower case, and with each accent joined to its letter.

    The names of files from macOS often hold the two apart.
    """
    return unicodedata.normalize("NFC", name).casefold()


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 layer" or "1,200 layers"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def suggest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    """Return " Did you mean 'X'?" for the choice that is most like `word`, or "" if none is."""
    nearest = difflib.get_close_matches(word, choices, 1, likeness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def duration(ms: float) -> str:
    """Return a time with about three digits and a unit, such as "38.5 ms" or "1.82 s"."""
    if ms >= _ROUNDS_TO_1000:
        return f"{ms / 1000:,.2f} s"
    return f"{ms:.3f} ms" if ms < 1 else f"{ms:.3g} ms"


def clock(seconds: float) -> str:
    """Format a position in a video as 2:05, or from an hour on as 1:02:05."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{rest:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def rate(images_per_s: float) -> str:
    """Return a throughput such as "41.5 images/s"."""
    if images_per_s >= 100:
        decimals = 0
    elif images_per_s >= 1:
        decimals = 1
    else:
        decimals = 3
    return f"{images_per_s:,.{decimals}f} images/s"


def listed(words: Sequence[str], last: str = "and") -> str:
    """Join words as in "a, b and c". `last` is the word before the last one."""
    parts = [", ".join(words[:-1]), *words[-1:]]
    return f" {last} ".join(part for part in parts if part)


def quantity(amount: float, unit: str) -> str:
    """Return an amount with three digits and an SI prefix, such as "4.09 GFLOP"."""
    power = 0
    while power < len(_PREFIXES) - 1 and amount >= _ROUNDS_TO_1000 * 1000**power:
        power += 1
    return f"{amount / 1000**power:.3g} {_PREFIXES[power]}{unit}"


def time_left(seconds: float) -> str:
    """Return the remaining time of a task, such as "40 s left" or "3 min left"."""
    return f"{seconds / 60:.0f} min left" if seconds >= 100 else f"{seconds:.0f} s left"


def precision_name(precision: str, quantised: bool) -> str:
    """Return a precision's name for display, such as "fp16" or "int8 + fp16".

    In a quantised model, the precision applies only to the layers that stay in float.
    """
    return f"int8 + {precision}" if quantised else precision
