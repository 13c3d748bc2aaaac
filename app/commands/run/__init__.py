"""`layerscope run`: predictions for pictures, videos and tensors."""

from pathlib import Path
from typing import Annotated

import typer

from app.commands.options import ModelOptions, flag, model_command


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
    threshold: Annotated[float, typer.Option(metavar="X", help="A box must score more.")] = 0.25,
    iou: Annotated[float, typer.Option(metavar="X", help="The overlap allowed in a class.")] = 0.45,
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
) -> int:
    """Say what a model predicts for each input."""
    from app.commands.run.loop import run_inputs
    from app.commands.run.saving import Saving
    from engine.vision.predictions import Selection

    selection = Selection(top, threshold, iou)
    layers = tuple(dict.fromkeys(layer or ()))
    saving = Saving(outputs, tuple(results or ()), annotated, yolo_labels, coco, pictures)
    return run_inputs(options, inputs, selection, layers, saving, as_json=json, accuracy=accuracy)
