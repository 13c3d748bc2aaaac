"""Detect a process that was forked after OpenCL had been used.

Such a child has a driver's state without its threads, and would wait for them for ever.
"""

import os

from engine.errors import Error

_forked = False


def watch_for_forks() -> None:
    """Mark every child that is forked from now on. Comparing process ids would slow every run."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_mark_forked)


def is_forked() -> bool:
    """Return whether this process has inherited a driver that it cannot call."""
    return _forked


def check_not_forked() -> None:
    """Raise an error if this process has inherited a driver that it cannot call."""
    if _forked:
        raise Error(
            "This process was forked from one that had used OpenCL, which no driver survives. "
            "Start it with `spawn`: multiprocessing.get_context('spawn')."
        )


def _mark_forked() -> None:
    global _forked
    _forked = True
