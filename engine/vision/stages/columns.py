"""The columns that a next stage adds to a table of results. Their headings start with `then_`."""

from collections.abc import Iterator, Sequence

from engine.model import Model
from engine.vision.parts import Finding
from engine.vision.results import Result
from engine.vision.stages.part import CropResult, NextStage

_EDGES = "x1", "y1", "x2", "y2"
_ALWAYS = "index", "label", "score", *_EDGES, "error"


def next_stage_headings(model: Model, results: Sequence[Result]) -> list[str]:
    """Return the headings for a model's next stage, or none if it has no such stage."""
    if not model.then:
        return []
    predictions = filter(None, (crop.result.prediction for crop in _crops(results)))
    numbers = next((list(prediction.columns()) for prediction in predictions), [])
    third_stage = ["then"] if model.then.model.then else []
    return [f"then_{name}" for name in (*_ALWAYS, *third_stage, *numbers)]


def next_stage_cells(result: Result, finding: Finding) -> list[dict[str, object]]:
    """Return a detection's cells by heading: one row, or one for each object in its crop."""
    stage = result.prediction.part(NextStage) if result.prediction else None
    crop = stage.of(finding) if stage else None
    if not crop:
        return [{}]
    numbers = crop.result.prediction.columns() if crop.result.prediction else {}
    rows: list[dict[str, object]] = []
    for found in crop.main_findings:
        box = dict(zip(_EDGES, (round(edge, 2) for edge in found.box or ()), strict=False))
        rows.append(found.record() | box | {"then": found.then})
    shared = {"error": crop.result.error, **numbers}
    return [{f"then_{key}": cell for key, cell in (row | shared).items()} for row in rows or [{}]]


def _crops(results: Sequence[Result]) -> Iterator[CropResult]:
    for result in results:
        stage = result.prediction.part(NextStage) if result.prediction else None
        if stage:
            yield from stage.crops.values()
