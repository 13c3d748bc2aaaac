"""How long work reports on itself, and how it is stopped."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Called with what is being done and its finished share, if known. Raise `Cancelled` to stop."""


def silent(message: str, share: float | None) -> None:
    """The progress callback of callers that do not watch."""
