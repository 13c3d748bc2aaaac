"""Results on standard output, as text or as one JSON list."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from app.commands.console import plain, say
from app.commands.printing import print_table
from engine.checking import Statistics
from engine.graph import Array, show
from engine.model import Model, Selection
from engine.tables import Cell, Column, Table
from engine.vision import Confusion, CropResult, Finding, Grid, NextStage, Result

Printer = Callable[[Result], None]

_WIDEST_MATRIX = 20
_MOST_VALUES = 12


@contextmanager
def json_printer(model: Model, selection: Selection) -> Iterator[Printer]:
    """Yield a function that prints one object a line. The list is closed even after an error."""
    # A line waits until it is known whether a comma follows: half a line would mix with messages.
    held = ""

    def print_result(result: Result) -> None:
        nonlocal held
        record = result.record(selection)
        if result.layers:
            record["layers"] = [_describe(*named) for named in result.layers.items()]
        _say_problem(model, result)
        if held:
            print(f" {held},")
        held = json.dumps(record)

    print("[")
    try:
        yield print_result
    finally:
        print(f" {held}\n]", flush=True)


@contextmanager
def text_printer(model: Model, selection: Selection) -> Iterator[Printer]:
    def print_result(result: Result) -> None:
        _say_problem(model, result)
        lines = [] if result.error else _findings(model, result, selection)
        lines += [f"layer {_tensor_line(*named)}" for named in result.layers.items()]
        if lines:
            print(plain("\n  ".join([result.source.name, *lines])), flush=True)

    yield print_result


def print_confusion(matrix: Confusion) -> None:
    """Print the confusion matrix and the accuracy. With many classes, list its nonzero cells."""
    counts = list(zip(matrix.rows, matrix.counts, strict=True))
    rows: list[list[Cell]]
    if len(matrix.columns) <= _WIDEST_MATRIX:
        predicted = [Column(name, "d") for name in matrix.columns]
        columns = [Column("True \\ predicted"), *predicted, Column("Right", ".1%")]
        rows = [[name, *row, row[n] / sum(row)] for n, (name, row) in enumerate(counts)]
    else:
        columns = [Column("True"), Column("Predicted"), Column("Count", "d")]
        rows = [[*cell, len(sources)] for cell, sources in sorted(matrix.cells.items())]
    print()
    print_table(Table(columns, rows))
    if matrix.skipped:
        print(f"Left out: {matrix.skipped:,} that failed or lie in no class's folder")
    print(f"Accuracy: {matrix.accuracy:.1%} ({matrix.correct:,} of {matrix.total:,})")


def _say_problem(model: Model, result: Result) -> None:
    problem = result.error or (None if model.timing_only else result.warning)
    if problem:
        is_named = result.source.file in problem
        say(problem if is_named else f"{result.source.name}: {problem}")


def _findings(model: Model, result: Result, selection: Selection) -> list[str]:
    if model.timing_only:
        return [f"{name}  {show(shape)}" for name, shape in result.shapes.items()]
    findings = result.findings(selection)
    if not (result.prediction and result.prediction.record(findings)):
        if result.prediction and result.size and (grid := Grid.of(model, result.size)):
            return [f"blended from {len(grid):,} tiles of {show(grid.tile_size)}"]
        return [_tensor_line(*named) for named in result.outputs.items()]
    stage = result.prediction.part(NextStage)
    width = max((len(finding.name) for finding in findings), default=0)
    lines = []
    for finding in findings:
        lines.append(_finding_line(finding, width))
        if stage and (crop := stage.of(finding)):
            lines += [f"  then {line}" for line in _crop_lines(crop)]
    return lines or result.prediction.summary(findings, selection).splitlines()


def _crop_lines(crop: CropResult) -> list[str]:
    """Format the next stage's result for a crop. For a classifier, that is its best class."""
    if crop.result.error:
        return [f"failed: {crop.result.error}"]
    lines = []
    for finding in crop.main_findings:
        lines.append(_finding_line(finding) + (f"  then {finding.then}" if finding.then else ""))
    if lines and not (crop.answer or crop.findings[0].box):
        lines[0] += f"  ({crop.caption})"
    shapes = (f"{name}  {show(shape)}" for name, shape in crop.result.shapes.items())
    return lines or ([crop.caption] if crop.caption else [*shapes])


def _finding_line(finding: Finding, width: int = 0) -> str:
    line = f"{finding.score:.4f}  {finding.label}"
    if finding.box:
        edges = ", ".join(f"{edge:.0f}" for edge in finding.box)
        line = f"{finding.score:.4f}  {finding.name:{width}}  [{edges}]"
    return line


def _describe(name: str, tensor: Array) -> dict[str, Any]:
    facts = Statistics.of(tensor)
    measures = {"min": facts.min, "max": facts.max, "mean": facts.mean}
    return {
        "name": name,
        "shape": list(tensor.shape),
        **{key: None if math.isnan(value) else value for key, value in measures.items()},
        "nan": facts.nans,
        "infinite": facts.infinities,
    }


def _tensor_line(name: str, tensor: Array) -> str:
    if tensor.size <= _MOST_VALUES:
        return "  ".join([name, show(tensor.shape), *(f"{value:.6g}" for value in tensor.flat)])
    facts = _describe(name, tensor)
    values = [f"{key} {facts[key]:.6g}" for key in ("min", "max", "mean") if facts[key] is not None]
    values += [f"{key} {facts[key]:,}" for key in ("nan", "infinite") if facts[key]]
    return "  ".join([name, show(tensor.shape), *values])
