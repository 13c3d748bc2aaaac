"""`layerscope quantize`: an int8 model of a float one."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions, Overwrite, model_command
from app.commands.printing import print_lines, print_table


@model_command
def quantize(
    options: ModelOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT ...", help="Images like those that it will see.")
    ],
    overwrite: Overwrite = False,
) -> int:
    """Calibrate a float model on images, and write it in int8 as ONNX."""
    from engine.formats import ONNX_EXPORT
    from engine.reports import outcome
    from engine.variants import quantise, try_quantised
    from engine.vision import find_sources, originals

    sources, model = find_sources(inputs), options.load()
    originals(model, sources).check([(file, ONNX_EXPORT)], overwrite)
    with options.compile(model) as network, progress_bar() as progress:
        made = quantise(model, network.device, sources, file, overwrite, progress)
        tried = try_quantised(network, made, progress)
    for problem in made.unread:
        say(f"Left out: {problem}")
    print_table(made.table())
    print_lines([outcome(tried)])
    if tried.ruined:
        say(f"Wrote {file} for inspection only. Keep using the float model.")
        return 1
    say(f"Wrote {file}. `layerscope evaluate` measures both models on labelled images.")
    return 0
