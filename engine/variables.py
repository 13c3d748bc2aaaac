"""Read settings from environment variables, and set variables for a while."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from engine.errors import InputError


def number_in(variable: str, default: float) -> float:
    """Return the number that a variable states, or `default` if it is unset or not positive."""
    text = os.environ.get(variable)
    if not text:
        return default
    try:
        number = float(text)
    except ValueError:
        raise InputError(f"{variable} must be a number, not '{text}'.") from None
    return number if number > 0 else default


@contextmanager
def variables_set(settings: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables within a block, and then restore what they were."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)
