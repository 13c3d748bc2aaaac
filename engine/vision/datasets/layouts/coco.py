"""COCO's JSON file of instances, with their masks or keypoints."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.ops import Size
from engine.vision.datasets.dataset import (
    CROWD,
    PLAIN,
    Dataset,
    Item,
    Omissions,
    Row,
    Shape,
    Truth,
    box_around,
    require_box,
    rotated_corners,
)
from engine.vision.datasets.files import read_file, start_of
from engine.vision.outlines import checked_rle
from engine.wording import counted, listed

Locate = Callable[[list[str]], Mapping[str, Path | None]]
"""Finds images by their written names. A missing one is None, and another subset's is left out."""

_KEYS = "images", "annotations", "categories"
_KEY = re.compile(rb'"(images|annotations)"\s*:\s*\[\s*[{\]]')
_KINDS = "instances|person_keypoints|captions|image_info|stuff|panoptic|labels|annotations?|coco"
_KIND_IN_NAME = re.compile(rf"(?i)(^|(?<=[_.-]))({_KINDS})([_.-]|$)")
_WITHOUT_OBJECTS = re.compile(r"(?i)(captions|image_info|stuff|panoptic|labels)_")
_LARGEST_COORDINATE = 1e5
"""pycocotools allocates memory in proportion to a polygon's length, so longer ones are damage."""
_MOST_REPEATS_NAMED = 5


def is_coco(file: Path) -> bool:
    return bool(_KEY.search(start_of(file)))


def has_usual_name(file: Path) -> bool:
    return file.name.lower().lstrip("_").startswith(("instances", "annotations"))


def name_without_kind(file: Path) -> str:
    """Return what a file's name says beyond its kind: `val2017` for `instances_val2017.json`."""
    return _KIND_IN_NAME.sub("", file.stem).strip("_.-")


def best_files(files: list[Path], wanted: Truth) -> list[Path]:
    """Return those of one subset's files whose names promise the wanted annotations most."""

    def rank(file: Path) -> int:
        if "keypoints" in file.name.lower():
            return 4 if wanted == "keypoints" else 1
        if "instances" in file.name.lower():
            return 3
        return 0 if _WITHOUT_OBJECTS.match(file.name) else 2

    best = max(map(rank, files))
    return [file for file in files if rank(file) == best]


def read_coco(file: Path, locate: Locate, omitted: Omissions) -> Dataset:
    document = _load(file)
    categories = _categories(file, document["categories"])
    ids = [_id(image.get("id")) for image in document["images"]]
    _refuse_repeats(file, "image id", ids)
    images = dict(zip(ids, document["images"], strict=True))
    names = {key: _file_name(key, image) for key, image in images.items()}
    _refuse_repeats(file, "file name", names.values())
    paths = locate(list(names.values()))
    _refuse_repeats(file, "image", (str(path) for path in paths.values() if path))

    numbers = {key: number for number, key in enumerate(categories)}
    objects: dict[str, list[tuple[Row, Shape]]] = {key: [] for key in images}
    damaged_outlines = 0
    for number, entry in enumerate(document["annotations"], 1):
        try:
            key = _id(entry.get("image_id"))
            if key not in images:
                raise ValueError(f"no image has its image_id, {key}")
            if names[key] in paths:
                objects[key].append(_object(entry, numbers, _size(images[key])))
                damaged_outlines += entry["segmentation"] is None
        except (ValueError, TypeError, OverflowError) as error:
            omitted.miss_object(f"{file.name}, annotation {number}: {error}.")

    items = []
    for key, name in names.items():
        path = paths.get(name)
        if path:
            rows = [row for row, _ in objects[key]]
            items.append(Item.of(path, rows, _size(images[key]), [s for _, s in objects[key]]))
        elif name in paths:
            omitted.miss_image(f"The image {name} is missing.", len(objects[key]))
    omitted.notes += _notes(file, items, damaged_outlines)
    is_numbered = all(map(_is_number, categories))
    ids_of_classes = tuple(map(int, categories)) if is_numbered else ()
    return Dataset("boxes", tuple(categories.values()), tuple(items), ids=ids_of_classes)


def _notes(file: Path, items: list[Item], damaged_outlines: int) -> list[str]:
    notes = []
    crowds = sum(int((item.rows[:, 5] == CROWD).sum()) for item in items)
    if crowds:
        total = sum(len(item.rows) for item in items)
        note = f"{crowds:,} of the {total:,} objects have iscrowd = 1, which makes them ignored."
        if 4 * crowds > total:  # In COCO itself, about one object in a hundred is a crowd.
            note += " CVAT sets it on every mask. If they are single objects, set iscrowd to 0."
        notes.append(note)
    if damaged_outlines:
        have = counted(damaged_outlines, "object has", "objects have")
        notes.append(f"In {file.name}, {have} a damaged segmentation, so only the box is used.")
    repeats = sum(len(item.rows) - len(set(map(tuple, item.rows.tolist()))) for item in items)
    if repeats:
        have = counted(repeats, "object has", "objects have")
        notes.append(f"In {file.name}, {have} the same class and box as another. All are scored.")
    return notes


