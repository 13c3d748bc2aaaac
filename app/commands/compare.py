"""`layerscope compare`: JSON reports in one table, and two of them layer by layer."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import say
from app.commands.options import Overwrite, Verbose, flag
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Target, save_all
from engine import Originals
from engine.errors import InputError


def compare(
    a: Annotated[Path, typer.Argument(metavar="A.json", help="The report to compare against.")],
    others: Annotated[list[Path], typer.Argument(metavar="B.json ...", help="The other reports.")],
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 if a latency is more than this above A's."),
    ] = None,
    target: Target = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them as .png or .svg.")
    ] = None,
    report: Annotated[Path | None, flag("Write a page of it.", metavar="FILE.html")] = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> int:
    """Compare the JSON reports of profile or evaluate."""
    from engine import profiling, reports
    from engine.reports import charts, tables

    if fail_above is not None and not math.isfinite(fail_above):
        raise InputError(f"--fail-above takes a percentage, such as 10, not {fail_above}.")
    if report and not reports.is_page(report):
        raise InputError(f"compare's --report is a page, so its name ends in .html: {report}")
    Originals([a, *others]).check([(chart, charts.CHART), (report, reports.REPORT)], overwrite)
    read = [reports.read_report(path) for path in (a, *others)]
    profiles = [replace(each, target_ms=target or read[0].target_ms) for each in read]
    comparisons = [profiling.compare(profiles[0], each) for each in profiles[1:]]
    pair = comparisons[-1]
    is_pair = len(others) == 1
    scored = sum(each.score is not None for each in profiles) > 1
    if chart and not is_pair and not scored:
        raise InputError(
            "--chart draws two reports' layers, or the accuracies of evaluate's reports."
        )
    if is_pair:
        layers = [] if scored else [tables.comparison_table(pair), tables.totals_table(pair)]
        for table in *layers, reports.setup_changes(pair.a, pair.b):
            if table.rows:
                print_table(table)
        print_lines([*pair.title.splitlines(), *pair.notes, str(pair)])
    variants = profiles if scored or target or not is_pair else []
    if variants:
        if is_pair:
            print()
        print_table(reports.decision_table(variants))
        print_lines(reports.decision(variants))
    evidence = reports.Evidence(baseline=pair.a, variants=variants)
    draw = partial(charts.write_chart, charts.draw_comparison, pair, overwrite=overwrite)
    if scored:
        draw = partial(charts.write_chart, charts.draw_decision, profiles, overwrite=overwrite)
    page = partial(reports.write_report, pair.b, overwrite=overwrite, evidence=evidence)
    status = save_all((path, write) for path, write in ((chart, draw), (report, page)) if path)
    for path, each in zip(others, comparisons, strict=True):
        if fail_above is not None and round(each.change, 9) > fail_above:
            name = "B" if is_pair else path.name
            say(f"{name} is {each.change:.1f}% slower than A, and the limit is {fail_above:g}%.")
            status = status or 1
    return status
