"""`layerscope profile`: where the time goes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, model_command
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
) -> int:
    """Time every step of a model, and write reports."""
    from engine.analysis import measure, reports
    from engine.analysis.inputs import first_source, sample_of
    from engine.vision.exports.checks import Originals

    exports = dict(map(_chart_export, chart or ()))
    # `--report a.json a.html` names two reports, and the parser takes the second for an input.
    more = [name for name in files or () if report and Path(name).suffix.lower() in reports.WRITERS]
    inputs = [name for name in files or () if name not in more]
    if len(inputs) > 1:
        raise InputError(f"profile takes one input, but got {len(inputs)}: {', '.join(inputs)}.")
    for path in map(Path, [*(report or ()), *more]):
        reports.check_report_name(path)
        exports[path] = reports.write_report
    if trace:
        if trace.resolve() in map(Path.resolve, exports):
            raise InputError(f"--trace needs a file of its own, and {trace} is named twice.")
        exports[trace] = reports.write_trace
    given = first_source(inputs[0]) if inputs else None
    model = options.load()
    Originals(model, [given] if given else []).protect(*exports)
    sample_of(model, given)  # A bad input is refused before the kernels are built.
    with options.compile(model, batch=batch) as network, progress_bar() as progress:
        measured = measure.profile(network, given, runs=runs, baseline=baseline, progress=progress)
    _print(measured)
    status = 0
    for path, export in exports.items():
        try:
            export(measured, path)
            say(f"Saved {path}")
        except OutputError as error:
            say(str(error))
            status = 2
    return status


def _chart_export(text: str) -> tuple[Path, Callable[["Profile", Path], None]]:
    from engine.analysis.reports.charts import PROFILE_CHARTS, check_chart_name, write_chart

    name, _, file = text.partition("=")
    if name not in PROFILE_CHARTS or not file:
        names = ", ".join(PROFILE_CHARTS)
        raise InputError(f"--chart takes NAME=FILE, such as layers=layers.png. Names: {names}.")
    check_chart_name(Path(file))
    return Path(file), partial(write_chart, PROFILE_CHARTS[name])


def _print(measured: "Profile") -> None:
    from engine.analysis import account, tables
    from engine.analysis.findings import findings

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
