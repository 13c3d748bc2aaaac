"""`layerscope run`: predictions for images, videos and tensors."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.commands.options import ModelOptions, Overwrite, flag, model_command


@model_command
def run(
    options: ModelOptions,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="Images, folders, videos, .txt lists, .npy, .raw, `ones`, camera:N or a URL.",
        ),
    ],
    json: Annotated[bool, flag("Print one list, and nothing else.", "--json")] = False,
    top: Annotated[int | None, flag("How many classes to show. Default: 5.", metavar="N")] = None,
    threshold: Annotated[
        float | None, flag("A box must score more. Default: 0.25; for --coco 0.001.", metavar="X")
    ] = None,
    iou: Annotated[
        float | None, flag("The overlap allowed in a class. Default: 0.45.", metavar="X")
    ] = None,
    classes: Annotated[str | None, flag("Keep only these.", metavar="NAME,...")] = None,
    agnostic: Annotated[
        bool | None, flag("Suppress boxes across classes.", "--agnostic/--no-agnostic")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after this many results.")
    ] = None,
    outputs: Annotated[
        Path | None, flag("Save the raw tensors, as .npz or .npy.", metavar="FILE")
    ] = None,
    layer: Annotated[
        list[str] | None, flag("Describe this layer's tensor, and save it too.", metavar="NAME")
    ] = None,
    accuracy: Annotated[bool, flag("Take folders' names as true classes.", "--accuracy")] = False,
    results: Annotated[
        list[Path] | None,
        flag("Save the results; .txt is the MOT format.", metavar="FILE.json|.csv|.txt"),
    ] = None,
    annotated: Annotated[Path | None, flag("Save annotated images.", metavar="FOLDER")] = None,
    crops: Annotated[
        Path | None, flag("Save each detection's crop, in class folders.", metavar="FOLDER")
    ] = None,
    yolo_labels: Annotated[Path | None, flag("Save YOLO text labels.", metavar="FOLDER")] = None,
    pictures: Annotated[
        Path | None, flag("Save an image filter's output.", metavar="FOLDER")
    ] = None,
    video: Annotated[Path | None, flag("Save the annotated video.", metavar="FILE.mp4")] = None,
    coco: Annotated[Path | None, flag("Save COCO results.", metavar="FILE.json")] = None,
    explain: Annotated[
        Path | None, flag("Save a heat map that explains each top result.", metavar="FOLDER")
    ] = None,
    overwrite: Overwrite = False,
) -> int:
    """Say what a model predicts for each input."""
    from app.commands.run.loop import run_inputs
    from app.commands.run.saving import Saving
    from engine.vision import exports

    given = {
        "top": top,
        "threshold": threshold,
        "iou": iou,
        "classes": classes,
        "agnostic": agnostic,
    }
    by_suffix = {".txt": exports.MOT}
    asked = (
        *((path, by_suffix.get(path.suffix.lower(), exports.RESULTS)) for path in results or ()),
        (coco, exports.COCO),
        (yolo_labels, exports.YOLO_LABELS),
        (annotated, exports.ANNOTATED),
        (crops, exports.CROPS),
    )
    files = [(path, export) for path, export in asked if path]
    layers = tuple(dict.fromkeys(layer or ()))
    saving = Saving(files, outputs, pictures, video, given, overwrite, heat_maps=explain)
    with closing(saving):
        return run_inputs(options, inputs, layers, saving, limit, as_json=json, accuracy=accuracy)
