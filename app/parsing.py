"""Sizes and numbers as users type them, into a flag or a field. `name` is for the message."""

import math
import re
import tomllib

from engine.errors import InputError


def parse_size(text: str | None, name: str = "--input-size") -> tuple[int, int] | None:
    """Width and height from `640x480`; one number is a square's side."""
    if text is None:
        return None
    found = re.fullmatch(r"\s*([1-9]\d{0,8})\s*(?:[xX\u00d7]\s*([1-9]\d{0,8})\s*)?", text)
    if not found:
        raise InputError(f"{name} takes a width and a height, such as 640x480, not '{text}'.")
    return int(found[1]), int(found[2] or found[1])


def parse_numbers(name: str, text: str | None) -> tuple[float, ...] | None:
    """Numbers or fractions with commas between them, in brackets or not."""
    if text is None:
        return None
    try:
        fractions = (part.partition("/") for part in text.strip("[]() ").split(","))
        numbers = tuple(float(top) / float(low if slash else 1) for top, slash, low in fractions)
    except (ValueError, ZeroDivisionError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(
            f"{name} takes one number or one a channel, such as 1/255 or 0.5,0.5,0.5, not '{text}'."
        )
    return numbers


def parse_split(text: str | None) -> tuple[str, str] | None:
    """The layer and the device. A layer's name may itself hold a `=`."""
    if text is None:
        return None
    layer, _, device = (part.strip() for part in text.rpartition("="))
    if not (layer and device):
        raise InputError(f"--split takes LAYER=DEVICE, such as conv_12=cpu, and not '{text}'.")
    return layer, device


def parse_value(text: str, names: bool = False) -> object:
    """A definition's value: a number, several with commas or x, or text. Nothing is None."""
    text = text.strip().strip("[]()").strip()
    numbers = re.sub(r"(?<=\d)[ x\u00d7]+(?=\d)", ",", text)
    try:
        parts = tomllib.loads(f"x = [{numbers}]")["x"]
    except ValueError:
        names = True
    if names:
        parts = [part.strip(" \"'") for part in text.split(",") if part.strip()]
    return parts if parts[1:] else next(iter(parts), None)


def spell_value(value: object) -> str:
    """As `parse_value` reads it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(spell_value, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
