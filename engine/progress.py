"""How long work reports on itself, and how it is stopped."""

from __future__ import annotations

from typing import Callable, Optional

Progress = Callable[[str, Optional[float]], None]
"""Called with what is being done and its finished share, if known. Raise `Cancelled` to stop."""


def silent(message: str, share: float | None) -> None:
    """The progress callback of callers that do not watch."""
