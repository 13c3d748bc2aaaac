"""Save all the results of a run in one JSON or CSV file."""

import json
from collections.abc import Sequence
from pathlib import Path

from engine.overwriting import FileKind
from engine.progress import Progress
from engine.spreadsheet import write_csv
from engine.vision.exports.base import Export, Job, history_of, with_progress, write_list
from engine.vision.parts import Boxes, Selection
from engine.vision.results import Result
from engine.vision.stages.columns import next_stage_cells, next_stage_headings

FORMAT = 1
COLUMNS = ("input", "frame", "index", "label", "score", "x1", "y1", "x2", "y2", "error")
_TRACK = "track"
"""With tracking, this column follows the usual ones."""
_FILE = FileKind(
    "results",
    "a file of results",
    (".json", ".csv"),
    signature=",".join(COLUMNS).encode("utf-8-sig"),
)


def _write(path: Path, job: Job, results: Sequence[Result], progress: Progress) -> list[str]:
    """Write JSON with an object for each result, or CSV with a row for each finding."""
    selection = job.selection
    in_turn = with_progress(results, path, progress)
    with _FILE.writing(path, job.overwrite, history=history_of(results)) as draft:
        if path.suffix.lower() == ".csv":
            further = next((list(x.prediction.columns()) for x in results if x.prediction), [])
            if job.model.track:
                further.insert(0, _TRACK)
            later = next_stage_headings(job.model, results)
            rows = (row for result in in_turn for row in _rows(result, selection, further, later))
            write_csv(draft, (*COLUMNS, *further, *later), rows)
        else:
            opening = json.dumps(_header(job, results)).removesuffix("}") + ', "results": '
            write_list(draft, (result.record(selection) for result in in_turn), opening, "}")
    return []


def _header(job: Job, results: Sequence[Result]) -> dict[str, object]:
    """Return the members of the JSON document that come before its list of results."""
    selection = job.selection
    parts = (result.prediction.part(Boxes) for result in results if result.prediction)
    boxes = next(filter(None, parts), None)
    return {
        "format": FORMAT,
        "kind": "results",
        "model": job.model.name,
        "top": selection.top,
        "threshold": selection.threshold,
        **({"thresholds": dict(selection.thresholds)} if selection.thresholds else {}),
        "iou": boxes.iou(selection) if boxes else selection.iou or selection.usual_iou,
    }


def _rows(
    result: Result, selection: Selection, further: Sequence[str], later: Sequence[str]
) -> list[list[object]]:
    """Return a result's rows. An input without findings gets one too, so that none is missing."""
    start = [result.source.file, result.source.number]
    numbers = result.prediction.columns() if result.prediction else {}
    rows: list[list[object]] = []
    for found in result.findings(selection):
        box = [round(edge, 2) for edge in found.box] if found.box else [None] * 4
        own = {_TRACK: found.track, **numbers}
        row = [*start, *found.record().values(), *box, None, *map(own.get, further)]
        rows += [[*row, *map(cells.get, later)] for cells in next_stage_cells(result, found)]
    if rows:
        return rows
    remark = result.error or (result.warning and f"Warning: {result.warning}")
    blanks = [None] * (len(COLUMNS) - len(start) - 1)
    return [[*start, *blanks, remark, *map(numbers.get, further), *[None] * len(later)]]


RESULTS = Export("A file of results", _FILE, _write, live=True)
