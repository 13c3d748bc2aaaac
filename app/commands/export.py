"""`layerscope export`: a model as an ONNX file, or its plan as plain C."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ModelOptions, Overwrite, flag, model_command
from app.interrupts import reclaim_signals
from engine.errors import InputError


@model_command
def export(
    options: ModelOptions,
    target: Annotated[Path, typer.Argument(metavar="FILE.onnx|FOLDER", help="What to write.")],
    format: Annotated[
        Literal["onnx", "c"], typer.Option(help="An ONNX file, or a folder of C.")
    ] = "onnx",
    portable: Annotated[
        bool, flag("Write C for any GPU, without vendor-specific kernels.", "--portable")
    ] = False,
    batch: Batch = None,
    overwrite: Overwrite = False,
) -> int:
    """Write a model as ONNX, or its plan for a device as plain C."""
    if format == "c":
        return _as_c(options, target, portable, batch, overwrite)
    if portable or (batch or 1) > 1:
        raise InputError("--portable and --batch are for --format c.")
    return _as_onnx(options, target, overwrite)


def _as_c(
    options: ModelOptions, folder: Path, portable: bool, batch: int | None, overwrite: bool
) -> int:
    from engine.exporting import check_c_folder, compile_portable, write_c

    check_c_folder(folder, overwrite)
    if options.split:
        raise InputError("A C export is for one device, so it cannot be split.")
    model = options.load()
    if portable:
        loaded = options.on_device(model, batch)
        with progress_bar() as progress:
            network = compile_portable(model, loaded.device, loaded.options, progress)
        reclaim_signals()
    else:
        network = options.compile(model, batch=batch)
    with network, progress_bar() as progress:
        notes = write_c(network, folder, overwrite, progress)
    say(" ".join([f"Wrote {folder}.", *notes]))
    return 0


def _as_onnx(options: ModelOptions, file: Path, overwrite: bool) -> int:
    from engine.checking import check_export, has_onnx_runtime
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
        agreement = check_export(model)
    except ModelError as error:
        say(str(error))
        return 1
    verdict = "agrees with" if agreement.passed else "DIFFERS from"
    distance = f"relative L2 {agreement.error:.1e}"
    say(f"ONNX Runtime {verdict} the reference on a random input ({distance}).")
    return 0 if agreement.passed else 1
