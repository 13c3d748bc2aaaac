"""Pictures of more than 8 bits, and what is lost when a picture becomes 8-bit RGB."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from engine.graph.ops import Array

Warn = Callable[[str], object]
_ADVICE = "--white-level sets the value of white."
_DEPTHS = (8, 10, 12, 14, 16, 24, 32)


def to_eight_bits(values: Array, white: float | None, warn: Warn) -> Array:
    """`white` is the value that becomes 255. Without it, the values tell."""
    values = np.nan_to_num(values) if values.dtype.kind == "f" else values
    white = white or _white_level(values, warn)
    if values.dtype == np.uint16 and white == 2**16 - 1:
        levels = (values >> 8).astype(np.uint8)
    else:
        levels = (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
    if (outside := np.mean((values < 0) | (values > 1.02 * white))) > 0.01:
        warn(f"{outside:.0%} of its values lie outside 0 to {white:g}, and are clipped. {_ADVICE}")
    elif levels.min() == levels.max() and values.min() < values.max():
        warn(f"Its values, {values.min():g} to {values.max():g}, all become one grey. {_ADVICE}")
    return levels


def _white_level(values: Array, warn: Warn) -> float:
    if values.dtype == np.uint16:
        top = float(values.max())
    else:  # These types have no range of their own, and a few pixels must not choose one.
        top = float(np.percentile(values, 99.5, method="lower"))
    if values.dtype.kind == "f" and top < 2:
        return 1.0
    bits = next((bits for bits in _DEPTHS if top < 1.02 * 2**bits), 32)
    if values.dtype != np.uint16:
        if bits not in (8, 16):
            warn(f"Its values reach {top:g}, so it is taken for {bits}-bit data. {_ADVICE}")
        return 2.0**bits - 1
    bits = next(bits for bits in _DEPTHS if top < 2**bits)
    if not top or bits == 16:
        return 2.0**16 - 1
    unused = f"The top {16 - bits} of its 16 bits are unused"
    if bits == 14:  # It may just be dark.
        warn(f"{unused}. If it is 14-bit data, pass --white-level 16383.")
        return 2.0**16 - 1
    warn(f"{unused}, so it is taken for {bits}-bit data. {_ADVICE}")
    return 2.0**bits - 1


def tell_losses(image: Image.Image, warn: Warn) -> None:
    if image.format != "MPO" and getattr(image, "is_animated", False):
        warn("Only the first of its frames or pages is used.")
    if image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema()[0] == 0:
        warn("Its transparency is ignored, as in training: the colours behind it are used.")
