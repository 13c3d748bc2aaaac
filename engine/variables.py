"""Settings that come from the environment."""

import os

from engine.errors import InputError


def seconds_in(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        return max(0.0, float(text)) or default
    except ValueError:
        raise InputError(f"{variable} must be a number, not '{text}'.") from None
