"""Read a text recogniser's alphabet. Unlike in a list of labels, every character counts in it."""

import string
from pathlib import Path

from engine.errors import ModelError
from engine.formats.identify import read_text
from engine.formats.labels import encoding_of, read_labels

METADATA_KEY = "character"
"""The entry of an ONNX file's metadata in which RapidAI's models keep their alphabet."""
DIGITS_AND_LOWER_CASE = tuple(string.digits + string.ascii_lowercase)


def read_alphabet(path: Path) -> tuple[str, ...]:
    """Read a file with a character on each line, with all on one line, or with a list of them."""
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        return read_labels(path).names
    try:
        characters = parse_alphabet(read_text(path, encoding_of(path)))
    except ValueError as error:
        raise ModelError(f"Cannot read an alphabet from {path.name}: {error}.") from None
    if not characters:
        raise ModelError(f"Cannot read an alphabet from {path.name}: it holds no characters.")
    return characters


def parse_alphabet(text: str) -> tuple[str, ...]:
    """Split a dictionary into its characters. A line that holds only a space is one of them."""
    # `splitlines` would also split at characters such as U+2028, which an alphabet may hold.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").split("\n")
    return tuple(lines[0] if len(lines) == 1 else lines)
