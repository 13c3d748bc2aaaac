"""`layerscope export`: a model as an ONNX file, or its plan as plain C."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ForGpu, ModelOptions, Overwrite, flag, model_command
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
    gpu: ForGpu = None,
    batch: Batch = None,
    overwrite: Overwrite = False,
) -> int:
    """Write a model as ONNX, or its plan for a device as plain C."""
    if portable and gpu is not None:
        raise InputError("--portable is for any GPU, and --for is for one kind. Give one of them.")
    if format == "c":
        return _as_c(options, target, portable, gpu, batch, overwrite)
    if portable or gpu is not None or (batch or 1) > 1:
        raise InputError("--portable, --for and --batch are for --format c.")
    return _as_onnx(options, target, overwrite)


def _as_c(
    options: ModelOptions,
    folder: Path,
    portable: bool,
    gpu: str | None,
    batch: int | None,
    overwrite: bool,
) -> int:
    from engine.exporting import check_c_folder, write_c, write_c_for
    from engine.planning import ANY_GPU

    check_c_folder(folder, overwrite)
    if options.split:
        raise InputError("A C export is for one device, so it cannot be split.")
    model = options.load()
    gpu = ANY_GPU if portable else gpu
    if gpu is None:
        with options.compile(model, batch=batch) as network, progress_bar() as progress:
            notes = write_c(network, folder, overwrite, progress)
    else:
        here = options.on_device(model, batch)
        with progress_bar() as progress:
            notes = write_c_for(gpu, model, here.device, here.options, folder, overwrite, progress)
    say(" ".join([f"Wrote {folder}.", *notes]))
    return 0


def _as_onnx(options: ModelOptions, file: Path, overwrite: bool) -> int:
    from engine.checking import check_export, has_onnx_runtime
    from engine.errors import ModelError
    from engine.formats import write_onnx

    model = options.load_one_network()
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
