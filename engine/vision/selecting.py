"""Check a choice of classes against a model."""

from dataclasses import replace
from typing import Any

from engine.errors import InputError
from engine.model import Model, Selection
from engine.vision.heads import class_count
from engine.vision.parts.base import named_classes
from engine.wording import suggest


def unknown_classes(model: Model, selection: Selection) -> dict[str, str]:
    """The selection's classes that the model lacks, each with a sentence that says so."""
    labels, unknown = model.head.labels, {}
    count = class_count(model) or len(labels) or float("inf")
    for name in selection.classes:
        if not any(index < count for index in named_classes(labels, name)):
            hint = suggest(name, labels) if labels else " Without labels, give a class's number."
            unknown[name] = f"{model.name} has no class '{name}'.{hint}"
    return unknown


def selection_for(model: Model, usual: Selection | None = None, **given: Any) -> Selection:
    """The model's selection with the fields that are given and not None.

    `usual` has the thresholds in place of the model's, for a file whose readers expect those.
    """
    own = model.selection
    start = replace(usual, classes=own.classes, agnostic=own.agnostic) if usual else own
    chosen = {key: value for key, value in given.items() if value is not None}
    if (classes := chosen.get("classes")) is not None:
        names = classes.split(",") if isinstance(classes, str) else map(str, classes)
        chosen["classes"] = tuple(filter(None, map(str.strip, names)))
    selection = replace(start, **chosen)
    if unknown := unknown_classes(model, selection):
        raise InputError(" ".join(unknown.values()))
    return selection
