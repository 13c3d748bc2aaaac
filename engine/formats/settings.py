"""Apply the settings that a user or a definition gives: preprocessing, head and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np

from engine.anchors import AnchorScheme, Background
from engine.formats.labels.assigning import Labels, with_labels
from engine.formats.problems import collecting, refuse
from engine.input_settings import Channels, Filter, Preprocessing, Preset, ResizeMode
from engine.model import MAX_TILE_OVERLAP, MIN_TILE, Model
from engine.origins import USER, Origin, origins_of
from engine.output_settings import (
    Arrangement,
    BoxFormat,
    BoxTable,
    BoxUnits,
    CellLayout,
    Cells,
    HeadKind,
    Score,
    Suppression,
)
from engine.vision import heads
from engine.vision.heads.base import Context
from engine.vision.heads.classify import ends_in_probabilities
from engine.vision.heads.conventions import usual_selection, with_usual_preprocessing
from engine.vision.heads.detectors.anchored import family_name
from engine.vision.heads.detectors.families import FAMILIES
from engine.vision.preprocessing.presets import PRESETS
from engine.vision.stages.conventions import stage_misfits, with_cropping

_PER_CHANNEL = {"scale", "mean", "std"}
_RANGES = {
    "crop": (0.1, 1),
    "fill": (0, 255),
    "white_level": (1e-6, 2**32),
    "nms_beta": (0, 10),
    "tile_overlap": (0, MAX_TILE_OVERLAP),
}
_MODEL_KEYS = ("tile", "tile_overlap", "track")
"""The settings that are fields of `Model` itself."""
_HEAD_KEYS = ("probabilities", "nms", "nms_beta", "keypoints")
_MAX_KEYPOINTS = 1000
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
    "background": Background,
    "nms": Suppression,
    "preset": Preset,
}
"""The `Literal` type that lists the allowed values of each setting that is a choice."""


class Settings(TypedDict, total=False):
    """The settings that a user can give: the fields of `Preprocessing`, `Head` and its parts.

    A value of None leaves the setting as it is.
    """

    preset: Preset | None
    resize: ResizeMode | None
    filter: Filter | None
    channels: Channels | None
    scale: float | Sequence[float] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    crop: float | None
    fill: int | Literal["mean"] | None
    white_level: float | None
    head: HeadKind | None
    family: str | None
    anchors: AnchorScheme | None
    labels: Labels | None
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
    background: Background | None
    nms: Suppression | None
    nms_beta: float | None
    keypoints: int | Sequence[int] | None
    tile: int | Sequence[int] | Literal["none"] | None
    tile_overlap: float | None
    track: bool | None


def adjust(model: Model, **settings: Unpack[Settings]) -> Model:
    """Return the model with the user's settings. A new head resets the preprocessing first."""
    problems: list[str] = []
    changed = with_cropping(configure(model, settings, USER, problems))
    refuse([*problems, *heads.misfits(changed), *stage_misfits(changed)])
    return changed


def configure(model: Model, settings: Settings, origin: Origin, problems: list[str]) -> Model:
    """Apply the settings that can be applied, and add to `problems` what is wrong with the rest."""
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    for key, problem in list(_invalid(given)):
        problems.append(problem)
        del given[key]
    if "family" in given or "anchors" in given:
        model = _with_anchors(model, given.get("family", ""), given.get("anchors"), origin)
    if "head" in given:
        model = with_head(model, given["head"], origin)
    if "preset" in given:
        given = PRESETS[given["preset"]] | given
    for key in _PER_CHANNEL & given.keys():
        given[key] = tuple(np.ravel(given[key]).astype(float).tolist())
    if "keypoints" in given:
        given["keypoints"] = tuple(np.ravel(given["keypoints"]).astype(int).tolist())
    if "tile" in given:
        given["tile"] = _tile_size(given["tile"])

    head = replace(
        model.head,
        cells=replace(model.head.cells, **_fields_of(Cells, given)),
        table=replace(model.head.table, **_fields_of(BoxTable, given)),
        **{key: given[key] for key in _HEAD_KEYS if key in given},
    )
    preprocessing = _fields_of(Preprocessing, given)
    model = replace(
        model,
        head=head,
        preprocessing=replace(model.preprocessing, **preprocessing),
        origins={**model.origins, **origins_of(preprocessing, origin)},
        **{key: given[key] for key in _MODEL_KEYS if key in given},
    )
    if "labels" in given:
        with collecting(problems):
            model = with_labels(model, given["labels"], origin)
        if "classes" not in given:
            model = _with_cells_for_labels(model)
    return model


