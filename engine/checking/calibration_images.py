"""Recognise the images on which a model was calibrated, because they can flatter its score."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from engine.model import Model
from engine.vision.inputs.sources import Source

CALIBRATION_KEY = "layerscope_calibration"
"""The entry of a model's metadata that lists the images' digests, with spaces between them."""
_HASHED_BYTES = 2**16


def image_digest(source: Source) -> str:
    """Return a short digest of an image file, which reveals neither its name nor its content.

    It is empty for other inputs, and for a file that cannot be read.
    """
    if source.kind != "picture":
        return ""
    try:
        with source.path.open("rb") as file:
            start = file.read(_HASHED_BYTES)
        return hashlib.sha256(b"%d %b" % (source.path.stat().st_size, start)).hexdigest()[:12]
    except OSError:
        return ""


def calibration_notes(model: Model, images: Iterable[Path]) -> list[str]:
    """Return a note if the model was calibrated on some of the images that it is scored on."""
    digests = set(model.metadata.get(CALIBRATION_KEY, "").split())
    count = sum(image_digest(Source(path)) in digests for path in images) if digests else 0
    if not count:
        return []
    return [f"The model was calibrated on {count:,} of these images, which may flatter its score."]
