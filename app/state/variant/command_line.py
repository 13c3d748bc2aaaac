"""Write the open variant as a command line, with a flag for each of the window's settings."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields

from app.commands.options import ModelFlags
from engine.errors import InputError
from engine.graph import show
from engine.model import Selection
from engine.variants import Goal, LoadedVariant
from engine.wording import listed

_TAKE_BATCH = "profile", "summary", "optimize"


def command_line(
    command: str, loaded: LoadedVariant, arguments: Sequence[str], has_own_pins: bool
) -> str:
    """Return the command that runs the variant, quoted for this system's shell.

    Raises `InputError` if only a definition can hold some of the variant.
    """
    variant = loaded.variant
    flag_names = {field.name for field in fields(ModelFlags)}
    words = ["layerscope", command, variant.source, *arguments]
    without_flag = ["pinned kernels"] if has_own_pins else []
    for key, value in variant.load_keywords.items():
        if key in flag_names and not (key == "labels" and not isinstance(value, str)):
            is_size = key in ("input_size", "tile") and isinstance(value, tuple)
            words += _flag(key, show(value) if is_size else value)
        elif key in variant.settings:  # Any other comes with the head.
            without_flag.append(key.replace("_", " "))
    if without_flag:
        raise InputError(
            f"No flag sets your {listed(without_flag)}. Save the variant as a definition, which "
            "every command takes as its model."
        )

    options = variant.options
    words += _flag("precision", options.precision)
    if command in _TAKE_BATCH and options.batch != loaded.model.run.resolve()[1]:
        words += _flag("batch", options.batch)
    if not options.fuse:
        words.append("--no-fuse")
    if options.fast_math:
        words.append("--fast-math")
    if options.build_options:
        words += _flag("build_options", options.build_options)
    if options.split:
        words += _flag("split", "=".join(options.split))
    if loaded.device.host:
        words += _flag("host", loaded.device.host)
    words += _flag("device", loaded.device.id)
    return " ".join(map(_windows_word, words)) if sys.platform == "win32" else shlex.join(words)


def _windows_word(word: str) -> str:
    """Quote a word for Command Prompt and PowerShell, to which `&` and `;` end a command."""
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    # A backslash is special only before a quote. Both shells read two quotes as one.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'


def selection_flags(selection: Selection) -> list[str]:
    """Return the flags of `run` that set these thresholds and classes.

    Raises `InputError` if classes have thresholds of their own, which only a definition can hold.
    """
    if selection.thresholds:
        raise InputError(
            "No flag sets a threshold for each class. Save the variant as a definition, which "
            "every command takes as its model."
        )
    words = [*_flag("top", selection.top), *_flag("threshold", selection.threshold)]
    if selection.iou is not None:
        words += _flag("iou", selection.iou)
    return [*words, *_flag("classes", selection.classes), *_flag("agnostic", selection.agnostic)]


def goal_flags(goal: Goal, seconds: float | None) -> list[str]:
    values = {
        "target": goal.target_ms,
        "speed_up": goal.speed_up,
        "max_drop": goal.max_drop,
        "seconds": seconds,
    }
    return [
        word for key, value in values.items() if value is not None for word in _flag(key, value)
    ]


def _flag(key: str, value: object) -> list[str]:
    name = key.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]
