"""`layerscope run`: predictions for pictures, videos and tensors."""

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
            metavar="INPUT", help="Pictures, folders, videos, .txt lists, .npy, .raw, or `ones`."
        ),
    ],
    json: Annotated[bool, flag("Print one list, and nothing else.", "--json")] = False,
    top: Annotated[int, typer.Option(metavar="N", help="How many classes to show.")] = 5,
    threshold: Annotated[
        float | None, flag("A box must score more. Default: 0.25; for --coco 0.001.", metavar="X")
    ] = None,
    iou: Annotated[
        float | None, flag("The overlap allowed in a class. Default: 0.45.", metavar="X")
    ] = None,
    outputs: Annotated[Path | None, flag("Save the raw tensors.", metavar="FILE.npz")] = None,
    layer: Annotated[
        list[str] | None, flag("Describe this layer's tensor, and save it too.", metavar="NAME")
    ] = None,
    accuracy: Annotated[bool, flag("Take folders' names as true classes.", "--accuracy")] = False,
    results: Annotated[
        list[Path] | None, flag("Save the results.", metavar="FILE.json|.csv")
    ] = None,
    annotated: Annotated[Path | None, flag("Save annotated pictures.", metavar="FOLDER")] = None,
    yolo_labels: Annotated[Path | None, flag("Save YOLO text labels.", metavar="FOLDER")] = None,
    pictures: Annotated[
        Path | None, flag("Save an image filter's output.", metavar="FOLDER")
    ] = None,
    coco: Annotated[Path | None, flag("Save COCO results.", metavar="FILE.json")] = None,
    overwrite: Overwrite = False,
) -> int:
    """Say what a model predicts for each input."""
    from app.commands.run.loop import run_inputs
    from app.commands.run.saving import Saving
    from engine.vision import Selection, exports

    given = {"top": top, "threshold": threshold, "iou": iou}
    chosen = {key: value for key, value in given.items() if value is not None}
    asked = (
        *((path, exports.RESULTS) for path in results or ()),
        (coco, exports.COCO),
        (yolo_labels, exports.YOLO_LABELS),
        (annotated, exports.ANNOTATED),
    )
    saving = Saving([(path, e) for path, e in asked if path], outputs, pictures, chosen, overwrite)
    selection, layers = saving.selection(Selection()), tuple(dict.fromkeys(layer or ()))
    return run_inputs(options, inputs, selection, layers, saving, as_json=json, accuracy=accuracy)
