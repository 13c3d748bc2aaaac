"""Find where a detection's crop lies in the image, and cut it out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Array, Size
from engine.model import Cropping, Model
from engine.vision.parts import Box, Boxes, Finding, Keypoints, OrientedBoxes
from engine.vision.parts.base import named_classes
from engine.vision.predictions import Prediction
from engine.vision.preprocessing.fitting import resized_size

MAX_PIXELS = 2**24
"""A crop that is rotated or reaches beyond the image is reduced to this many pixels."""
_TALL_ASPECT = 1.5
"""PP-OCR takes a line of text to run downwards if it is this many times as tall as it is wide."""
_MAX_PLAIN_REDUCTION = 2
"""Bilinear sampling skips pixels where it reduces by more than this, so they are averaged first."""


class Region(NamedTuple):
    """A rectangle in the image, which may be rotated. Each point is the complex number x + iy."""

    centre: complex
    width: float
    height: float
    across: complex = 1
    """The direction of its top edge from left to right, with a length of 1."""


@dataclass(frozen=True, eq=False)
class CropTransform:
    """Maps coordinates in a crop to coordinates in the whole image."""

    size: Size
    """The crop's width and height."""
    matrix: Array
    """The affine transform, of 2 x 3, from the crop's coordinates to the image's."""
    image_size: Size

    @property
    def is_upright(self) -> bool:
        return not (self.matrix[0, 1] or self.matrix[1, 0]) and self.matrix[0, 0] > 0

    @property
    def scale(self) -> float:
        """The length in the image of one pixel along the crop's x."""
        return math.hypot(self.matrix[0, 0], self.matrix[1, 0])

    def points(self, points: Array) -> Array:
        """Map points, with x and y on the last axis, from the crop to the image."""
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def corners(self, box: Box) -> Array:
        """Return the corners in the image of a box in the crop, clockwise from its top left."""
        left, top, right, bottom = box
        return self.points(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))

    def box(self, box: Box) -> Box:
        """Return the upright box in the image around a box in the crop."""
        corners = self.corners(box).clip(0, self.image_size)
        left, top = corners.min(axis=0).tolist()
        right, bottom = corners.max(axis=0).tolist()
        return left, top, right, bottom


def cropped_classes(model: Model) -> frozenset[int] | None:
    """Return the indices of the classes whose detections are cropped. None stands for all."""
    names = model.cropping.classes
    indices = frozenset(n for name in names for n in named_classes(model.head.labels, name))
    return indices if names else None


def findings_to_crop(findings: Iterable[Finding], model: Model) -> list[Finding]:
    """Return the detections of the classes that are cropped."""
    indices = cropped_classes(model)
    return [finding for finding in findings if indices is None or finding.index in indices]


def region_of(prediction: Prediction, finding: Finding, cropping: Cropping) -> Region:
    """Return the rectangle that a detection's crop shows.

    An upright one lies on whole pixels. It ends at the image's edges, unless it must be square.
    """
    boxes = prediction.part(Boxes)
    assert boxes and finding.box
    left, top, right, bottom = finding.box
    if cropping.align == "keypoints":  # A face at the image's edge keeps its size and centre.
        left, top, right, bottom = boxes.boxes[finding.candidate].tolist()
    region = Region(complex(left + right, top + bottom) / 2, right - left, bottom - top)
    if cropping.align == "corners" and isinstance(boxes, OrientedBoxes):
        region = _by_corners(boxes.corners[finding.candidate])
    elif cropping.align == "keypoints":
        region = _by_keypoints(region, _keypoints(prediction, finding), cropping)

    centre, width, height, across = region
    if cropping.turn_tall and height >= _TALL_ASPECT * width:
        width, height, across = height, width, across * 1j
    centre += across * complex(cropping.shift[0] * width, cropping.shift[1] * height)
    if cropping.square:
        width = height = max(width, height)
    growth = 1 + 2 * cropping.margin
    region = Region(centre, growth * width, growth * height, across)
    if not np.isfinite(region).all():
        raise InputError("The detection has no finite position, so it cannot be cropped.")
    if cropping.align != "none" or across != 1:
        return region
    return _on_pixels(region, None if cropping.square else boxes.size)


