"""Tell whether an image is stored in another orientation than it is shown in."""

from pathlib import Path

from PIL import ExifTags, Image

_FORMATS = "JPEG", "PNG", "WEBP", "TIFF", "AVIF"
_TURNED = range(2, 9)
"""EXIF's orientations that rotate or mirror an image."""


def is_rotated(path: Path) -> bool:
    """Return whether an image's EXIF tag rotates or mirrors it. Only its header is read."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.format == "PNG" and "exif" not in image.info:
                return False  # Pillow would decode the whole file to look for a later tag.
            return image.getexif().get(ExifTags.Base.Orientation) in _TURNED
    except Exception:  # Pillow raises errors of many types on damaged files.
        return False
