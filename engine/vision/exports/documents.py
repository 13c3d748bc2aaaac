"""All results in one file: JSON, CSV or COCO's results format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from engine.model import Model
from engine.progress import Progress, silent
from engine.spreadsheet import write_csv
from engine.storage import replacing
from engine.vision.exports.checks import Originals, check_file_target, check_predicts
from engine.vision.predictions import Selection
from engine.vision.results import Record, Result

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
        _write_list(path, records, f'{json.dumps(about)[:-1]}, "results": ', "}")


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
    numbered = zip(_image_ids(results), watched(results, path, progress), strict=True)
    records = ((image_id, result.record(selection)) for image_id, result in numbered)
    _write_list(path, (e for pair in records for e in _coco_entries(*pair, model.head.labels)))


def watched(results: Sequence[Result], target: Path, progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(results):
        progress(f"Writing {target.name}", done / len(results))
        yield result


def _rows(record: Record) -> list[list[object]]:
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


def _coco_entries(image_id: int, record: Record, labels: tuple[str, ...]) -> Iterator[Record]:
    is_coco = len(labels) == 80 and (labels[0], labels[-1]) == ("person", "toothbrush")
    for found in record.get("detections", ()):
        left, top, right, bottom = found["box"]
        yield {
            "image_id": image_id,
            "category_id": _COCO_CATEGORIES[found["index"]] if is_coco else found["index"],
            "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
            "score": found["score"],
            "file_name": record["input"],
        } | ({"frame": record["frame"]} if "frame" in record else {})


def _image_ids(results: Sequence[Result]) -> Sequence[int]:
    """The files' names if they are distinct numbers, as in COCO; else their positions from 1."""
    stems = [result.source.path.stem for result in results]
    numbers = [int(stem) for stem in stems if stem.isdecimal()]
    return numbers if len(set(numbers)) == len(results) else range(1, len(results) + 1)


def _write_list(path: Path, records: Iterable[Record], before: str = "", after: str = "") -> None:
    """A JSON list with one object a line, which is never in memory as a whole."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f"{before}[")
        for number, record in enumerate(records):
            file.write(f"{',' if number else ''}\n {json.dumps(record)}")
        file.write(f"\n]{after}\n")
