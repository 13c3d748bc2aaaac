"""The `layerscope` program: what a process needs before the command line is read, and after."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from app.interrupts import STATUS_OFFSET, Interrupts

PIPE_CLOSED = 141
_ALLOCATIONS_PER_COLLECTION = 50_000
"""Imports and planning make many objects, and next to no garbage."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Do what the command line asks, and return the exit status."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # It was closed.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    interrupts = Interrupts()
    try:
        with interrupts:
            from app.cli import execute  # It is imported here, as a signal may come meanwhile.

            return execute(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return STATUS_OFFSET + (interrupts.received or signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return PIPE_CLOSED
