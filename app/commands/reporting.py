"""`--report` and the flags that set limits, for the commands that measure."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from app.commands.console import say
from app.interrupts import postponed
from engine.errors import InputError, OutputError


def _milliseconds(ms: float | None) -> float | None:
    if ms is not None and not 1e-6 <= ms <= 1e9:
        raise InputError(f"--target takes milliseconds, such as 33, not {ms:g}.")
    return ms


def _fraction(parameter: typer.CallbackParam, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise InputError(
            f"{parameter.opts[0]} takes a number from 0 to 1, not {value:g}. One percent is 0.01."
        )
    return value


def fraction_flag(help: str, metavar: str) -> Any:
    """Return an option for a score or a change of score, which is from 0 to 1."""
    return typer.Option(metavar=metavar, callback=_fraction, help=help, show_default=False)


Reports = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="One or more .json, .csv, .html.")
]
Target = Annotated[
    float | None,
    typer.Option(metavar="MS", callback=_milliseconds, help="The latency that you need."),
]


def save_all(writers: Iterable[tuple[Path, Callable[[Path], str | None]]]) -> int:
    """Write every file that can be written, and return the exit status.

    The work is done by now, so a signal waits until its results are saved. A writer may return a
    message in place of the usual one.
    """
    status = 0
    with postponed():
        for path, write in writers:
            try:
                say(write(path) or f"Saved {path}")
            except (InputError, OutputError) as error:
                say(str(error))
                status = 2
    return status
