"""Build a `Selection` from the user's options, and check its classes against the model."""

from dataclasses import replace
from typing import Any

from engine.errors import InputError
from engine.model import Model, Selection
from engine.vision.heads import class_count
from engine.vision.parts.base import named_classes
from engine.wording import suggest


def unknown_classes(model: Model, selection: Selection) -> dict[str, str]:
    """Return each class of a selection that the model lacks, with a sentence that says so."""
    names = *selection.classes, *dict(selection.thresholds)
    if not names:  # Counting the classes would show in the time of a single frame.
        return {}
    labels = model.head.labels
    count = class_count(model) or len(labels) or float("inf")
    unknown = {}
    for name in names:
        if not any(index < count for index in named_classes(labels, name)):
            hint = suggest(name, labels) if labels else " Without labels, give a class's number."
            unknown[name] = f"{model.name} has no class '{name}'.{hint}"
    return unknown


def selection_for(model: Model, usual: Selection | None = None, **given: Any) -> Selection:
    """Return the model's selection, with the fields replaced that are given and are not None.

    If `usual` is given, its thresholds take the place of the model's. That is for an export whose
    readers expect certain thresholds. `classes` may be a comma-separated string. A `threshold`
    holds for every class, even for one that has its own.
    """
    selection = model.selection
    if usual:
        selection = replace(usual, classes=selection.classes, agnostic=selection.agnostic)
    changes = {key: value for key, value in given.items() if value is not None}
    if "classes" in changes:
        classes = changes["classes"]
        names = classes.split(",") if isinstance(classes, str) else map(str, classes)
        changes["classes"] = tuple(name.strip() for name in names if name.strip())
    if "threshold" in changes:
        changes["thresholds"] = ()
    selection = replace(selection, **changes)
    unknown = unknown_classes(model, selection)
    if unknown:
        raise InputError(" ".join(unknown.values()))
    return selection