def cut_out(
    image: Array, region: Region, model: Model | None = None
) -> tuple[Array, CropTransform]:
    """Return the pixels of a region. Beyond the image, the pixels at its edge are repeated.

    They have the image's own resolution. But a region that must be resampled anyway is sampled at
    the size to which `model` would resize it.
    """
    image_size = image.shape[1], image.shape[0]
    width, height = size = max(round(region.width), 1), max(round(region.height), 1)
    corner = region.centre - complex(width, height) / 2
    left, top = round(corner.real), round(corner.imag)
    if region.across == 1 and corner == complex(left, top):
        inside = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        is_whole = inside.shape[:2] == (height, width)
        if is_whole or (inside.size and width * height <= MAX_PIXELS):
            transform = CropTransform(size, np.array([[1.0, 0, left], [0, 1, top]]), image_size)
            if not is_whole:
                inside = _padded(inside, max(-left, 0), max(-top, 0), size)
            return inside, transform

    if model and not model.own_size:
        size = resized_size(size, model)
    reduction = max(math.sqrt(size[0] * size[1] / MAX_PIXELS), 1)
    size = max(int(size[0] / reduction), 1), max(int(size[1] / reduction), 1)
    right = region.across * region.width / size[0]
    down = region.across * 1j * region.height / size[1]
    origin = region.centre - (right * size[0] + down * size[1]) / 2
    matrix = np.array([[right.real, down.real, origin.real], [right.imag, down.imag, origin.imag]])
    transform = CropTransform(size, matrix, image_size)
    return _sampled(image, transform, min(abs(right), abs(down))), transform


def _keypoints(prediction: Prediction, finding: Finding) -> Array:
    part = prediction.part(Keypoints)
    if not part:
        raise InputError("The detection has no keypoints by which its crop could be aligned.")
    points = part.points[finding.candidate].astype(float)
    return points[:, 0] + 1j * points[:, 1]


def _by_corners(corners: Array) -> Region:
    """Return the rectangle with these corners whose top edge is nearest to level."""
    first, second, third, fourth = (complex(x, y) for x, y in corners.tolist())
    along = (second - first + third - fourth) / 2
    other = (fourth - first + third - second) / 2
    if not (along and other):
        raise InputError("The detection's corners enclose no area, so it cannot be cropped.")
    if abs(along.real) / abs(along) < abs(other.real) / abs(other):
        along, other = other, along
    across = along / abs(along) * math.copysign(1, along.real)
    return Region((first + second + third + fourth) / 4, abs(along), abs(other), across)


def _by_keypoints(box: Region, points: Array, cropping: Cropping) -> Region:
    """Turn the box by two keypoints, or fit a square to all that the template has."""
    needed = cropping.keypoints_needed
    if needed > len(points):
        raise InputError(f"Aligning needs {needed} keypoints, and the detection has {len(points)}.")
    if cropping.template:
        # This is the least-squares similarity transform from the template to the keypoints.
        template = np.array([complex(x, y) for x, y in cropping.template])
        points = points[:needed]
        centred = template - template.mean()
        direction = complex(np.vdot(centred, points - points.mean()) / np.vdot(centred, centred))
        centre = complex(points.mean() + direction * (0.5 + 0.5j - template.mean()))
        box = Region(centre, abs(direction), abs(direction))
    else:
        start, end = points[list(cropping.keypoints)].tolist()
        angle = math.radians(cropping.angle)
        direction = (end - start) * complex(math.cos(angle), math.sin(angle))
    if not direction:
        raise InputError("The detection's keypoints coincide, so its crop cannot be aligned.")
    return box._replace(across=direction / abs(direction))


def _on_pixels(region: Region, limits: Size | None) -> Region:
    """Round an upright region to whole pixels. With `limits`, cut it off at the image's edges."""
    starts = []
    lengths = []
    axes = (region.centre.real, region.width), (region.centre.imag, region.height)
    for axis, (centre, length) in enumerate(axes):
        start = round(centre - length / 2)
        end = start + max(round(length), 1)
        if limits:
            start = min(max(start, 0), limits[axis] - 1)
            end = min(max(round(centre + length / 2), start + 1), limits[axis])
        starts.append(start)
        lengths.append(end - start)
    return Region(complex(*starts) + complex(*lengths) / 2, lengths[0], lengths[1])


def _padded(pixels: Array, left: int, top: int, size: Size) -> Array:
    import cv2

    bottom = size[1] - top - pixels.shape[0]
    right = size[0] - left - pixels.shape[1]
    return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _sampled(image: Array, transform: CropTransform, reduction: float) -> Array:
    """Sample a crop from the part of the image under it, which is reduced first if it is large."""
    import cv2

    corners = transform.corners((0, 0, *transform.size))
    last = np.subtract(transform.image_size, 1)
    left, top = (np.floor(corners.min(axis=0)) - 1).clip(0, last).astype(int).tolist()
    right, bottom = (np.ceil(corners.max(axis=0)).clip(0, last) + 1).astype(int).tolist()
    patch = image[top:bottom, left:right]
    matrix = transform.matrix - [[0, 0, left], [0, 0, top]]
    factor = min(int(reduction), *patch.shape[:2])
    if reduction > _MAX_PLAIN_REDUCTION and factor > 1:
        height, width = patch.shape[0] // factor, patch.shape[1] // factor
        whole = patch[: height * factor, : width * factor]
        patch = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        matrix /= factor
    # OpenCV puts whole coordinates at the pixels' centres, and ours are at their corners.
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    try:
        return cv2.warpAffine(
            patch, matrix, transform.size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
    except cv2.error:  # It takes neither a source nor a result of 32,767 pixels in a row.
        raise InputError("The crop is too long to be rotated.") from None
