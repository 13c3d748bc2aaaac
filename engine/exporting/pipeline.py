"""Decide whether a pipeline can be written as C, which runs a detector and then a classifier."""

from dataclasses import replace
from typing import Any

from engine.errors import ModelError
from engine.model import Model
from engine.planning.plan import Options
from engine.vision.stages.crops import cropped_classes
from engine.vision.stages.part import stage_selection

_SEPARATELY = "Export each model by itself (`--then none` removes the stage)."


def check_pipeline(model: Model, options: Options) -> None:
    """Refuse a pipeline that the C code cannot run, as far as that shows before it is built."""
    if not model.then:
        return
    second = model.then.model
    if second.head.kind != "classify":
        raise ModelError(
            f"In C, the second stage must be a classifier, and the head of {second.name} is "
            f"{second.head.kind}. {_SEPARATELY}"
        )
    if model.cropping.align != "none" or model.cropping.turn_tall:
        raise ModelError(
            'The C code cuts upright crops only. Set align = "none" and turn_tall = false in the '
            "definition's [then], or export each model by itself."
        )
    if options.batch > 1:
        raise ModelError("In C, a pipeline takes one image at a time. Export it with --batch 1.")


def classifier_of(model: Model) -> Model:
    """Return the second stage's model, with the selection that it has in the pipeline."""
    assert model.then
    return replace(model.then.model, selection=stage_selection(model, model.then.model))


def pipeline_values(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return what the detector's templates need to know, given both stages' own values."""
    for values in first, second:
        if not values["reading"]:
            raise ModelError(
                f"The C code cannot decode the outputs of {values['model'].name}, so it cannot "
                f"run the pipeline. {_SEPARATELY} Its README then says what is left to the caller."
            )
    files = "weights.bin", *(file for file, _, _ in second["programs"])
    return {
        "model": second["model"],
        "cropped": sorted(cropped_classes(first["model"]) or ()),
        "files": [f"then/{file}" for file in files],
    }
