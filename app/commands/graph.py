"""`layerscope graph`: the network as a drawing."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.commands.console import progress_bar, say
from app.commands.options import (
    ModelOptions,
    Overwrite,
    first_stage,
    flag,
    model_command,
    tell_notes,
)
from engine import Originals
from engine.errors import InputError

_MIN_MATCHING_FRACTION = 0.9
"""A report is of this model if the model has this fraction of the layers that it timed."""


@model_command
def graph(
    options: ModelOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE.svg")],
    report: Annotated[
        Path | None, flag("Draw its fused steps and their times.", metavar="FILE.json")
    ] = None,
    colour: Annotated[
        Literal["time", "limit", "type"] | None, flag("Default: time with a report, else type.")
    ] = None,
    blocks: Annotated[bool, flag("Draw the top blocks folded.", "--blocks")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw a model's graph as SVG, even if it cannot run."""
    from engine.formats import Refusal, load_outline
    from engine.graph import listing_of
    from engine.profiling import tree_of
    from engine.reports import GRAPH, colouring, in_stages, lay_out, read_report, write_graph

    profile = read_report(report) if report else None
    inputs = [Path(options.model)]
    try:
        with progress_bar() as progress:
            model, problems = load_outline(options.model, **options.settings, progress=progress)
        tell_notes(first_stage(model))
        listing = listing_of(model.graph)
        inputs = [*model.files.paths]
    except Refusal as refusal:
        if not refusal.listing:
            raise
        listing = refusal.listing
        problems = [*refusal.problems]
    Originals([*inputs, *filter(None, [report])]).check([(file, GRAPH)], overwrite)
    if profile:
        shapes = {layer.name: layer.shape for layer in listing}
        timed = {name for step in profile.layers for name in step.source_layers}
        drawn = {layer.name: layer.shape for layer in profile.network}
        if len(timed & shapes.keys()) < _MIN_MATCHING_FRACTION * len(timed) or (
            drawn and drawn != shapes
        ):
            raise InputError(f"{report} is of another model or input size: {profile.model.name}.")
    tree = tree_of(listing, profile.layers if profile else ())
    diagram = (
        lay_out(in_stages(tree), ()) if blocks else lay_out(tree, {b.key for b in tree.blocks})
    )
    colours = colouring(diagram, colour or ("time" if profile else "type"), profile)
    if colours.missing:
        raise InputError(f"--colour {colour} needs the --report of a full `layerscope profile`.")
    write_graph(diagram, colours, file, overwrite)
    for problem in problems:
        say(f"It cannot run: {problem}")
    say(f"Saved {file}")
