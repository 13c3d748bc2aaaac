"""How long work reports on itself, and how it is stopped."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Callable, Optional

Progress = Callable[[str, Optional[float]], None]
"""Called with what is being done and its finished share, if known. Raise `Cancelled` to stop."""


def silent(message: str, share: float | None) -> None:
    """The progress callback of callers that do not watch."""


abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)
"""Whether this thread's work is no longer wanted. An agent that is still at it is then ended."""