def with_head(model: Model, kind: HeadKind, origin: Origin) -> Model:
    """Return the model with a head, and with that head's usual preprocessing if it is a new one."""
    model = replace(model, origins={**model.origins, "head": origin}, undecided="", head_hint="")
    if kind == model.head.kind:
        return model
    if model.assumes("labels") or _has_family_labels(model):
        model = with_labels(model, (), origin)
    probabilities = None
    if kind in ("classify", "semantic") and ends_in_probabilities(model):
        probabilities = True
    nms = model.head.nms if model.head.anchors else None  # A cfg's own rule outlasts a change.
    head = replace(model.head, kind=kind, probabilities=probabilities, nms=nms)
    if kind == "anchors":
        head = replace(head, family=family_name(Context.of(model, head)))
    else:
        head = replace(head, family="", scheme=None)
    model = _with_family_settings(replace(model, head=head), before=model)
    if kind in ("raw", "darknet"):  # These heads say nothing about how a model was trained.
        return model
    return with_usual_preprocessing(model)


def _has_family_labels(model: Model) -> bool:
    return "labels" in model.origins and model.origins["labels"].source == "evidence"


def _with_anchors(model: Model, family: str, scheme: AnchorScheme | None, origin: Origin) -> Model:
    """Return the model with the `anchors` head, and with a family's anchors or with its own."""
    head = model.head
    if head.kind != "anchors" or (family and family != head.family):
        model = with_head(model, "raw", origin)  # Another family brings its own conventions.
    model = replace(model, head=replace(model.head, family=family, scheme=scheme))
    model = with_head(model, "anchors", origin)
    return replace(model, origins={**model.origins, "anchors": origin})


def _with_family_settings(model: Model, before: Model) -> Model:
    """Give a model with a new head its family's thresholds, unless another one was chosen."""
    usual = usual_selection(model)
    selection = replace(model.selection, usual_iou=usual.usual_iou)
    if selection.threshold == usual_selection(before).threshold:
        selection = replace(selection, threshold=usual.threshold)
    origins = dict(model.origins)
    origins.pop("anchors", None)
    family = heads.family_of(model)
    if family and family.has_assumed_anchors:
        origins["anchors"] = Origin("default", family.title)
    return replace(model, selection=selection, origins=origins)


def _fields_of(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    """Return those of the given settings that are fields of the dataclass `kind`."""
    return {field.name: given[field.name] for field in fields(kind) if field.name in given}


def _with_cells_for_labels(model: Model) -> Model:
    """Take a YOLOv1 head's number of classes from its labels, if the default does not fit."""
    head = model.head
    if head.kind != "yolov1" or head.cells.classes != Cells.classes or heads.class_count(model):
        return model
    cells = replace(head.cells, classes=len(head.labels) or Cells.classes)
    return replace(model, head=replace(head, cells=cells))


def _invalid(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the key of each setting whose value cannot be used, with a sentence that says why."""
    for key, value in given.items():
        if key not in Settings.__annotations__:
            raise TypeError(f"'{key}' is not a setting of a model")
        if key in CHOICES and value not in get_args(CHOICES[key]):
            choices = ", ".join(get_args(CHOICES[key]))
            yield key, f"The {key} cannot be '{value}'. Choose from {choices}."
        if key in _PER_CHANNEL and np.asarray(value).dtype.kind not in "fiu":
            yield key, f"The {key} takes a number, or one for each channel, and not {value!r}."
        if key in _RANGES and (key, value) != ("fill", "mean"):
            low, high = _RANGES[key]
            if isinstance(value, str) or not low <= value <= high:
                yield key, f"The {key} must be from {low:g} to {high:g}."
    if "family" in given and given["family"] not in FAMILIES:
        choices = ", ".join(FAMILIES)
        yield "family", f"The family cannot be '{given['family']}'. Choose from {choices}."
    elif "family" in given and "anchors" in given:
        yield "family", "Give either a family or [output.anchors], and not both."
    if "keypoints" in given and not _are_valid_keypoints(given["keypoints"]):
        yield "keypoints", "Give the number of keypoints, and then 2 or 3 values for each one."
    if "tile" in given and not _is_valid_tile(given["tile"]):
        rule = f"a width and a height of at least {MIN_TILE} pixels, or none"
        yield "tile", f"The tile takes {rule}, and not {given['tile']!r}."
    if not isinstance(given.get("track", False), bool):
        yield "track", f"The setting track is true or false, and not {given['track']!r}."


def _is_valid_tile(setting: Any) -> bool:
    if isinstance(setting, str):
        return setting == "none"
    lengths = np.ravel(setting)
    return lengths.dtype.kind in "iu" and len(lengths) in (1, 2) and lengths.min() >= MIN_TILE


def _tile_size(setting: Any) -> tuple[int, int] | None:
    """Return the width and height of a valid `tile` setting. One number stands for both."""
    if isinstance(setting, str):
        return None
    width, height = np.resize(setting, 2).tolist()
    return width, height


def _are_valid_keypoints(setting: Any) -> bool:
    numbers = np.ravel(setting).tolist()
    if not numbers:
        return False
    return numbers[0] in range(1, _MAX_KEYPOINTS + 1) and numbers[1:] in ([], [2], [3])
