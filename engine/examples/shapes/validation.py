"""Generate a labelled set for the `shapes` detector, in COCO's layout."""

import json
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from engine.examples.shapes.images import LABELS, draw_image
from engine.graph.ops import Array

_SIZE = 320, 240
_SEED = 1
"""Training draws its images from seed 0, so the detector has seen none of these."""
_ONE_IN = 8
"""One image in so many is dim, and another is blurred, so that there are mistakes to look into."""
_DIM_GAIN = 0.3
_BLUR_SIGMA = 5


def draw_files(name: str, count: int) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the contents of each image, and last of the annotations."""
    rng = np.random.default_rng(_SEED)
    width, height = _SIZE
    # A regular pattern would bias a sample that takes evenly spaced images.
    draws = np.random.default_rng(_SEED).permutation(count)
    images = []
    annotations: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        image, shapes = draw_image(rng, width, height)
        file_name = f"{number:03}.jpg"
        _, encoded = cv2.imencode(".jpg", _degraded(image, draws[number - 1])[..., ::-1])
        yield f"images/{file_name}", encoded.tobytes()
        images.append({"id": number, "file_name": file_name, "width": width, "height": height})
        for label, left, top, right, bottom in shapes.tolist():
            box = [round(value, 2) for value in (left, top, right - left, bottom - top)]
            annotations.append({
                "id": len(annotations) + 1, "image_id": number, "category_id": int(label) + 1,
                "bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0,
            })  # fmt: skip
    categories = [{"id": number, "name": label} for number, label in enumerate(LABELS, 1)]
    document = {
        "info": {"description": "Generated images of shapes, labelled by their generator."},
        "images": images,
        "annotations": annotations,
        "categories": categories,
    }
    yield f"{name}.json", json.dumps(document).encode()


def _degraded(image: Array, draw: int) -> Array:
    if draw % _ONE_IN == _ONE_IN - 1:
        return (image * _DIM_GAIN).round().astype(np.uint8)
    if draw % _ONE_IN == _ONE_IN - 2:
        return cv2.GaussianBlur(image, (0, 0), _BLUR_SIGMA)
    return image
