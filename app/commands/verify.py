"""`layerscope verify`: is the device's answer right?"""

from pathlib import Path
from typing import Annotated

import typer

import engine
from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, Overwrite, flag, model_command
from app.commands.printing import print_lines, print_table
from engine.errors import InputError


@model_command
def verify(
    options: ModelOptions,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT ...]", help="Images or tensors. Default: seeded noise."),
    ] = None,
    against: Annotated[
        str | None,
        flag(
            "Compare with onnxruntime, openvino, litert or saved tensors.", metavar="NAME|FILE.npz"
        ),
    ] = None,
    batch: Batch = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the errors as .png or .svg.")
    ] = None,
    overwrite: Overwrite = False,
) -> int:
    """Check every kernel against the NumPy reference, or against another runtime."""
    from engine.checking import verify_against
    from engine.reports import charts
    from engine.vision import find_sources, group_sources, originals, takes_pixels

    sources = find_sources(inputs or ())
    model = options.load_one_network()
    sources = group_sources(model, sources)
    originals(model, sources).check([(chart, charts.CHART)], overwrite)
    if against:
        if chart or (batch or 1) > 1:
            raise InputError("--against takes neither --chart nor --batch.")
        with options.compile(model, batch=1) as network, progress_bar() as progress:
            found = verify_against(network, against, *sources, progress=progress)
        print_table(found.table())
        print_lines([*found.sentences(), f"{found.outcome}."])
        return int(not found.passed)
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
