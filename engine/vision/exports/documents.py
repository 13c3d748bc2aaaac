"""All results in one file: JSON, CSV or COCO's results format."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine.model import Model
from engine.progress import Progress, silent
from engine.spreadsheet import write_csv
from engine.storage import replacing
from engine.vision.exports.checks import Originals, check_file_target, check_predicts
from engine.vision.predictions import Selection
from engine.vision.results import Result

FORMAT = 1
COLUMNS = ("input", "frame", "index", "label", "score", "x1", "y1", "x2", "y2", "error")

_COCO_CATEGORIES = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
"""COCO's annotations number its 80 classes with gaps."""


def export_results(
    path: Path,
    model: Model,
    results: Sequence[Result],
    selection: Selection,
    progress: Progress = silent,
) -> None:
    """Write `.json`, with an object for each result, or `.csv`, with a row for each finding."""
    check_file_target(path, Originals(model, (r.source for r in results)), (".json", ".csv"))
    records = (result.record(selection) for result in watched(results, path, progress))
    if path.suffix.lower() == ".csv":
        write_csv(path, COLUMNS, (row for record in records for row in _rows(record)))
    else:
        about = {"format": FORMAT, "kind": "results", "model": model.name, **asdict(selection)}
        _write_json(path, {**about, "results": list(records)})


def export_coco(
    path: Path,
    model: Model,
    results: Sequence[Result],
    selection: Selection,
    progress: Progress = silent,
) -> None:
    """Write the list that COCO's evaluation reads, with each picture's `file_name` added."""
    check_predicts(model, "A COCO results file", boxes=True)
    check_file_target(path, Originals(model, (r.source for r in results)), (".json",))
    labels = model.head.labels
    is_coco = len(labels) == 80 and (labels[0], labels[-1]) == ("person", "toothbrush")
    entries = []
    for image_id, result in zip(_image_ids(results), watched(results, path, progress), strict=True):
        record = result.record(selection)
        for found in record.get("detections", ()):
            left, top, right, bottom = found["box"]
            entry = {
                "image_id": image_id,
                "category_id": _COCO_CATEGORIES[found["index"]] if is_coco else found["index"],
                "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                "score": found["score"],
                "file_name": record["input"],
            }
            entries.append(entry | ({"frame": record["frame"]} if "frame" in record else {}))
    _write_json(path, entries)


def watched(results: Sequence[Result], target: Path, progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(results):
        progress(f"Writing {target.name}", done / len(results))
        yield result


def _rows(record: dict[str, Any]) -> list[list[object]]:
    """An input without findings still gets a row, so that every input is accounted for."""
    start = [record["input"], record.get("frame", record.get("item"))]
    return [
        [
            *start,
            found["index"],
            found["label"],
            found["score"],
            *found.get("box", [None] * 4),
            None,
        ]
        for found in record.get("classes") or record.get("detections", ())
    ] or [[*start, *[None] * 7, record.get("error")]]


def _image_ids(results: Sequence[Result]) -> Sequence[int]:
    """The files' names if they are distinct numbers, as in COCO; else their positions from 1."""
    stems = [result.source.path.stem for result in results]
    numbers = [int(stem) for stem in stems if stem.isdecimal()]
    return numbers if len(set(numbers)) == len(results) else range(1, len(results) + 1)


def _write_json(path: Path, content: object) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump(content, file)
        file.write("\n")
