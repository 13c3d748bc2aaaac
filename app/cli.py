"""The command line: it opens the window, or hands over to one headless command."""

import glob
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import engine
from app.commands.console import configure_logging, say
from app.commands.options import ModelFlags, model_command
from app.streams import is_closed_pipe
from engine import shortage
from engine.addresses import check_input_name, is_url, shown
from engine.errors import DeviceError, Error, InputError
from engine.wording import suggest

COMMANDS = (
    "run", "profile", "summary", "devices", "doctor", "verify", "tune", "compare", "export",
    "precompile", "graph", "evaluate", "quantize", "optimize", "benchmark",
)  # fmt: skip
"""Each is a function of that name in the module of that name in `app.commands`."""

FAILED, BAD_INPUT, NO_DEVICE = 1, 2, 3

_INPUTS = "inputs", "files"
"""The parameters that take a stream's URL."""
_LISTS_TO_READ = *_INPUTS, "calibrate", "more", "others"
"""The parameters that take several existing files."""
_FREE_TEXT = "host", "python", "build_options", "classes", "layer", "split"
"""The parameters that name no file, and may look like a URL."""


def execute(arguments: list[str]) -> int:
    """Run a command line, and turn every failure into a sentence and an exit status."""
    configure_logging(verbose=False)
    verbose = "--verbose" in arguments
    urls = list(filter(is_url, arguments))

    def complain(text: str) -> None:
        for url in urls:  # `say` cannot tell where a URL with spaces in it ends.
            text = text.replace(url, shown(url))
        say(text)

    try:
        return _dispatch(arguments)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except MemoryError:
        say(f"Layerscope ran out of memory. {shortage() or 'Try a smaller batch or input size.'}")
        return BAD_INPUT
    except typer.TyperException as error:
        mistake = error.format_message().replace("Value error, ", "")
        complain(f"{mistake}\n`layerscope [COMMAND] --help` lists the arguments.")
        return BAD_INPUT
    except Exception as error:
        if is_closed_pipe(error):
            raise
        if verbose:
            complain(traceback.format_exc().rstrip())
        if isinstance(error, Error | OSError):
            complain(str(error))
            return NO_DEVICE if isinstance(error, DeviceError) else BAD_INPUT
        complain(
            f"Layerscope failed with {type(error).__name__}: {error}\n`--verbose` shows where."
        )
        return FAILED


def _dispatch(arguments: list[str]) -> int:
    first = next((argument for argument in arguments if argument != "--verbose"), None)
    if first in COMMANDS:
        arguments.remove(first)
        program = f"layerscope {first}"
        command = _command(first)
    else:
        if first and not first.startswith("-"):
            _refuse_mistyped_command(first)
        program = "layerscope"
        command = window
    asks_for_help = command is window and {"--help", "-h"} & set(arguments)
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        epilog=_list_commands() if asks_for_help else None,
    )(command)
    parser = typer.main.get_command(app)
    try:
        with parser.make_context(program, arguments) as context:
            _refuse_misplaced_urls(context.params)
            if sys.platform == "win32":
                _expand_wildcards(context.params)
            status = parser.invoke(context) or 0
    except typer.Exit as ending:
        status = ending.exit_code
    sys.stdout.flush()
    return status


def _refuse_misplaced_urls(parameters: Mapping[str, Any]) -> None:
    """Refuse a URL that is given for a file, whose name would be quoted with the URL's secrets."""
    for name, given in parameters.items():
        values = given if isinstance(given, list | tuple) else [given]
        for value in values:
            if name in _FREE_TEXT or not isinstance(value, str | Path):
                continue
            if name in _INPUTS:
                check_input_name(str(value))
            elif is_url(str(value)) and not os.path.lexists(value):
                raise InputError(f"{shown(str(value))} is a URL, which only an INPUT can be.")


def _expand_wildcards(parameters: dict[str, Any]) -> None:
    """Replace `*.jpg` in each list of files by its matches, which Windows' shells leave to us."""
    for name, given in parameters.items():
        if name in _LISTS_TO_READ and given:
            parameters[name] = [match for value in given for match in _matches(value)]


def _matches(value: str | Path) -> list[str | Path]:
    pattern = str(value)
    if is_url(pattern) or not re.search(r"[*?]", pattern):
        return [value]
    # On Windows, square brackets are ordinary characters of a name.
    found = sorted(glob.glob(pattern.replace("[", "[[]")))  # noqa: PTH207
    return [type(value)(each) for each in found] or [value]


def _command(name: str) -> Callable[..., int | None]:
    return getattr(importlib.import_module(f"app.commands.{name}"), name)


def _list_commands() -> str:
    lines = [f"  {name:12}{(_command(name).__doc__ or '').splitlines()[0]}" for name in COMMANDS]
    return "\n".join(["\b", "Commands, which need no display (layerscope COMMAND --help):", *lines])


@model_command
def window(
    flags: ModelFlags,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE ...]", help="Models, weights, labels and images."),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> int:
    """Open the window, with any files in any order."""
    if version:
        print(f"layerscope {engine.__version__}")
        return 0
    if files and files[0] in COMMANDS and not os.path.lexists(files[0]):
        raise InputError(f"Flags go after the command: layerscope {files[0]} ...")
    from app.window import open_window

    keywords = flags.given_options | flags.settings
    return open_window(files or [], device=flags.device, host=flags.host, **keywords)


def _refuse_mistyped_command(word: str) -> None:
    if os.path.lexists(word) or is_url(word) or Path(word).suffix or os.sep in word or "/" in word:
        return
    from engine.examples import EXAMPLES

    if word not in EXAMPLES:
        hint = suggest(word.lower(), [*COMMANDS, *EXAMPLES]) or f" Commands: {', '.join(COMMANDS)}."
        raise InputError(f"'{word}' is not a command, a file or an example.{hint}")
