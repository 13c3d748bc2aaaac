"""Parse sizes and numbers as users type them. `name` is the flag or field that an error names."""

import math
import re
import tomllib
from typing import Literal

from engine.errors import InputError


def parse_size(text: str | None, name: str = "--input-size") -> tuple[int, int] | None:
    """Return the width and height in a text such as `640x480`. One number stands for both."""
    if text is None:
        return None
    found = re.fullmatch(r"\s*([1-9]\d{0,8})\s*(?:[xX\u00d7]\s*([1-9]\d{0,8})\s*)?", text)
    if not found:
        raise InputError(f"{name} takes a width and a height, such as 640x480, not '{text}'.")
    return int(found[1]), int(found[2] or found[1])


def parse_tile(text: str | None, name: str = "--tile") -> tuple[int, int] | Literal["none"] | None:
    """Return a tile's width and height, or "none", which switches a definition's tiles off."""
    if text is not None and text.strip().lower() == "none":
        return "none"
    return parse_size(text, name)


def parse_numbers(name: str, text: str | None) -> tuple[float, ...] | None:
    """Parse numbers or fractions with commas between them, in brackets or not."""
    if text is None:
        return None
    try:
        numbers = tuple(_fraction(part) for part in text.strip("[]() ").split(","))
    except (ValueError, ZeroDivisionError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(
            f"{name} takes one number or one a channel, such as 1/255 or 0.5,0.5,0.5, not '{text}'."
        )
    return numbers


def _fraction(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator) if slash else float(numerator)


def parse_split(text: str | None) -> tuple[str, str] | None:
    """Return the layer and the device in `LAYER=DEVICE`. A layer's name may itself hold a `=`."""
    if text is None:
        return None
    layer, _, device = (part.strip() for part in text.rpartition("="))
    if not (layer and device):
        raise InputError(f"--split takes LAYER=DEVICE, such as conv_12=cpu, and not '{text}'.")
    return layer, device


def parse_value(text: str, names: bool = False) -> object:
    """Parse a definition's value: a number, several with commas or x, or text. Empty is None."""
    text = text.strip().strip("[]()").strip()
    numbers = re.sub(r"(?<=\d)[ x\u00d7]+(?=\d)", ",", text)
    try:
        parts = tomllib.loads(f"x = [{numbers}]")["x"]
    except ValueError:
        names = True
    if names:
        parts = [part.strip(" \"'") for part in text.split(",") if part.strip()]
    return parts if len(parts) > 1 else next(iter(parts), None)


def spell_value(value: object) -> str:
    """Return a value as the text that `parse_value` reads."""
    if isinstance(value, list | tuple):
        return ", ".join(map(spell_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
