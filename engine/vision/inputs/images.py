"""Read an image file of any common format into an upright array of 8-bit RGB."""

import io
import logging
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from engine.errors import InputError, why_unreadable
from engine.graph.ops import Array
from engine.vision.inputs.bit_depth import Warn, to_eight_bits, warn_of_losses

log = logging.getLogger(__name__)

MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below what some phones take.

_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF"]
_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""The operation that turns an image upright, for each value of EXIF's orientation tag."""
_JPEG_START = b"\xff\xd8"
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_PNM_WITH_CRLF = re.compile(rb"P[56](?:(?:\s|#[^\n]*\n)+\d+){3}\r\n")
_LONGEST_PNM_HEADER = 1024


def read_image(path: Path, white_level: float | None = None, warn: Warn = log.debug) -> Array:
    """Return an image as uint8 [row][column][RGB], turned upright by its EXIF tag.

    `white_level` is the value of white in a file of more than 8 bits. `warn` is called with a
    sentence for anything in the file that the array loses.
    """
    with _opened(path) as image:
        if _is_upright_colour_jpeg(image):
            with suppress(ValueError):  # Pillow reads a flawed file, or names what is wrong.
                return _decode_jpeg(path)
        upright = _upright_rgb(image, path, white_level, warn)
        warn_of_losses(image, warn)
        return np.asarray(upright)


def read_thumbnail(path: Path, max_size: int) -> Array:
    """Return an image of at most `max_size` pixels each way. A JPEG is only partly decoded."""
    with _opened(path) as image:
        image.draft(None, (max_size, max_size))
        small = _upright_rgb(image, path, None, log.debug)
        small.thumbnail((max_size, max_size))
        return np.asarray(small)


def check_file(path: Path) -> None:
    """Refuse a file that is absent, unreadable or empty, and a pipe, which could block for ever."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {why_unreadable(error)}.") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file.")
    if not status.st_size:
        raise InputError(f"{path} is empty (0 bytes).")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open an image, and turn any error in opening or decoding it into an `InputError`."""
    check_file(path)
    try:
        with path.open("rb") as file, _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is {_describe_non_image(path)}.") from None
    except Exception as error:  # Pillow's decoders raise errors of many types on damaged files.
        raise InputError(f"{path} is damaged or cut short: {error}.") from error


def _open(file: BinaryIO) -> Image.Image:
    formats = _possible_formats(file)
    return Image.open(_with_one_byte_line_end(_with_jpeg_end(file)), formats=formats)


def _with_one_byte_line_end(file: BinaryIO) -> BinaryIO:
    """Drop the CR from a binary PNM header that ends in CRLF, which would shift every pixel."""
    header = _PNM_WITH_CRLF.match(file.read(_LONGEST_PNM_HEADER))
    file.seek(0)
    if not header:
        return file
    data = file.read()
    return io.BytesIO(data[: header.end() - 2] + data[header.end() - 1 :])


def _with_jpeg_end(file: BinaryIO) -> BinaryIO:
    """Add the end marker that some webcams omit from a JPEG, unless pixel data is missing too."""
    is_jpeg = file.read(2) == _JPEG_START
    file.seek(0)
    if not is_jpeg:
        return file
    data = file.read()
    if data.endswith(_JPEG_END) or data.rfind(_JPEG_END) > data.rfind(_JPEG_START_OF_SCAN):
        return io.BytesIO(data)

    def pixels(filler: bytes) -> bytes:
        with Image.open(io.BytesIO(data + filler + _JPEG_END)) as image:
            return image.tobytes() if image.width * image.height <= MAX_PIXELS else b""

    # If data is missing, the decoder reads the filler in its place, and the pixels change.
    is_complete = pixels(b"") == pixels(b"\x55\xaa" * 32)
    return io.BytesIO(data + _JPEG_END if is_complete else data)


def _possible_formats(file: BinaryIO) -> list[str]:
    """Return the formats for Pillow to try. The HEIF plugin is loaded only if it may be needed."""
    start = file.read(12)
    file.seek(0)
    if start[4:8] != b"ftyp" or start[8:11] == b"avi":
        return _FORMATS
    from pi_heif import register_heif_opener

    register_heif_opener()
    return ["AVIF", "HEIF"]


def _describe_non_image(path: Path) -> str:
    """Say what a file is that Pillow cannot identify, in words that follow "FILE is"."""
    with path.open("rb") as file:
        start = file.read(512).lower()
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not an image. Run `git lfs pull` and open it again"
    if b"<html" in start or b"<!doctype html" in start:
        return "a web page, not an image. Download the image itself"
    return "damaged, or not an image in JPEG, PNG, WebP, BMP, TIFF, GIF, HEIC, AVIF or PNM format"


def _is_upright_colour_jpeg(image: Image.Image) -> bool:
    return (image.format, image.mode) == ("JPEG", "RGB") and _exif_transpose(image) is None


def _decode_jpeg(path: Path) -> Array:
    """Return the pixels that Pillow would, without its two copies under the interpreter's lock."""
    return simplejpeg.decode_jpeg(path.read_bytes())


def _exif_transpose(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # A damaged EXIF block raises errors of many types.
        return _EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _upright_rgb(image: Image.Image, path: Path, white: float | None, warn: Warn) -> Image.Image:
    """Decode an image, convert it to 8-bit RGB, and apply its EXIF orientation."""
    wide_colour = _read_16_bit_colour(image, path)
    image.load()  # Some formats turn the image here, and drop their orientation tag.
    transpose = _exif_transpose(image)
    if wide_colour is not None and wide_colour.shape[:2] == (image.height, image.width):
        image = Image.fromarray(to_eight_bits(wide_colour, white, warn))
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        # Pillow widens a 16-bit PGM to its 32-bit mode, "I".
        if image.mode.startswith("I;") or (image.mode == "I" and image.format == "PPM"):
            values = values.astype(np.uint16)
        image = Image.fromarray(to_eight_bits(values, white, warn))
    elif image.mode == "P":  # Pillow warns if a palette with transparency goes straight to RGB.
        image = image.convert("RGBA")
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if transpose is None else image.transpose(transpose)


def _read_16_bit_colour(image: Image.Image, path: Path) -> Array | None:
    """Return the RGB values of a 16-bit colour image, or None for any other image.

    OpenCV reads them, because Pillow keeps only their top 8 bits.
    """
    raw_modes = str([tile.args for tile in getattr(image, "tile", ())])
    if image.mode not in ("RGB", "RGBA") or ";16" not in raw_modes:
        return None
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 3 or values.dtype != np.uint16:
        return None
    return values[..., 2::-1]
