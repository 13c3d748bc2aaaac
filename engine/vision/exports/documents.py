"""All results in one file of JSON or CSV."""

import json
from collections.abc import Sequence
from pathlib import Path

from engine.overwriting import FileKind, marked
from engine.progress import Progress
from engine.spreadsheet import write_csv
from engine.vision.exports.base import Export, Job, watched, write_list
from engine.vision.parts import Boxes, Selection
from engine.vision.results import Result

FORMAT = 1
COLUMNS = ("input", "frame", "index", "label", "score", "x1", "y1", "x2", "y2", "error")
_FILE = FileKind(
    "a file of results",
    (".json", ".csv"),
    marked(
        rb'\{"format": \d+, "kind": "results"|\xef\xbb\xbf' + ",".join(COLUMNS).encode() + rb"\r\n"
    ),
)


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    """`.json` has an object for each result, and `.csv` a row for each finding."""
    selection, each = job.selection, watched(results, path, progress)
    with _FILE.writing(path, job.overwrite) as draft:
        if path.suffix.lower() == ".csv":
            write_csv(draft, COLUMNS, (row for result in each for row in _rows(result, selection)))
            return []
        found = (result.prediction.part(Boxes) for result in results if result.prediction)
        boxes = next(filter(None, found), None)
        iou = boxes.iou(selection) if boxes else selection.iou or selection.usual_iou
        about = {"format": FORMAT, "kind": "results", "model": job.model.name}
        about |= {"top": selection.top, "threshold": selection.threshold, "iou": iou}
        records = (result.record(selection) for result in each)
        write_list(draft, records, f'{json.dumps(about)[:-1]}, "results": ', "}")
    return []


def _rows(result: Result, selection: Selection) -> list[list[object]]:
    """An input without findings still gets a row, so that every input is accounted for."""
    start = [result.source.file, result.source.number]
    remark = result.error or (result.warning and f"Warning: {result.warning}")
    rows: list[list[object]] = []
    for found in result.findings(selection):
        box = [round(edge, 2) for edge in found.box] if found.box else [None] * 4
        rows.append([*start, *found.record().values(), *box, None])
    return rows or [[*start, *[None] * 7, remark]]


RESULTS = Export("A file of results", _FILE, _write, live=True)
