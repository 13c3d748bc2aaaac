"""The callbacks through which long work reports its progress and is cancelled."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Callable, Optional

Progress = Callable[[str, Optional[float]], None]
"""A callback that gets the current activity, and the finished fraction if that is known.

It cancels the work by raising `Cancelled`.
"""


def silent(message: str, fraction: float | None) -> None:
    """Ignore progress. This is the default callback."""


abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)
"""Holds a function that says whether the result of this thread's work is no longer wanted.

An agent that is still busy with that work is then killed.
"""
