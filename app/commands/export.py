"""`layerscope export`: any model of standard operators as an ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import say
from app.commands.options import ModelOptions, Overwrite, model_command


@model_command
def export(
    options: ModelOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    overwrite: Overwrite = False,
) -> int:
    """Write a model as ONNX, with its labels, head and preprocessing."""
    from engine.analysis import export_distance, has_onnx_runtime
    from engine.errors import ModelError
    from engine.formats import write_onnx

    model = options.load()
    write_onnx(model, file, overwrite)
    mark = ", marked as timing only: its weights are random" if model.timing_only else ""
    say(f"Wrote {file} ({file.stat().st_size / 1e6:,.2f} MB){mark}.")
    if not has_onnx_runtime():
        say("It passed ONNX's checker. With onnxruntime installed, its outputs are checked too.")
        return 0
    try:
        distance, limit = export_distance(model)
    except ModelError as error:
        say(str(error))
        return 1
    verdict = "agrees with" if distance <= limit else "DIFFERS from"
    say(f"ONNX Runtime {verdict} the reference on a random input (relative L2 {distance:.1e}).")
    return 0 if distance <= limit else 1
