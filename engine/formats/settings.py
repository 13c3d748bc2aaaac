"""What a user may change about a loaded model: preprocessing, head and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, get_args

import numpy as np

from engine.formats.labels import read_labels
from engine.formats.problems import collecting, refuse
from engine.model import (
    CellLayout,
    Cells,
    Channels,
    Filter,
    HeadKind,
    Model,
    Preprocessing,
    ResizeMode,
)
from engine.vision import heads
from engine.vision.heads.classify import ends_in_probabilities

_HEAD_GUESS = "The head is a guess"
_PREPROCESSING_GUESS = " So is the preprocessing"
_NUMBERS = {"scale", "mean", "std"}
_CHOICES = {
    "resize": ResizeMode,
    "filter": Filter,
    "channels": Channels,
    "head": HeadKind,
    "layout": CellLayout,
}


class Settings(TypedDict, total=False):
    """Fields of `Preprocessing`, `Head` and `Cells`. One that is absent or None stays as it is."""

    resize: ResizeMode | None
    filter: Filter | None
    channels: Channels | None
    scale: float | Sequence[float] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    crop: float | None
    fill: int | None
    head: HeadKind | None
    labels: Path | str | Sequence[str] | None
    probabilities: bool | None
    layout: CellLayout | None
    classes: int | None
    boxes: int | None
    squared: bool | None


def adjust(model: Model, **settings: Unpack[Settings]) -> Model:
    """The same graph with other settings. A new head brings its usual preprocessing first."""
    problems: list[str] = []
    model = configure(model, settings, problems)
    refuse(problems + heads.misfits(model))
    return model


def configure(model: Model, settings: Settings, problems: list[str]) -> Model:
    """Apply the settings that can be applied, and add to `problems` what is wrong with the rest."""
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    for key, problem in list(_invalid(given)):
        problems.append(problem)
        del given[key]
    if "head" in given:
        model = _with_head(model, given["head"])
    if "labels" in given:
        with collecting(problems):
            model = with_labels(model, given["labels"])
    for key in _NUMBERS & given.keys():
        given[key] = tuple(np.ravel(given[key]).astype(float).tolist())

    def part(kind: type) -> dict[str, Any]:
        return {field.name: given[field.name] for field in fields(kind) if field.name in given}

    head = replace(
        model.head,
        cells=replace(model.head.cells, **part(Cells)),
        probabilities=given.get("probabilities", model.head.probabilities),
    )
    unstated = "labels" in given and "classes" not in given and head.cells.classes == Cells.classes
    if head.kind == "yolov1" and unstated and not heads.class_count(replace(model, head=head)):
        head = replace(head, cells=replace(head.cells, classes=len(head.labels) or Cells.classes))
    preprocessing, notes = replace(model.preprocessing, **part(Preprocessing)), model.notes
    if preprocessing != model.preprocessing:
        notes = tuple(note.partition(_PREPROCESSING_GUESS)[0] for note in notes)
    return replace(model, preprocessing=preprocessing, head=head, notes=notes)


def with_labels(model: Model, labels: Path | str | Sequence[str]) -> Model:
    file: Path | None
    if isinstance(labels, Path | str):
        names, file = read_labels(labels), Path(labels).absolute()
    else:
        names = tuple(map(str, labels))
        file = model.files.labels if names == model.head.labels else None
    head, files = replace(model.head, labels=names), replace(model.files, labels=file)
    return replace(model, head=head, files=files)


def with_guess(model: Model) -> Model:
    """Propose a head for a model whose file names none, and say that it is a guess."""
    kind = heads.guess_head(model)
    guessed = _with_head(model, kind)
    if kind == "raw" or heads.misfits(guessed):
        return model
    note = (
        f"{_HEAD_GUESS} from the output's shape: {kind}.{_PREPROCESSING_GUESS}: "
        f"{_describe(guessed.preprocessing)}. If the answers are wrong, set what it was trained on."
    )
    return replace(guessed, notes=(*model.notes, note))


def _invalid(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in given.items():
        if key not in Settings.__annotations__:
            raise TypeError(f"'{key}' is not a setting of a model")
        if key in _CHOICES and value not in (choices := get_args(_CHOICES[key])):
            yield key, f"The {key} cannot be '{value}'. Choose from {', '.join(choices)}."
        if key in _NUMBERS and np.asarray(value).dtype.kind not in "fiu":
            yield key, f"The {key} takes a number, or one a channel, and not {value!r}."
    for key, least, most in ("crop", 0.1, 1), ("fill", 0, 255):
        if not least <= given.get(key, least) <= most:
            yield key, f"The {key} must be from {least} to {most}."


def _with_head(model: Model, kind: HeadKind) -> Model:
    model = replace(
        model, notes=tuple(note for note in model.notes if not note.startswith(_HEAD_GUESS))
    )
    if kind == model.head.kind:
        return model
    probabilities = kind == "classify" and ends_in_probabilities(model.graph)
    head = replace(model.head, kind=kind, probabilities=probabilities)
    keeps = kind in ("raw", "darknet")  # These say nothing about how a model was trained.
    return replace(
        model, head=head, preprocessing=model.preprocessing if keeps else _usual(model, kind)
    )


def _usual(model: Model, kind: HeadKind) -> Preprocessing:
    now = model.preprocessing
    usual = replace(heads.usual_preprocessing(kind), channels_last=now.channels_last)
    image = model.picture_shape
    if image and image[2] != 3:  # The usual crop, mean and std are for colour photos.
        resize = "stretch" if usual.resize == "crop" else usual.resize
        channels = "gray" if image[2] == 1 else now.channels
        usual = replace(usual, resize=resize, channels=channels, mean=(0.0,), std=(1.0,))
    return replace(usual, **model.stated_pixels)


def _describe(settings: Preprocessing) -> str:
    pixels = "0 to 255" if settings.scale == (1.0,) else "0 to 1"
    if any(settings.mean):
        pixels = "-1 to 1" if settings.mean == (0.5,) else "ImageNet's mean and std"
    return f"{settings.resize}, {settings.channels.upper()}, {pixels}"
