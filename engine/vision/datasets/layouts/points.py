"""Landmarks in `.pts` files, as in iBUG's 300-W: a header, then each point's x and y in braces."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array
from engine.vision.datasets.dataset import PLAIN, Dataset, Item, Omissions, Shape, box_around
from engine.vision.datasets.files import read_text

SUFFIX = ".pts"
_FILE = re.compile(r"(?s).*?n_points:\s*(\d+)\s*\{(.*)\}\s*")


def read_points(paired: Mapping[Path, list[Path]], omitted: Omissions) -> Dataset:
    items = []
    for file, images in paired.items():
        if not images:
            omitted.miss_image(f"The image of {file.name} is missing.", objects=1)
            continue
        try:
            points = _parse(read_text(file))
        except (InputError, ValueError) as error:
            omitted.miss_image(f"{file.name}: {str(error).rstrip('.')}.", objects=1)
            continue
        shape = Shape(keypoints=np.column_stack([points, np.ones(len(points))]))
        row = (0, *box_around(points, None), PLAIN)
        items += [Item.of(image, [row], shapes=[shape]) for image in images]
    return Dataset("boxes", ("0",), tuple(items))


def _parse(text: str) -> Array:
    found = _FILE.fullmatch(text)
    if not found:
        raise ValueError("it has no n_points, or no braces around its points")
    numbers = np.array(found[2].split(), float)
    if not numbers.size or numbers.size != 2 * int(found[1]) or not np.isfinite(numbers).all():
        raise ValueError(f"it does not hold the {found[1]} points that it announces")
    return numbers.reshape(-1, 2) - 1  # They count from 1, as in MATLAB.
