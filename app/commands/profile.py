"""`layerscope profile`: where the time goes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import engine
from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, Overwrite, model_command
from app.commands.printing import print_lines, print_table
from engine.errors import InputError, OutputError

if TYPE_CHECKING:
    from engine.analysis import Profile


@model_command
def profile(
    options: ModelOptions,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]", help="With a picture, the host's work is timed too."),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: about 4 seconds' worth.")
    ] = None,
    batch: Batch = 1,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also time it on the CPU without OpenCL.")
    ] = False,
    report: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="One or more .json, .csv, .html.")
    ] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="For Perfetto.")] = None,
    chart: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE",
            help="layers, timeline, roofline or latency, as .png or .svg; repeatable.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> int:
    """Time every step of a model, and write reports."""
    from engine.analysis import CHART, first_source, reports, sample_of
    from engine.vision import originals, takes_pixels

    # `--report a.json a.html` names two reports, and the parser takes the second for an input.
    more = [n for n in files or () if report and Path(n).suffix.lower() in reports.REPORT.suffixes]
    inputs = [name for name in files or () if name not in more]
    if len(inputs) > 1:
        raise InputError(f"profile takes one input, but got {len(inputs)}: {', '.join(inputs)}.")
    exports = [(path, CHART, write) for path, write in map(_chart_export, chart or ())]
    exports += [(Path(p), reports.REPORT, reports.write_report) for p in [*(report or ()), *more]]
    exports += [(trace, reports.TRACE, reports.write_trace)] if trace else []
    sources = [first_source(name) for name in inputs]
    model, given = options.load(), next(iter(sources), None)
    originals(model, sources).check([(path, kind) for path, kind, _ in exports], overwrite)
    sample_of(model, given)  # A bad input is refused before the kernels are built.
    pixels = bool(sources) and takes_pixels(model, sources)
    with options.compile(model, batch=batch, pixels=pixels) as network, progress_bar() as progress:
        measured = engine.profile(network, given, runs=runs, baseline=baseline, progress=progress)
    status = 0
    for path, _, write in exports:
        try:
            write(measured, path, overwrite)
            say(f"Saved {path}")
        except OutputError as error:
            say(str(error))
            status = 2
    _print(measured)
    return status


def _chart_export(text: str) -> tuple[Path, Callable[["Profile", Path, bool], None]]:
    from engine.analysis import PROFILE_CHARTS, write_chart

    name, _, file = text.partition("=")
    if name not in PROFILE_CHARTS or not file:
        names = ", ".join(PROFILE_CHARTS)
        raise InputError(f"--chart takes NAME=FILE, such as layers=layers.png. Names: {names}.")
    return Path(file), partial(write_chart, PROFILE_CHARTS[name])


def _print(measured: "Profile") -> None:
    from engine.analysis import account, findings, tables

    for table in (
        tables.steps_table(measured).filled(),
        tables.kinds_table(measured),
        tables.wins_table(measured),
        tables.memory_table(measured.memory),
        tables.account_table("Paid once", account.first_run(measured)),
        tables.account_table("Every run", account.steady_state(measured)),
    ):
        if table.rows:
            print_table(table)
    print_lines([measured.title, *findings(measured)])
    for warning in measured.warnings:
        say(f"Warning: {warning}")
