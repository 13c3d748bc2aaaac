"""What a user may change about a loaded model: preprocessing, head and labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, get_args

import numpy as np

from engine.formats.labels import read_labels
from engine.formats.problems import collecting, refuse
from engine.model import (
    Arrangement,
    BoxFormat,
    BoxTable,
    BoxUnits,
    CellLayout,
    Cells,
    Channels,
    Filter,
    HeadKind,
    Model,
    Preprocessing,
    Preset,
    ResizeMode,
    Score,
    Suppression,
)
from engine.vision import heads
from engine.vision.heads.base import Context
from engine.vision.heads.classify import ends_in_probabilities
from engine.vision.heads.evidence import pixel_range
from engine.vision.heads.guessing import guess_head
from engine.vision.heads.pose import BODY, keypoint_count
from engine.vision.heads.tasks import A_MAP
from engine.vision.known_labels import BUILT_IN, built_in, usual_labels
from engine.vision.preprocess import PRESETS

_HEAD_GUESS = "The head is a guess"
_PREPROCESSING_GUESS = " So is the preprocessing"
LABELS_GUESS = "The labels are a guess"
PIXELS_ASSUMED = "Nothing says how pixels are normalised"
_NUMBERS = {"scale", "mean", "std"}
_RANGES = {"crop": (0.1, 1), "fill": (0, 255), "white_level": (1e-6, 2**32), "nms_beta": (0, 10)}
CHOICES = {
    "resize": ResizeMode,
    "filter": Filter,
    "channels": Channels,
    "head": HeadKind,
    "layout": CellLayout,
    "candidates": Arrangement,
    "box_units": BoxUnits,
    "box_format": BoxFormat,
    "score": Score,
    "nms": Suppression,
    "preset": Preset,
}


class Settings(TypedDict, total=False):
    """Fields of `Preprocessing`, and of `Head` and its parts. None leaves one as it is."""

    preset: Preset | None
    resize: ResizeMode | None
    filter: Filter | None
    channels: Channels | None
    scale: float | Sequence[float] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    crop: float | None
    fill: int | None
    white_level: float | None
    head: HeadKind | None
    labels: Path | str | Sequence[str] | None
    probabilities: bool | None
    layout: CellLayout | None
    classes: int | None
    boxes: int | None
    squared: bool | None
    candidates: Arrangement | None
    box_units: BoxUnits | None
    box_format: BoxFormat | None
    decoded: bool | None
    score: Score | None
    nms: Suppression | None
    nms_beta: float | None
    keypoints: int | Sequence[int] | None


def adjust(model: Model, **settings: Unpack[Settings]) -> Model:
    """The same graph with other settings. A new head brings its usual preprocessing first."""
    problems: list[str] = []
    changed = configure(model, settings, problems)
    refuse(problems + heads.misfits(changed))
    still_assumed = assumes_pixels(model) and not states_pixels(settings)
    return with_assumed_pixels(changed) if still_assumed and changed.head.kind != "raw" else changed


def states_pixels(settings: Settings) -> bool:
    return any(settings.get(key) is not None for key in (*_NUMBERS, "preset"))


def configure(model: Model, settings: Settings, problems: list[str]) -> Model:
    """Apply the settings that can be applied, and add to `problems` what is wrong with the rest."""
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    for key, problem in list(_invalid(given)):
        problems.append(problem)
        del given[key]
    if "head" in given:
        model = _with_head(model, given["head"])
    given = PRESETS.get(given.get("preset", ""), {}) | given
    for key in _NUMBERS & given.keys():
        given[key] = tuple(np.ravel(given[key]).astype(float).tolist())

    if "keypoints" in given:
        given["keypoints"] = tuple(np.ravel(given["keypoints"]).astype(int).tolist())

    def part(kind: type) -> dict[str, Any]:
        return {field.name: given[field.name] for field in fields(kind) if field.name in given}

    head = replace(
        model.head,
        cells=replace(model.head.cells, **part(Cells)),
        table=replace(model.head.table, **part(BoxTable)),
        **{
            key: given[key]
            for key in ("probabilities", "nms", "nms_beta", "keypoints")
            if key in given
        },
    )
    if "labels" in given:
        with collecting(problems):
            model = with_labels(replace(model, head=head), given["labels"])
            head = model.head
    unstated = "labels" in given and "classes" not in given and head.cells.classes == Cells.classes
    if head.kind == "yolov1" and unstated and not heads.class_count(replace(model, head=head)):
        head = replace(head, cells=replace(head.cells, classes=len(head.labels) or Cells.classes))
    preprocessing, notes = replace(model.preprocessing, **part(Preprocessing)), model.notes
    if preprocessing != model.preprocessing or states_pixels(settings):
        notes = tuple(note.partition(_PREPROCESSING_GUESS)[0] for note in notes)
    notes = tuple(note for note in notes if not note.startswith(PIXELS_ASSUMED))
    return replace(model, preprocessing=preprocessing, head=head, notes=notes)


def with_labels(model: Model, labels: Path | str | Sequence[str]) -> Model:
    file, ids = model.files.labels, model.head.label_ids
    notes = tuple(note for note in model.notes if not note.startswith(LABELS_GUESS))
    if (
        isinstance(labels, Path | str)
        and Path(labels).name in BUILT_IN
        and not os.path.isfile(labels)
    ):
        file, (names, ids) = None, built_in(Path(labels).name, heads.class_count(model))
    elif isinstance(labels, Path | str):
        count, file = heads.class_count(model), Path(labels).absolute()
        names, ids = read_labels(labels, count)
        if model.head.kind == "ssd" and count and len(names) == count + 1:
            names, ids = names[1:], ids[1:]  # The background is no class of its own.
        elif count and len(names) > count and model.takes_first_labels:
            notes += (
                f"The first {count:,} of {file.name}'s {len(names):,} labels are used, as "
                "Darknet does.",
            )
            names, ids = names[:count], ids[:count]
    elif (names := tuple(map(str, labels))) != model.head.labels:
        file, ids = None, ()
    head, files = (
        replace(model.head, labels=names, label_ids=ids),
        replace(model.files, labels=file),
    )
    return replace(model, head=head, files=files, notes=notes)


def with_usual_labels(model: Model) -> Model:
    """For a model that has none, if its count of classes is a well-known one."""
    count = heads.class_count(model)
    if count == 1 and not model.head.labels and model.head.kind == "pose":
        is_body = keypoint_count(Context.of(model)) == BODY
        return with_labels(model, ["person"] * is_body)
    name = usual_labels(count, classifies=model.head.kind == "classify")
    own_order = name == "imagenet" and model.takes_first_labels  # Darknet's.
    if model.head.labels or not name or own_order:
        return model
    note = (
        f"{LABELS_GUESS} from its {count:,} classes: {BUILT_IN[name]} (--labels {name}). If it "
        "was trained on others, give those, or none."
    )
    names, ids = built_in(name, count)
    head = replace(model.head, labels=names, label_ids=ids)
    return replace(model, head=head, notes=(*model.notes, note))


def with_assumed_pixels(model: Model) -> Model:
    """Say that nothing set the scale, mean or std, unless that has been said."""
    if assumes_pixels(model) or not model.picture_shape:
        return model
    note = (
        f"{PIXELS_ASSUMED}, so a default is assumed: {describe(model.preprocessing)}. A wrong one "
        "costs accuracy. Pick a preset, or let `evaluate --try-preprocessing` find it."
    )
    return replace(model, notes=(*model.notes, note))


def assumes_pixels(model: Model) -> bool:
    return any(PIXELS_ASSUMED in note or _PREPROCESSING_GUESS in note for note in model.notes)


def guesses_labels(model: Model) -> bool:
    return any(note.startswith(LABELS_GUESS) for note in model.notes)


def with_graphs_pixels(model: Model) -> Model:
    """If the first layers normalise pixels and the file does not say how, leave it to them."""
    top = pixel_range(model) if model.picture_shape and "scale" not in model.stated_pixels else None
    if not top:
        return model
    pixels: dict[str, Any] = {"scale": (top / 255,), "mean": (0.0,), "std": (1.0,)}
    return replace(
        model,
        preprocessing=replace(model.preprocessing, **pixels),
        stated_pixels={**model.stated_pixels, **pixels},
        notes=(*model.notes, f"Its first layers normalise pixels, so they go in as 0 to {top:g}."),
    )


def with_guess(model: Model, labels: Path | str | Sequence[str] | None = None) -> Model:
    """Propose a head for a model whose file names none, and say that it is a guess."""
    counted = model
    if labels is not None:
        with collecting([]):  # They are checked when they are applied.
            counted = with_labels(model, labels)
    guess = guess_head(counted)
    if guess.kind == "raw":
        notes = (*model.notes, guess.reason) if guess.reason else model.notes
        return replace(model, undecided=guess.reason * guess.blocking, notes=notes)
    guessed = _with_head(
        replace(model, head=replace(model.head, keypoints=guess.keypoints)), guess.kind
    )
    if labels is None and heads.misfits(guessed):
        return model
    note = f"{_HEAD_GUESS} from {guess.reason}: {guess.kind}."
    if "resize" not in model.stated_pixels:
        note += (
            f"{_PREPROCESSING_GUESS}: {describe(guessed.preprocessing)}. If the answers are "
            "wrong, set what it was trained on."
        )
    return replace(guessed, notes=(*model.notes, note))


def _invalid(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in given.items():
        if key not in Settings.__annotations__:
            raise TypeError(f"'{key}' is not a setting of a model")
        if key in CHOICES and value not in (choices := get_args(CHOICES[key])):
            yield key, f"The {key} cannot be '{value}'. Choose from {', '.join(choices)}."
        if key in _NUMBERS and np.asarray(value).dtype.kind not in "fiu":
            yield key, f"The {key} takes a number, or one a channel, and not {value!r}."
    count, *rest = np.ravel(given.get("keypoints", 1)).tolist() or [0]
    if count not in range(1, 1001) or rest not in ([], [2], [3]):
        yield "keypoints", "The keypoints are their count, and then 2 or 3 for each one's numbers."
    for key, (least, most) in _RANGES.items():
        if not least <= given.get(key, least) <= most:
            yield key, f"The {key} must be from {least:g} to {most:g}."


def _with_head(model: Model, kind: HeadKind) -> Model:
    if kind != model.head.kind and guesses_labels(model):
        model = with_labels(model, ())
    notes = (
        n
        for n in model.notes
        if not n.startswith(_HEAD_GUESS) and n != model.undecided and not n.startswith(A_MAP)
    )
    model = replace(model, notes=tuple(notes), undecided="")
    if kind == model.head.kind:
        return model
    probabilities = (kind in ("classify", "semantic") and ends_in_probabilities(model)) or None
    nms = model.head.nms if model.head.anchors else None  # A cfg's own rule outlasts a change.
    head = replace(model.head, kind=kind, probabilities=probabilities, nms=nms)
    keeps = kind in ("raw", "darknet")  # These say nothing about how a model was trained.
    return replace(
        model, head=head, preprocessing=model.preprocessing if keeps else _usual(model, kind)
    )


def _usual(model: Model, kind: HeadKind) -> Preprocessing:
    now = model.preprocessing
    usual = heads.usual_preprocessing(model, kind)
    usual = replace(usual, channels_last=now.channels_last, white_level=now.white_level)
    image = model.picture_shape
    if image and image[2] != 3:  # The usual crop, mean and std are for colour photos.
        resize = "stretch" if usual.resize == "crop" else usual.resize
        channels = "gray" if image[2] == 1 else now.channels
        usual = replace(usual, resize=resize, channels=channels, mean=(0.0,), std=(1.0,))
    return replace(usual, **model.stated_pixels)


def describe(settings: Preprocessing) -> str:
    pixels = f"0 to {255 * max(settings.scale):.4g}"
    if any(settings.mean):
        mean, std = (
            ", ".join(f"{x:g}" for x in values) for values in (settings.mean, settings.std)
        )
        is_imagenet = settings.mean == (0.485, 0.456, 0.406)
        pixels = "ImageNet's mean and std" if is_imagenet else f"mean {mean} and std {std}"
    return f"{settings.resize}, {settings.channels.upper()}, {pixels}"
