"""The few large figures with which a result is shown, as plain data."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["", "good", "warning", "error"]
"""Whether something has passed, needs attention or has failed. It is empty if nothing is judged."""


@dataclass(frozen=True)
class KeyFigure:
    """A formatted value, and a few words that say what it is."""

    value: str
    caption: str
    before: str = ""
    """The value before a change, if the figure shows one."""
    status: Status = ""

    @classmethod
    def of_change(cls, before: str, after: str, caption: str, status: Status = "") -> "KeyFigure":
        """Return a figure of two formatted values. A unit that they share is written once."""
        number, _, unit = before.partition(" ")
        shortened = number if unit == after.partition(" ")[2] else before
        return cls(after, caption, "" if before == after else shortened, status)

    def __str__(self) -> str:
        return f"{self.before} \N{RIGHTWARDS ARROW} {self.value}" if self.before else self.value
