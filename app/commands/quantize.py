"""`layerscope quantize`, which makes an int8 model from a float one."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.console import progress_bar, say
from app.commands.options import ModelOptions, Overwrite, flag, model_command
from app.commands.printing import print_lines, print_table
from app.commands.reporting import fraction_flag


@model_command
def quantize(
    options: ModelOptions,
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT ...", help="Images like those that it will see.")
    ],
    max_drop: Annotated[
        float | None, fraction_flag("Leave layers in float until no more accuracy is lost.", "D")
    ] = None,
    data: Annotated[
        Path | None, flag("Labelled images on which to measure the drop.", metavar="DATASET")
    ] = None,
    keep_float: Annotated[
        list[str] | None, flag("Leave it in float. Repeat this, or use *.", metavar="LAYER")
    ] = None,
    symmetric: Annotated[
        bool, flag("Write int8 with zero points of 0, as TensorRT needs.", "--symmetric")
    ] = False,
    overwrite: Overwrite = False,
) -> int:
    """Calibrate a float model on images, and write it in int8 as ONNX."""
    from engine.examples import dataset_path
    from engine.formats import ONNX_EXPORT
    from engine.reports import outcome
    from engine.variants import quantise, try_quantised
    from engine.vision import find_sources, group_sources, originals, read_dataset, truth_wanted

    sources = find_sources(inputs)
    model = options.load_one_network()
    sources = group_sources(model, sources)
    originals(model, sources).check([(file, ONNX_EXPORT)], overwrite)
    with progress_bar() as progress:
        path = dataset_path(data, progress) if data else None
        dataset = read_dataset(path, None, progress, wanted=truth_wanted(model)) if path else None
    with options.compile(model) as network, progress_bar() as progress:
        made = quantise(
            model,
            network.device,
            sources,
            file,
            overwrite,
            progress,
            max_drop=max_drop,
            keep_float=keep_float or (),
            symmetric=symmetric,
            dataset=dataset,
        )
        tried = try_quantised(network, made, progress)
    for problem in made.calibration.left_out:
        say(f"Left out: {problem}")
    print_table(made.table())
    print_lines([outcome(tried)])
    if tried.ruined or made.misses_limit:
        say(f"Wrote {file} for inspection only. Keep using the float model.")
        if max_drop is None:
            say("`--max-drop 0.02` leaves more layers in float until the answers hold.")
        return 1
    say(f"Wrote {file}. `layerscope evaluate` measures both models on labelled images.")
    return 0
