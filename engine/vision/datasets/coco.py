"""COCO's JSON file of instances, with their masks or keypoints."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.vision.datasets.dataset import (
    CROWD,
    Dataset,
    Item,
    Pictures,
    Row,
    Shape,
    read_file,
    require_box,
)
from engine.vision.outlines import checked_rle


def read_coco(file: Path, folder: Path) -> Dataset:
    """Its pictures are in or below `folder`."""
    try:
        document = json.loads(read_file(file), object_hook=_packed)
        categories = sorted((int(each["id"]), str(each["name"])) for each in document["categories"])
        images = {str(each["id"]): each for each in document["images"]}
        annotations = list(document["annotations"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{file} is not a COCO file with images, annotations and categories ({error})."
        ) from None
    places = {number: place for place, (number, _) in enumerate(categories)}
    rows, problems = {key: list[Row]() for key in images}, []
    shapes = {key: list[Shape]() for key in images}
    for number, each in enumerate(annotations, 1):
        try:
            left, top, width, height = map(float, each["bbox"])
            require_box(left, top, right := left + width, bottom := top + height)
            crowd = CROWD * bool(int(each.get("iscrowd") or 0))
            row = places[int(each["category_id"])], left, top, right, bottom, crowd
            shape = _shape(each)
            rows[str(each["image_id"])].append(row)
            shapes[str(each["image_id"])].append(shape)
        except (ValueError, LookupError, TypeError):
            problems.append(
                f"{file.name}, annotation {number}: it lacks a sound box, shape, picture or class."
            )
    split = file.stem.rpartition("_")[2]
    folders = folder, file.parent, folder / split, folder / "images" / split, folder / "images"
    pictures, items = Pictures(folders), []
    for key, image in images.items():
        name = str(image.get("file_name") or str(image.get("coco_url", key)).rpartition("/")[2])
        if path := pictures.find(name):
            size = image.get("width"), image.get("height")
            is_sized = all(isinstance(side, int | float) and side > 0 for side in size)
            items.append(Item.of(path, rows[key], size if is_sized else None, shapes[key]))
        else:
            problems.append(f"The picture {name} is missing.")
    ids, names = zip(*categories, strict=True) if categories else ((), ())
    return Dataset(file.name, file, "boxes", names, tuple(items), tuple(problems), ids=ids)


def _shape(entry: dict[str, Any]) -> Shape:
    outline, points = entry.get("segmentation", ()), entry.get("keypoints")
    if outline is None:
        raise ValueError("its outline is not one")
    if isinstance(outline, dict):
        outline = checked_rle(outline)
    points = np.array(points, np.float32).reshape(-1, 3) if points else None
    return Shape(outline, points, float(entry.get("area") or 0) or None)


def _packed(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of the file, and take an eighth as arrays. A damaged one becomes None."""
    if not isinstance(outline := entry.get("segmentation"), dict) and "bbox" in entry:
        try:
            polygons = [np.array(each, np.float32).reshape(-1, 2) for each in outline or ()]
            sound = all(abs(polygon).max(initial=0) < 1e5 for polygon in polygons)
            entry["segmentation"] = [each for each in polygons if len(each) > 2] if sound else None
        except (ValueError, TypeError):
            entry["segmentation"] = None
    return entry
