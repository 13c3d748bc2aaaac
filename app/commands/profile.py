"""`layerscope profile`: where the time goes."""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions, model_command
from app.commands.printing import print_lines, print_table
from engine.errors import InputError, OutputError

if TYPE_CHECKING:
    from engine.analysis.profile import Profile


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
    batch: Annotated[int, typer.Option(min=1, metavar="N", help="Images a run.")] = 1,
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
) -> int:
    """Time every step of a model, and write reports."""
    from engine.analysis import measure, reports
    from engine.analysis.inputs import first_source, sample_of

    exports: list[Callable[[Profile], None]] = [_chart_writer(text) for text in chart or ()]
    inputs, paths = list(files or ()), list(report or ())
    while report and inputs and Path(inputs[-1]).suffix.lower() in reports.WRITERS:
        paths.append(Path(inputs.pop()))  # `--report a.json a.html` names two reports.
    if len(inputs) > 1:
        raise InputError(f"profile takes one input, but got {len(inputs)}: {', '.join(inputs)}.")
    for path in paths:
        reports.check_report_name(path)
        exports.append(partial(reports.write_report, path=path))
    if trace:
        exports.append(partial(reports.write_trace, path=trace))
    given = first_source(inputs[0]) if inputs else None
    model = options.load()
    sample_of(model, given)  # A bad input is refused before the kernels are built.
    with options.compile(model, batch=batch) as network, progress_bar() as progress:
        measured = measure.profile(network, given, runs=runs, baseline=baseline, progress=progress)
    _print(measured)
    status = 0
    for export in exports:
        try:
            export(measured)
        except OutputError as error:
            say(str(error))
            status = 2
    return status


def _chart_writer(text: str) -> Callable[["Profile"], None]:
    from engine.analysis.reports.charts import PROFILE_CHARTS, check_chart_name, write_chart

    name, _, file = text.partition("=")
    if name not in PROFILE_CHARTS or not file:
        names = ", ".join(PROFILE_CHARTS)
        raise InputError(f"--chart takes NAME=FILE, such as layers=layers.png. Names: {names}.")
    check_chart_name(Path(file))
    return partial(write_chart, PROFILE_CHARTS[name], path=Path(file))


def _print(measured: "Profile") -> None:
    from engine.analysis import account, tables
    from engine.analysis.findings import findings

    for table in (
        tables.steps_table(measured).filled(),
        tables.kinds_table(measured),
        tables.wins_table(measured),
        tables.memory_table(*astuple(measured.memory)),
        tables.account_table("Paid once", account.first_run(measured)),
        tables.account_table("Every run", account.steady_state(measured)),
    ):
        if table.rows:
            print_table(table)
    print_lines([measured.title, *findings(measured)])
    for warning in measured.warnings:
        say(f"Warning: {warning}")
