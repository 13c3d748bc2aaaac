"""Standard error: messages, the log and progress. Standard output is left to results."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from engine import Progress, silent
from engine.addresses import redacted

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Escape control characters, so that a name from a file cannot control the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    """Tell the user something that is not a result."""
    print(plain(redacted(text)), file=sys.stderr, flush=True)


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


_log = _Log()


def configure_logging(verbose: bool) -> None:
    """Show the engine's warnings; if `verbose`, all of its log and the libraries' warnings."""
    logging.captureWarnings(not verbose)
    _log.setLevel(logging.DEBUG if verbose else logging.WARNING)
    pattern = "%(relativeCreated)7.0f ms  %(name)s: %(message)s" if verbose else "%(message)s"
    _log.setFormatter(logging.Formatter(pattern))
    logger = logging.getLogger("engine")
    logger.setLevel(_log.level)
    logger.addHandler(_log)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console

    with rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=None, visible=False)

        def report(message: str, fraction: float | None) -> None:
            bar.tasks[0].total = None if fraction is None else 1
            bar.update(task, description=plain(message), completed=fraction or 0, visible=True)

        yield report
