"""`layerscope verify`: is the device's answer right?"""

from pathlib import Path
from typing import Annotated

import typer

import engine
from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, Overwrite, model_command
from app.commands.printing import print_lines, print_table


@model_command
def verify(
    options: ModelOptions,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT ...]", help="Pictures or tensors. Default: seeded noise."),
    ] = None,
    batch: Batch = 1,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the errors as .png or .svg.")
    ] = None,
    overwrite: Overwrite = False,
) -> int:
    """Check every kernel against the NumPy reference."""
    from engine.analysis import charts
    from engine.vision import find_sources, originals, takes_pixels

    sources, model = find_sources(inputs or ()), options.load()
    originals(model, sources).check([(chart, charts.CHART)], overwrite)
    pixels = bool(sources) and takes_pixels(model, sources)
    with options.compile(model, batch=batch, pixels=pixels) as network, progress_bar() as progress:
        verdict = engine.verify(network, *sources, progress=progress)
    print_table(verdict.table())
    print_lines([verdict.title, *verdict.sentences(), "Passed." if verdict.passed else "Failed."])
    for problem in verdict.unread:
        say(problem)
    if chart:
        charts.write_chart(charts.draw_errors, verdict, chart, overwrite)
    return 0 if verdict.passed and not verdict.unread else 1
