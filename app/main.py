"""The entry point of `layerscope`, which sets the process up and runs the command line."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from app.interrupts import STATUS_OFFSET, Interrupts
from app.streams import is_closed_pipe, prepare_streams

PIPE_CLOSED = 141
_ALLOCATIONS_PER_COLLECTION = 50_000
"""Imports and planning make many objects, and next to no garbage."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Do what the command line asks, and return the exit status."""
    prepare_streams()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    interrupts = Interrupts()
    try:
        with interrupts:
            from app.cli import execute  # It is imported here, as a signal may come meanwhile.

            return execute(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return STATUS_OFFSET + (interrupts.received or signal.SIGINT)
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return PIPE_CLOSED
