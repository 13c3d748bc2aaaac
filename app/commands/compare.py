"""`layerscope compare`, which lists JSON reports in one table and checks them against limits."""

import json as json_format
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.commands.console import say
from app.commands.options import Overwrite, Verbose, flag
from app.commands.printing import print_lines, print_table
from app.commands.reporting import Target, fraction_flag, save_all
from engine import Originals
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.profiling import Comparison, Profile

_IMAGES_PRINTED = 10
"""This many lost images are listed, and as many gained ones. --json has them all."""


def compare(
    a: Annotated[Path, typer.Argument(metavar="A.json", help="The report to compare against.")],
    others: Annotated[list[Path], typer.Argument(metavar="B.json ...", help="The other reports.")],
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 if a latency is more than this above A's."),
    ] = None,
    max_drop: Annotated[
        float | None, fraction_flag("Exit 1 if a score is more than this below A's.", "D")
    ] = None,
    target: Target = None,
    json: Annotated[bool, flag("Print one object, and nothing else.", "--json")] = False,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them as .png or .svg.")
    ] = None,
    report: Annotated[Path | None, flag("Write a page of it.", metavar="FILE.html")] = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> int:
    """Compare the JSON reports of profile or evaluate."""
    from engine import profiling, reports
    from engine.reports import charts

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
    limits = reports.Limits(max_drop, fail_above)
    failures = [
        limits.failures(each, "B" if is_pair else path.name)
        for path, each in zip(others, comparisons, strict=True)
    ]
    variants = profiles if scored or target or not is_pair else []
    if json:
        files = [str(path) for path in (a, *others)]
        print(json_format.dumps(reports.comparison_record(files, comparisons, failures)))
    else:
        _print_tables(pair if is_pair else None, variants, with_layers=not scored)
    evidence = reports.Evidence(baseline=pair.a, variants=variants)
    draw = partial(charts.write_chart, charts.draw_comparison, pair, overwrite=overwrite)
    if scored:
        draw = partial(charts.write_chart, charts.draw_decision, profiles, overwrite=overwrite)
    page = partial(reports.write_report, pair.b, overwrite=overwrite, evidence=evidence)
    status = save_all((path, write) for path, write in ((chart, draw), (report, page)) if path)
    for sentences in failures:
        for sentence in sentences:
            say(sentence)
    return status or int(any(failures))


def _print_tables(pair: "Comparison | None", variants: "list[Profile]", with_layers: bool) -> None:
    from engine import reports
    from engine.reports import tables

    if pair:
        layers = [tables.comparison_table(pair), tables.totals_table(pair)] if with_layers else []
        for table in *layers, reports.setup_changes(pair.a, pair.b):
            if table.rows:
                print_table(table)
        print_lines([*pair.title.splitlines(), *pair.notes, str(pair)])
    if variants:
        if pair:
            print()
        print_table(reports.decision_table(variants))
        print_lines(reports.decision(variants))
    changes = reports.changes_between(pair.a.score, pair.b.score) if pair else None
    if changes:
        print()
        print_table(changes.classes_table())
        if changes.images:
            print_table(changes.images_table(_IMAGES_PRINTED))
        print_lines([changes.images_sentence()])
