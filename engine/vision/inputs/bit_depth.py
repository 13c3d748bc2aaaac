"""Reduce an image of more than 8 bits to 8, and warn of what a conversion to 8-bit RGB loses.

A file's type rarely says which value is white: a 16-bit file often holds a camera's 10 or 12 bits.
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

from engine.graph.ops import Array

Warn = Callable[[str], object]
"""A callback that is given a sentence for the user."""

_ADVICE = "--white-level sets the value of white."
_BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 32)
_UINT16_WHITE = 2.0**16 - 1
_OVERSHOOT = 1.02
"""Resampling and filtering can lift values this far above white."""
_MAX_CLIPPED_FRACTION = 0.01
"""If more of the values than this are clipped, the user is warned."""
_BRIGHT_PERCENTILE = 99.5
"""This percentile stands for the brightest value, so that a few hot pixels do not set the range."""
_MAX_UNIT_FLOAT = 2
"""Floats that stay below this are taken to run from 0 to 1."""


def to_eight_bits(values: Array, white: float | None, warn: Warn) -> Array:
    """Scale values to uint8, so that `white` becomes 255. If it is None, it is inferred."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
    if not white:
        is_uint16 = values.dtype == np.uint16
        white = _white_of_uint16(values, warn) if is_uint16 else _white_of_wide_type(values, warn)
    if values.dtype == np.uint16 and white == _UINT16_WHITE:
        levels = (values >> 8).astype(np.uint8)
    else:
        levels = (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
    clipped = np.mean((values < 0) | (values > _OVERSHOOT * white))
    if clipped > _MAX_CLIPPED_FRACTION:
        warn(f"{clipped:.0%} of its values lie outside 0 to {white:g}, and are clipped. {_ADVICE}")
    elif levels.min() == levels.max() and values.min() < values.max():
        warn(f"Its values, {values.min():g} to {values.max():g}, all become one grey. {_ADVICE}")
    return levels


def _white_of_uint16(values: Array, warn: Warn) -> float:
    """Return the white level of the smallest usual bit depth that holds all the values."""
    brightest = float(values.max())
    bits = next(bits for bits in _BIT_DEPTHS if brightest < 2**bits)
    if not brightest or bits == 16:
        return _UINT16_WHITE
    unused = f"The top {16 - bits} of its 16 bits are unused"
    if bits == 14:  # A 16-bit image that is merely dark would look the same.
        warn(f"{unused}. If it is 14-bit data, pass --white-level 16383.")
        return _UINT16_WHITE
    warn(f"{unused}, so it is taken for {bits}-bit data. {_ADVICE}")
    return 2.0**bits - 1


def _white_of_wide_type(values: Array, warn: Warn) -> float:
    """Return the white level of floats or 32-bit integers, which have no usual range."""
    brightest = float(np.percentile(values, _BRIGHT_PERCENTILE, method="lower"))
    if values.dtype.kind == "f" and brightest < _MAX_UNIT_FLOAT:
        return 1.0
    bits = next((bits for bits in _BIT_DEPTHS if brightest < _OVERSHOOT * 2**bits), 32)
    if bits not in (8, 16):
        warn(f"Its values reach {brightest:g}, so it is taken for {bits}-bit data. {_ADVICE}")
    return 2.0**bits - 1


def warn_of_losses(image: Image.Image, warn: Warn) -> None:
    """Warn if an image has further frames or transparent pixels, because both are ignored."""
    # An MPO file is a phone's JPEG, whose further frames are only previews or depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        warn("Only the first of its frames or pages is used.")
    if image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] == 0:
        warn("Its transparency is ignored, as in training: the colours behind it are used.")
