"""`layerscope profile`: where the time goes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import engine
from app.commands.console import progress_bar, say
from app.commands.options import (
    Batch,
    ModelOptions,
    Overwrite,
    compile_variant,
    flag,
    model_command,
)
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Reports, Target, save_all
from engine import Progress
from engine.errors import Error, InputError
from engine.runtime import Network
from engine.variants import LoadedVariant

if TYPE_CHECKING:
    from engine.profiling import Profile, Tried
    from engine.reports import Evidence
    from engine.vision import Source


@model_command
def profile(
    options: ModelOptions,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]", help="With an image, the host's work is timed too."),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: about 4 seconds' worth.")
    ] = None,
    seconds: Annotated[
        float | None, flag("Time for this long, and watch for throttling.", metavar="N")
    ] = None,
    batch: Batch = None,
    objects: Annotated[
        int | None, flag("With --then: state the latency for N objects.", metavar="N")
    ] = None,
    target: Target = None,
    attempt: Annotated[bool, flag("Measure what the advice proposes.", "--try")] = False,
    verify: Annotated[bool, flag("Also verify the device's results.", "--verify")] = False,
    compare: Annotated[
        Path | None, flag("An earlier report to compare with.", metavar="FILE.json")
    ] = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also time it on the CPU without OpenCL.")
    ] = False,
    report: Reports = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a trace for Perfetto.")
    ] = None,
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
    from engine import reports
    from engine.reports import CHART, Evidence, read_report
    from engine.runtime import sample_of, sample_results
    from engine.vision import find_sources, group_sources, originals, takes_pixels

    if runs and seconds is not None:
        raise InputError("--seconds takes the place of --runs. Give one of them.")
    earlier = read_report(compare) if compare else None

    # `--report a.json a.html` names two reports, and the parser takes the second for an input.
    more = [n for n in files or () if report and Path(n).suffix.lower() in reports.REPORT.suffixes]
    inputs = [name for name in files or () if name not in more]
    exports = [(path, CHART, write) for path, write in map(_chart_export, chart or ())]
    exports += [(Path(p), reports.REPORT, reports.write_report) for p in [*(report or ()), *more]]
    if trace:
        exports.append((trace, reports.TRACE, reports.write_trace))
    sources = find_sources(inputs)
    model = options.load()
    sources = group_sources(model, sources)
    if len(inputs) > 1 + (len(sources[0].companions) if sources else 0):
        raise InputError(f"profile takes one input, but got {len(inputs)}: {', '.join(inputs)}.")
    given = next(iter(sources), None)
    originals(model, sources).check([(path, kind) for path, kind, _ in exports], overwrite)
    sample_of(model, given)  # A bad input is refused before the kernels are built.
    pixels = bool(sources) and takes_pixels(model, sources[:1])
    loaded = options.on_device(model, batch)
    with compile_variant(loaded, pixels=pixels) as network, progress_bar() as progress:
        measured = engine.profile(
            network,
            given,
            runs=runs,
            sustained=seconds,
            baseline=baseline,
            objects=objects,
            progress=progress,
        )
        measured = replace(measured, target_ms=target)
        if attempt:
            measured = replace(measured, tried=_try(loaded, network, measured, sources, progress))
        verdict = engine.verify(network, given, progress=progress) if verify else None
        has_page = any(reports.is_page(path) for path, _, _ in exports)
        evidence = Evidence(sample_results(network, sources) if has_page else (), verdict, earlier)
    extras = {reports.REPORT: {"evidence": evidence}}
    status = save_all(
        (path, partial(write, measured, overwrite=overwrite, **extras.get(kind, {})))
        for path, kind, write in exports
    )
    _print(measured, evidence)
    return status or int(measured.exceeds_target or bool(verdict and not verdict.passed))


def _try(
    loaded: LoadedVariant,
    network: Network,
    measured: "Profile",
    sources: Sequence["Source"],
    progress: Progress,
) -> tuple["Tried", ...]:
    """Measure each change that the advice proposes, except tuning, which takes too long."""
    from engine.reports import advise
    from engine.variants import try_change

    tried = []
    for change in (each.change for each in advise(measured)):
        if change and not change.tune:
            try:
                tried.append(try_change(loaded, network, change, sources, progress).tried)
            except Error as error:
                say(f"Trying {change.title} failed. {error}")
    return tuple(tried)


def _chart_export(text: str) -> tuple[Path, Callable[..., None]]:
    from engine.reports import PROFILE_CHARTS, write_chart

    name, _, file = text.partition("=")
    if name not in PROFILE_CHARTS or not file:
        names = ", ".join(PROFILE_CHARTS)
        raise InputError(f"--chart takes NAME=FILE, such as layers=layers.png. Names: {names}.")
    return Path(file), partial(write_chart, PROFILE_CHARTS[name])


def _print(measured: "Profile", evidence: "Evidence") -> None:
    from engine.profiling import compare
    from engine.reports import advise, findings, growth_table, stages_table, tables

    for number, stage in reversed([*enumerate(measured.chain, 1)] if measured.then else []):
        print_lines([f"Stage {number}: {stage.model.name}"])
        if stage is not measured:
            print_table(tables.steps_table(stage).filled())
    for table in (
        tables.steps_table(measured).filled(),
        tables.kinds_table(measured),
        tables.headroom_table(measured),
        tables.memory_table(measured.memory),
        *tables.breakdown_tables(measured)[::-1],
        stages_table(measured),
        growth_table(measured),
    ):
        if table.rows:
            print_table(table)
    print_lines([measured.title, *findings(measured), "", *(a.text for a in advise(measured))])
    if evidence.baseline:
        print_lines(
            [
                f"This is B, and A is {evidence.baseline.title}.",
                str(compare(evidence.baseline, measured)),
            ]
        )
    print_lines(evidence.verdict.sentences() if evidence.verdict else ())
    for warning in measured.warnings:
        say(f"Warning: {warning}")
