"""`layerscope optimize`: state a goal, and get the variant to ship."""

import json as json_format
import os
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, Overwrite, flag, model_command
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Reports, Target, save_all
from app.interrupts import postponed, reclaim_signals
from engine import Originals
from engine.errors import InputError, OutputError
from engine.wording import duration

if TYPE_CHECKING:
    from engine.variants import ComparedVariant, Optimization

GOAL_MISSED = 1
NOT_SAVED = 2


@model_command
def optimize(
    options: ModelOptions,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A data set, or images or a video without labels."),
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where best.toml and report.html are written.")
    ],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    target: Target = None,
    speed_up: Annotated[
        float | None, flag("How many times as fast it must become.", metavar="X")
    ] = None,
    max_drop: Annotated[
        float | None, flag("How much of the main metric may be lost, from 0 to 1.", metavar="D")
    ] = None,
    calibrate: Annotated[
        list[str] | None, flag("Images for int8. Default: some of DATA.", metavar="INPUT ...")
    ] = None,
    seconds: Annotated[float | None, flag("Stop after about this long.", metavar="N")] = None,
    annotations: Annotated[
        Path | None, flag("The data set's annotations, if they are not found.", metavar="FILE")
    ] = None,
    subset: Annotated[
        str | None, flag("The subset to score. Default: validation.", metavar="NAME")
    ] = None,
    batch: Batch = None,
    json: Annotated[bool, flag("Print one object, and nothing else.", "--json")] = False,
    report: Reports = None,
    overwrite: Overwrite = False,
) -> int:
    """Find the input size, precision and kernels that meet a goal."""
    from engine.reports import REPORT
    from engine.variants import Goal, check_result_folder, check_searchable, read_images, search
    from engine.vision import takes_pixels

    goal = Goal(target, speed_up, max_drop)
    reports = list(report or ())
    calibration = list(calibrate or ())
    for name in more or ():  # The parser treats an option's extra values as arguments.
        if report and Path(name).suffix.lower() in REPORT.suffixes:
            reports.append(Path(name))
        elif calibrate:
            calibration.append(name)
        else:
            raise InputError(f"optimize takes MODEL, DATA and FOLDER, and {name} is one too many.")

    model = options.load()
    original = options.on_device(model, batch)
    # As in `run` and `evaluate`, the device normalises the pixels.
    original = replace(original, variant=original.variant.with_options(pixels=takes_pixels(model)))
    check_searchable(original, seconds)
    with progress_bar() as progress:
        images = read_images(
            model, data, calibration, progress, annotations=annotations, subset=subset
        )
    inputs = [*model.files.paths, *images.files]
    check_result_folder(folder, inputs, overwrite)
    for path in reports:
        Originals(inputs).protect(path)
        REPORT.check(path, overwrite, make_folder=path.absolute().parent == folder.absolute())

    updates = _Updates()
    try:
        with progress_bar() as progress:
            result = search(original, images, goal, seconds, progress, updates.add)
    except KeyboardInterrupt:
        if updates.latest:
            with suppress(OSError):  # The terminal may have been closed.
                _finish(updates.latest, folder, reports, overwrite, json)
        raise
    return _finish(result, folder, reports, overwrite, json)


class _Updates:
    """Says what each variant gave as soon as it has been measured."""

    def __init__(self) -> None:
        self.latest: Optimization | None = None

    def add(self, result: "Optimization") -> None:
        if not self.latest:
            reclaim_signals()
        known = len(self.latest.measured) if self.latest else 0
        self.latest = result
        for row in result.measured[known:]:
            say(_line(row))


def _line(row: "ComparedVariant") -> str:
    from engine.variants import metric_title

    assert row.score
    accuracy = row.dropped or f"{metric_title(row.score)} {row.score.value:.3f}"
    speed = f"{duration(row.latency_ms)}, {row.speed_up:.2f}x"
    return f"{row.measurement.number:3}. {row.name}: {speed}, {accuracy}"


def _finish(
    result: "Optimization", folder: Path, reports: list[Path], overwrite: bool, as_json: bool
) -> int:
    """Save and print a result, and return the exit status."""
    from engine.variants import DEFINITION_NAME, save_result, write_search_report

    status = 0
    with postponed():
        try:
            for path in save_result(result, folder, overwrite):
                say(f"Saved {path}")
        except OutputError as error:
            say(f"{error} The measurements are kept, so another run will be quick.")
            status = NOT_SAVED
    write = partial(write_search_report, result, overwrite=overwrite)
    status = save_all((path, write) for path in reports) or status

    for note in result.notes:
        say(f"Note: {note}")
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _print(result)
    if as_json:
        print(json_format.dumps(result.as_dict()))
    definition = folder / DEFINITION_NAME
    if result.best and not status:
        say(f"Every command takes {definition} as its model, and `layerscope export` ships it.")
    elif os.path.exists(definition):
        say(f"Warning: {definition} is from an earlier run.")
    return status or (0 if result.best else GOAL_MISSED)


def _print(result: "Optimization") -> None:
    print()
    print_table(result.table())
    print_lines([result.summary])
    for row in [result.best] if result.best else result.nearest:
        figures = result.key_figures(row)
        width = max(len(str(figure)) for figure in figures)
        heading = [] if result.best else [f"{row.measurement.number}. {row.name}"]
        print_lines(["", *heading, *(f"  {x!s:{width}}  {x.caption}" for x in figures)])
