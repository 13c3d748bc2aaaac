"""`layerscope compare`: two JSON reports, layer by layer."""

import math
from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import say
from app.commands.options import Overwrite, Verbose
from app.commands.printing import print_lines, print_table
from engine import Originals
from engine.errors import InputError


def compare(
    a: Annotated[Path, typer.Argument(metavar="A.json", help="The report to compare against.")],
    b: Annotated[Path, typer.Argument(metavar="B.json", help="The newer report.")],
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 if B's latency is more than this above A's."),
    ] = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw both as .png or .svg.")
    ] = None,
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> int:
    """Compare two profiles' JSON reports, layer by layer."""
    from engine.analysis import (
        charts,
        compare as compare_profiles,
        read_report,
        setup_changes,
        tables,
    )

    if fail_above is not None and not math.isfinite(fail_above):
        raise InputError(f"--fail-above takes a percentage, such as 10, not {fail_above}.")
    Originals([a, b]).check([(chart, charts.CHART)], overwrite)
    comparison = compare_profiles(read_report(a), read_report(b))
    changes = setup_changes(comparison.a, comparison.b)
    for table in tables.comparison_table(comparison), tables.totals_table(comparison), changes:
        if table.rows:
            print_table(table)
    print_lines([*comparison.title.splitlines(), *comparison.notes, str(comparison)])
    if chart:
        charts.write_chart(charts.draw_comparison, comparison, chart, overwrite)
    if fail_above is not None and round(comparison.change, 9) > fail_above:
        say(f"B is {comparison.change:.1f}% slower than A, and the limit is {fail_above:g}%.")
        return 1
    return 0
