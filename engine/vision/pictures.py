"""Read pictures as people save them, into upright 8-bit RGB."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from engine.errors import InputError
from engine.graph.ops import Array

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below what some phones take.

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF"]


def read_picture(path: Path) -> Array:
    """uint8 [row][column][RGB]. Alpha is dropped, as in training; an animation gives frame 0."""
    with _opened(path) as image:
        return np.asarray(_upright_rgb(image))


def read_thumbnail(path: Path, side: int) -> Array:
    """Like `read_picture`, but at most `side` pixels each way, and much quicker for a JPEG."""
    with _opened(path) as image:
        image.draft(None, (side, side))
        small = _upright_rgb(image)
        small.thumbnail((side, side))
        return np.asarray(small)


def check_file(path: Path) -> None:
    """Refuse what no reader could open, or would wait on for ever."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file.")
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}: Permission denied.")
    if not status.st_size:
        raise InputError(f"{path} is empty (0 bytes).")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    check_file(path)
    try:
        with path.open("rb") as file, Image.open(file, formats=_formats(file)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is {_what_else(path)}.") from None
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files.
        raise InputError(f"{path} is damaged or cut short: {error}.") from error


def _formats(file: BinaryIO) -> list[str]:
    start = file.read(12)
    file.seek(0)
    if start[4:8] != b"ftyp" or start[8:11] == b"avi":
        return _FORMATS
    from pi_heif import register_heif_opener

    register_heif_opener()
    return ["AVIF", "HEIF"]


def _what_else(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(512).lower()
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not a picture. Run `git lfs pull` and open it again"
    if b"<html" in start or b"<!doctype html" in start:
        return "a web page, not a picture. Download the picture itself"
    return "damaged, or not a picture in JPEG, PNG, WebP, BMP, TIFF, GIF, HEIC, AVIF or PNM format"


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(grey: Array) -> Array:
    """Pillow's own conversion would clip 16-bit grey to white, and floats of 0 to 1 to black."""
    if grey.dtype.kind == "f":
        grey = np.nan_to_num(grey)
        return (grey * 255 if grey.max() <= 1 else grey).round().clip(0, 255).astype(np.uint8)
    return (grey.clip(0, 65535) >> 8).astype(np.uint8)
