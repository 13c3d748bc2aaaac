"""`layerscope precompile`: a definition's custom kernels as binaries for one device."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import say
from app.commands.options import ModelOptions, Overwrite, model_command


@model_command
def precompile(
    options: ModelOptions,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="NAME.cl becomes NAME.clbin.")],
    overwrite: Overwrite = False,
) -> None:
    """Save a definition's custom kernels as binaries for the device."""
    from engine import check_folder
    from engine.runtime import check_has_source, save_binaries

    model = options.load_one_network()
    check_has_source(model)
    check_folder(folder, folder)
    with options.compile(model) as network:
        for path, source in save_binaries(network, folder, overwrite).items():
            say(f"Saved {path}. Name it as 'binary' where the definition has {source.name}.")