def _load(file: Path) -> dict[str, list[dict[str, Any]]]:
    text = read_file(file)
    if not text.strip():
        raise InputError(f"{file} is empty.")
    try:
        document = json.loads(text, object_hook=_pack_outline)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None
    for key in _KEYS:
        entries = document.get(key) if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise InputError(f"{file} is not a COCO file: it has no list of '{key}'.")
        if not entries:
            raise InputError(f"{file} has an empty list of '{key}'.")
    return document


def _pack_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Turn an annotation's polygons into arrays as it is parsed, which saves most of the memory.

    Every annotation then has a `segmentation`, which is None if it is damaged.
    """
    if "image_id" not in entry:
        return entry
    outline = entry.get("segmentation") or []
    try:
        if isinstance(outline, dict):
            entry["segmentation"] = checked_rle(outline)
            return entry
        if outline and isinstance(outline[0], int | float):  # One polygon, without its outer list.
            outline = [outline]
        polygons = [np.array(each, np.float32).reshape(-1, 2) for each in outline]
        is_sound = all(abs(polygon).max(initial=0) < _LARGEST_COORDINATE for polygon in polygons)
        entry["segmentation"] = [each for each in polygons if len(each) > 2] if is_sound else None
    except (ValueError, TypeError, LookupError, OverflowError):
        entry["segmentation"] = None
    return entry


def _id(value: Any) -> str:
    """Return an id as text, since tools write the same one as 1, 1.0 or "1"."""
    text = str(value).strip()
    return text.removesuffix(".0") if _is_number(text.removesuffix(".0")) else text


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 20


def _categories(file: Path, entries: list[dict[str, Any]]) -> dict[str, str]:
    """Return the class names by id. They are sorted if the ids are numbers."""
    if not all("id" in entry and "name" in entry for entry in entries):
        raise InputError(f"{file} has a category without an 'id' or a 'name'.")
    pairs = list(dict.fromkeys((_id(entry["id"]), str(entry["name"])) for entry in entries))
    _refuse_repeats(file, "category id", (key for key, _ in pairs))
    if all(_is_number(key) for key, _ in pairs):
        pairs.sort(key=lambda pair: int(pair[0]))
    return dict(pairs)


def _refuse_repeats(file: Path, noun: str, values: Iterable[str]) -> None:
    repeated = [value for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise InputError(
            f"{file} repeats {counted(len(repeated), noun)}, such as "
            f"{listed(repeated[:_MOST_REPEATS_NAMED])}, so it is unclear what each object belongs "
            "to. If it was merged from several files, list each image once, under an id of its own."
        )


def _file_name(key: str, image: dict[str, Any]) -> str:
    name = image.get("file_name") or str(image.get("coco_url", key)).rpartition("/")[2]
    return str(name).strip()


def _size(image: dict[str, Any]) -> Size | None:
    try:
        width = int(float(image["width"]))
        height = int(float(image["height"]))
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    return (width, height) if min(width, height) > 1 else None


def _object(entry: dict[str, Any], numbers: dict[str, int], size: Size | None) -> tuple[Row, Shape]:
    category = _id(entry.get("category_id"))
    if category not in numbers:
        raise ValueError(f"no category has its category_id, {category}")
    outline = entry.get("segmentation") or ()
    box = _box(entry.get("bbox"), outline, size)
    attributes = entry.get("attributes")
    rotation = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    if rotation and not outline:  # CVAT writes a rotated box as it is before the rotation.
        outline = [rotated_corners(box, rotation)]
        box = box_around(outline[0], size)
    keypoints = entry.get("keypoints") or None
    if keypoints:
        if len(keypoints) % 3:
            raise ValueError("its keypoints are not three numbers each")
        keypoints = np.array(keypoints, np.float32).reshape(-1, 3)
    is_crowd = str(entry.get("iscrowd")).lower() in ("1", "1.0", "true")
    shape = Shape(outline, keypoints, float(entry.get("area") or 0) or None)
    return (numbers[category], *box, CROWD if is_crowd else PLAIN), shape


def _box(given: Any, outline: Any, size: Size | None) -> tuple[float, float, float, float]:
    """Return the corners of an annotation's `bbox`, or without one, those of its outline."""
    if not given and isinstance(outline, dict):
        from pycocotools import mask

        given = mask.toBbox(outline).tolist()
    elif not given and outline:
        return box_around(np.concatenate(outline), size)
    try:
        left, top, width, height = map(float, given)
    except (ValueError, TypeError):
        raise ValueError("it has no bbox of four numbers") from None
    box = left, top, left + width, top + height
    require_box(*box)
    return box
