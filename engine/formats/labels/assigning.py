"""Give a model its labels: from a list, a file, or a well-known data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.errors import ModelError
from engine.formats.labels import read_labels
from engine.formats.labels.alphabets import DIGITS_AND_LOWER_CASE, read_alphabet
from engine.model import Model
from engine.origins import Origin
from engine.vision.datasets.layouts.class_folders import folder_names
from engine.vision.heads import class_count, family_of
from engine.vision.heads.base import Context
from engine.vision.heads.points.pose import BODY_KEYPOINTS, keypoint_count
from engine.vision.heads.text import steps_and_classes
from engine.vision.known_labels import BUILT_IN, built_in, usual_labels

Labels = Path | str | Sequence[str]
"""The names themselves, a file of them, a folder of class folders, or a built-in list's name."""


def with_labels(model: Model, labels: Labels, origin: Origin) -> Model:
    """Return the model with these labels. Whether their number fits is checked later."""
    count = class_count(model)
    file = None
    ids: tuple[str, ...] = ()
    remarks = model.remarks
    if not isinstance(labels, Path | str):
        names = tuple(map(str, labels))
        if names == model.head.labels:
            file = model.files.labels
            ids = model.head.label_ids
    elif Path(labels).name in BUILT_IN and not os.path.isfile(labels):
        names, ids = built_in(Path(labels).name, count)
    elif os.path.isdir(labels):
        names = folder_names(Path(labels))
        if not names:
            raise ModelError(f"{labels} has no folders whose names could be the labels.")
    elif model.head.kind == "text":
        file = Path(labels).absolute()
        names = read_alphabet(file)
    else:
        file = Path(labels).absolute()
        names, ids = read_labels(labels, count)
        if model.head.kind == "ssd" and count and len(names) == count + 1:
            # An SSD's last layer does not count the background.
            names = names[1:]
            ids = ids[1:]
        elif count and len(names) > count and model.takes_first_labels:
            remarks += (
                f"The first {count:,} of {file.name}'s {len(names):,} labels are used, as "
                "Darknet does.",
            )
            names = names[:count]
            ids = ids[:count]
    return replace(
        model,
        head=replace(model.head, labels=names, label_ids=ids),
        files=replace(model.files, labels=file),
        remarks=remarks,
        origins={**model.origins, "labels": origin},
    )


def with_usual_labels(model: Model) -> Model:
    """Assume a well-known data set's labels for a model that has none, if their number fits."""
    if model.head.labels:
        return model
    if model.head.kind == "text":
        return _with_usual_alphabet(model)
    count = class_count(model)
    family = family_of(model)
    if family and len(family.labels) == count:
        return with_labels(model, family.labels, Origin("evidence", family.title))
    if count == 1 and model.head.kind == "pose":
        if keypoint_count(Context.of(model)) != BODY_KEYPOINTS:
            return model
        return with_labels(model, ["person"], Origin("evidence", "its 17 keypoints"))
    name = usual_labels(count, classifies=model.head.kind == "classify")
    # Darknet numbers the ImageNet classes in an order of its own.
    if not name or (name == "imagenet" and model.takes_first_labels):
        return model
    names, ids = built_in(name, count)
    basis = f"{BUILT_IN[name]}, because it has {count:,} classes"
    return replace(
        model,
        head=replace(model.head, labels=names, label_ids=ids),
        origins={**model.origins, "labels": Origin("default", basis)},
    )


def _with_usual_alphabet(model: Model) -> Model:
    """Assume CRNN's alphabet for a recogniser of that size. Any other needs its own."""
    _, count, _ = steps_and_classes(Context.of(model))
    if count == len(DIGITS_AND_LOWER_CASE) + 1:
        basis = f"the digits and the letters a to z, because it has {count} classes"
        return with_labels(model, DIGITS_AND_LOWER_CASE, Origin("default", basis))
    remark = (
        f"It reads text in {count:,} classes, but its alphabet is missing. Put its dictionary file "
        "beside it, or give that file as its labels."
    )
    return replace(model, remarks=(*model.remarks, remark))
