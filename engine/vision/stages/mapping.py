"""Map a later stage's result from a crop's coordinates to those of the whole image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.graph.ops import Array, Size
from engine.vision.display.figures import Area, Figure, Outline, Point, Raster, Skeleton
from engine.vision.outlines import Rle, rle_from_changes
from engine.vision.parts import Record
from engine.vision.stages.crops import CropTransform

_DECIMALS = {"corners": 2, "keypoints": 2, "landmarks": 3}
"""The keys of a JSON result that hold a list of points, and the decimals of their coordinates."""


def record_in_image(record: Record, transform: CropTransform) -> Record:
    """Return a crop's JSON result, or one of its detections, with the image's coordinates."""
    mapped = dict(record)
    for key in record.keys() & _DECIMALS.keys():
        points = np.array(record[key], float)
        points[:, :2] = transform.points(points[:, :2]).round(_DECIMALS[key])
        if key == "landmarks":  # Their z has the unit of x.
            points[:, 2:3] = (points[:, 2:3] * transform.scale).round(_DECIMALS[key])
        mapped[key] = points.tolist()
    if "box" in record:
        mapped["box"] = [round(edge, 2) for edge in transform.box(record["box"])]
        if not transform.is_upright:
            mapped.setdefault("corners", transform.corners(record["box"]).round(2).tolist())
    if record.get("mask"):
        mapped["mask"] = _mask_in_image(record["mask"], transform)
    if "detections" in record:
        mapped["detections"] = [record_in_image(each, transform) for each in record["detections"]]
    if "then" in record:
        mapped["then"] = record_in_image(record["then"], transform)
    return mapped


def figures_in_image(
    figures: Sequence[Figure], transform: CropTransform, finding: int
) -> list[Figure]:
    """Return a crop's figures as parts of one detection. Legends and colour bars are left out."""

    def moved(points: Sequence[Point]) -> tuple[Point, ...]:
        return tuple((x, y) for x, y in transform.points(np.reshape(points, (-1, 2))).tolist())

    mapped: list[Figure] = []
    for figure in figures:
        if isinstance(figure, Outline):
            mapped.append(replace(figure, points=moved(figure.points), finding=finding))
        elif isinstance(figure, Area):
            mapped.append(Area([*map(transform.points, figure.rings)], figure.colour, finding))
        elif isinstance(figure, Skeleton):
            starts = moved([bone[0] for bone in figure.bones])
            ends = moved([bone[1] for bone in figure.bones])
            bones = tuple(zip(starts, ends, (bone[2] for bone in figure.bones), strict=True))
            joints = moved(figure.joints)
            mapped.append(replace(figure, joints=joints, bones=bones, finding=finding))
        elif isinstance(figure, Raster) and transform.is_upright:
            (left, top), _, (right, bottom), _ = transform.corners(figure.box).tolist()
            mapped.append(replace(figure, box=(left, top, right, bottom)))
    return mapped


def _mask_in_image(mask: Rle, transform: CropTransform) -> Rle:
    """Resample a crop's mask within the part of the image that the crop covers."""
    import cv2
    from pycocotools.mask import decode

    edges = transform.box((0, 0, *transform.size))
    left, top = int(edges[0]), int(edges[1])
    size: Size = max(round(edges[2]) - left, 1), max(round(edges[3]) - top, 1)
    matrix = transform.matrix - [[0, 0, left], [0, 0, top]]
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5  # OpenCV counts from the pixels' centres.
    pixels: Array = np.ascontiguousarray(decode(mask))
    patch = cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_NEAREST)
    columns, rows = np.nonzero(np.diff(patch.T.astype(np.int8), axis=1, prepend=0, append=0))
    changes = (left + columns) * transform.image_size[1] + top + rows
    return rle_from_changes(changes, transform.image_size)
