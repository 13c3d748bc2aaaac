"""COCO's JSON file of instances."""

import json
from pathlib import Path
from typing import Any

from engine.errors import InputError
from engine.vision.datasets.dataset import (
    CROWD,
    Dataset,
    Item,
    Pictures,
    Row,
    read_file,
    require_box,
)


def read_coco(file: Path, folder: Path) -> Dataset:
    """Its pictures are in or below `folder`."""
    try:
        document = json.loads(read_file(file), object_hook=_without_outlines)
        categories = sorted((int(each["id"]), str(each["name"])) for each in document["categories"])
        images = {str(each["id"]): each for each in document["images"]}
        annotations = list(document["annotations"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{file} is not a COCO file with images, annotations and categories ({error})."
        ) from None
    places = {number: place for place, (number, _) in enumerate(categories)}
    rows, problems = {key: list[Row]() for key in images}, []
    for number, each in enumerate(annotations, 1):
        try:
            left, top, width, height = map(float, each["bbox"])
            require_box(left, top, right := left + width, bottom := top + height)
            crowd = CROWD * bool(int(each.get("iscrowd") or 0))
            row = places[int(each["category_id"])], left, top, right, bottom, crowd
            rows[str(each["image_id"])].append(row)
        except (ValueError, LookupError, TypeError):
            problems.append(
                f"{file.name}, annotation {number}: it lacks a sound box, picture or class."
            )
    split = file.stem.rpartition("_")[2]
    folders = folder, file.parent, folder / split, folder / "images" / split, folder / "images"
    pictures, items = Pictures(folders), []
    for key, image in images.items():
        name = str(image.get("file_name") or str(image.get("coco_url", key)).rpartition("/")[2])
        if path := pictures.find(name):
            size = image.get("width"), image.get("height")
            is_sized = all(isinstance(side, int | float) and side > 0 for side in size)
            items.append(Item.of(path, rows[key], size if is_sized else None))
        else:
            problems.append(f"The picture {name} is missing.")
    ids, names = zip(*categories, strict=True) if categories else ((), ())
    return Dataset(file.name, file, "boxes", names, tuple(items), tuple(problems), ids=ids)


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """They are most of the file."""
    entry.pop("segmentation", None)
    return entry
