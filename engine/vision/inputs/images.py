"""Read pictures as people save them, into upright 8-bit RGB."""

import io
import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.inputs.bit_depth import Warn, tell_losses, to_eight_bits

log = logging.getLogger(__name__)

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below what some phones take.

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF"]


_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF's orientation."""
_JPEG_END = b"\xff\xd9"
_PNM_WITH_CRLF = re.compile(rb"P[56](?:(?:\s|#[^\n]*\n)+\d+){3}\r\n")
_LONGEST_PNM_HEADER = 1024


def read_image(path: Path, white_level: float | None = None, warn: Warn = log.debug) -> Array:
    """uint8 [row][column][RGB]. `warn` is told what of the file is not in it."""
    with _opened(path) as image:
        upright = _upright_rgb(image, path, white_level, warn)
        tell_losses(image, warn)
        return np.asarray(upright)


def read_thumbnail(path: Path, side: int) -> Array:
    """Like `read_image`, but at most `side` pixels each way, and much quicker for a JPEG."""
    with _opened(path) as image:
        image.draft(None, (side, side))
        small = _upright_rgb(image, path, None, log.debug)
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
        with path.open("rb") as file, _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is {_what_else(path)}.") from None
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files.
        raise InputError(f"{path} is damaged or cut short: {error}.") from error


def _open(file: BinaryIO) -> Image.Image:
    formats = _formats(file)
    return Image.open(_with_one_byte_line_end(_ended(file)), formats=formats)


def _with_one_byte_line_end(file: BinaryIO) -> BinaryIO:
    """Drop the CR from a binary PNM header that ends in CRLF, which would shift every pixel."""
    header = _PNM_WITH_CRLF.match(file.read(_LONGEST_PNM_HEADER))
    file.seek(0)
    if not header:
        return file
    data = file.read()
    return io.BytesIO(data[: header.end() - 2] + data[header.end() - 1 :])


def _ended(file: BinaryIO) -> BinaryIO:
    """Webcams leave the end marker off their JPEGs. One that lacks more is still refused."""
    is_jpeg = file.read(2) == b"\xff\xd8"
    file.seek(0)
    if not is_jpeg:
        return file
    data = file.read()
    if data.endswith(_JPEG_END) or data.rfind(_JPEG_END) > data.rfind(b"\xff\xda"):
        return io.BytesIO(data)

    def pixels(filler: bytes) -> bytes:
        with Image.open(io.BytesIO(data + filler + _JPEG_END)) as image:
            return image.tobytes() if image.width * image.height <= MAX_PIXELS else b""

    # A decoder that still wants data makes other pixels of other bytes.
    is_whole = pixels(b"") == pixels(b"\x55\xaa" * 32)
    return io.BytesIO(data + _JPEG_END * is_whole)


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


def _upright_rgb(image: Image.Image, path: Path, white: float | None, warn: Warn) -> Image.Image:
    deep = _deep_colour(image, path)
    image.load()  # Some formats turn the picture here, and drop their tag.
    turn = None
    with suppress(Exception):  # A damaged EXIF block raises errors of many types.
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if deep is not None and deep.shape[1::-1] == image.size:
        image = Image.fromarray(to_eight_bits(deep, white, warn))
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        sixteen = image.mode != "F" and (image.mode != "I" or image.format == "PPM")
        image = Image.fromarray(
            to_eight_bits(values.astype(np.uint16) if sixteen else values, white, warn)
        )
    elif image.mode == "P":
        image = image.convert("RGBA")
    image = image if image.mode == "RGB" else image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def _deep_colour(image: Image.Image, path: Path) -> Array | None:
    """The values of a colour picture of 16 bits, of which Pillow keeps only the top 8."""
    if image.mode not in ("RGB", "RGBA") or ";16" not in str(
        [tile.args for tile in getattr(image, "tile", ())]
    ):
        return None
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    is_deep = values is not None and values.ndim == 3 and values.dtype == np.uint16
    return values[..., 2::-1] if values is not None and is_deep else None
