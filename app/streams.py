"""Standard output and standard error, which may be absent, closed, or unable to encode a name."""

import codecs
import errno
import io
import os
import stat
import sys
from contextlib import suppress

_ERROR_HANDLER = "layerscope-ascii"
_ASCII = {"±": "+/-", "µ": "u", "°": "", "…": "...", "·": "-", "✓": "+", "✗": "x"}
"""Replacements for the symbols in Layerscope's own texts, where an encoding lacks them."""


def prepare_streams() -> None:
    """Make both streams take any text, whatever their encoding."""
    codecs.register_error(_ERROR_HANDLER, _replace)
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if stream is None:  # It was closed, or this is a Windows program without a console.
            stream = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
            setattr(sys, name, stream)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ERROR_HANDLER)


def is_closed_pipe(error: Exception) -> bool:
    """Return whether the error means that the reader of our output has ended."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        # The C runtime has no better number for it, so other causes are ruled out.
        return not (error.filename or error.winerror) and any(map(_is_pipe, (1, 2)))
    return isinstance(error, BrokenPipeError)


def _is_pipe(descriptor: int) -> bool:
    with suppress(OSError):
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    return False


def _replace(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _ASCII.get(character, ascii(character)[1:-1]), error.start + 1
