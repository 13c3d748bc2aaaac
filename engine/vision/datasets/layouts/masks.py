"""Semantic masks: for each image, a lossless image that holds each pixel's class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from engine.errors import InputError
from engine.graph.ops import Array
from engine.progress import Progress
from engine.vision.datasets.dataset import PLAIN, Dataset, Item, Omissions
from engine.vision.inputs.images import MAX_PIXELS
from engine.wording import folded

SUFFIXES = ".png", ".bmp", ".tif", ".tiff"
WHITE = 255
"""Pixels of this value are ignored, unless it is the only value but 0 in all of the masks."""
_FORMATS = "PNG", "BMP", "TIFF"
_MASK_ENDING = re.compile(r"[._-](mask|seg|labels?|gt)$")
_CITYSCAPES_ENDING = "_gtfine_labeltrainids"


def stem_of_image(mask: Path) -> str:
    """Return the stem of a mask's image in lower case, which lacks an ending such as `_mask`."""
    return _MASK_ENDING.sub("", folded(mask.stem).replace(_CITYSCAPES_ENDING, "_leftimg8bit"))


def read_masks(
    images: Mapping[Path, Sequence[Path]],
    names: tuple[str, ...],
    label_mapping: Mapping[int, int],
    omitted: Omissions,
    progress: Progress,
) -> Dataset:
    """Read each mask. `images` gives the images that have its stem, if there are any.

    `label_mapping` gives the class of a pixel value, or a negative number if it is ignored.
    """
    pixel_counts: dict[Path, dict[int, int]] = {}
    for done, (file, candidates) in enumerate(images.items()):
        progress("Reading masks", done / len(images))
        try:
            if len(candidates) != 1:
                cause = "could be any of several files" if candidates else "is missing"
                raise InputError(f"The image of {file.name} {cause}.")
            counts = np.bincount(read_mask(file).ravel())
        except InputError as error:
            omitted.miss_image(str(error))
            continue
        pixel_counts[file] = {int(value): int(counts[value]) for value in np.flatnonzero(counts)}

    values = {value for counts in pixel_counts.values() for value in counts}
    mapping = {WHITE: -1, **label_mapping}
    if len(names) > WHITE and names[WHITE] != str(WHITE):
        mapping[WHITE] = label_mapping.get(WHITE, WHITE)
    elif values == {0, WHITE} and WHITE not in label_mapping:
        mapping[WHITE] = 1
        omitted.notes.append("The masks are black and white, and white is class 1.")
    mask_classes = {value: mapping.get(value, value) for value in sorted(values)}
    mask_classes = {value: index for value, index in mask_classes.items() if index >= 0}
    count = max(mask_classes.values(), default=-1) + 1
    if len(names) == 1 and count == 2:  # Ultralytics names only the foreground of binary masks.
        names = "background", *names

    items = []
    for file, pixels in pixel_counts.items():
        rows = [
            (mask_classes[value], 0, 0, 0, pixels[value], PLAIN)
            for value in pixels
            if value in mask_classes
        ]
        items.append(replace(Item.of(images[file][0], rows), mask=file))
    classes = *names, *map(str, range(len(names), count))
    return Dataset("regions", classes, tuple(items), mask_classes=mask_classes)


def read_mask(file: Path) -> Array:
    """Return a mask's values. Those of a palette image are its indices, and never its colours."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            pixels = np.asarray(image)
    except Image.DecompressionBombError:
        raise InputError(f"{file.name} has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{file.name} cannot be read: {error}.") from None
    if pixels.ndim == 2:
        return pixels.astype(np.uint16)
    if pixels.shape[2] > 2 and (pixels[..., :3] != pixels[..., :1]).any():
        raise InputError(
            f"{file.name} holds colours, not classes. Save it as grey or with a palette."
        )
    return pixels[..., 0].astype(np.uint16)
