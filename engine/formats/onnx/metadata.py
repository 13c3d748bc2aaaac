"""What metadata says of a file's head, labels and preprocessing: ONNX's, Ultralytics' and ours."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from engine.errors import ModelError
from engine.formats.onnx.inputs import OPEN_SIZE
from engine.graph.types import FLOAT, TensorType
from engine.model import Head, HeadKind, Model, Preprocessing, ResizeMode, Suppression
from engine.vision.heads import misfits, usual_preprocessing
from engine.vision.heads.classify import ends_in_probabilities

Metadata = Mapping[str, str]

ON_HOST = "The host, not the device, runs"
_KEY = "layerscope"
_TASKS: dict[str, HeadKind] = {
    "detect": "yolov8", "segment": "segment", "pose": "pose", "obb": "obb",
    "semantic": "semantic", "depth": "depth",
}  # fmt: skip
_BYTES = {"scale": (1.0,), "mean": (0.0,), "std": (1.0,)}
_RANGES = {
    "nominalrange_0_255": _BYTES,
    "normalized_0_1": _BYTES | {"scale": (1 / 255,)},
    "normalized_1_1": {"scale": (1 / 255,), "mean": (0.5,), "std": (0.5,)},
}
_ORDERS = {"rgb8": "rgb", "bgr8": "bgr", "gray8": "gray"}


@dataclass(frozen=True)
class _Settings:
    """What an export stores under `_KEY`, as JSON."""

    format: Literal[1]
    preprocessing: Preprocessing
    head: Head
    timing_only: bool
    notes: tuple[str, ...]


def metadata_of(model: Model) -> dict[str, str]:
    """Without the notes on the old file's structure, as reading the new one makes its own."""
    notes = tuple(note for note in model.notes if not note.startswith((OPEN_SIZE, ON_HOST)))
    settings = _Settings(1, model.preprocessing, model.head, model.timing_only, notes)
    kept = dict(model.metadata)
    if "names" in kept and model.head.labels:
        kept["names"] = repr(dict(enumerate(model.head.labels)))
    if "imgsz" in kept and (shape := model.picture_shape):
        kept["imgsz"] = repr([shape[1], shape[0]])
    return kept | {_KEY: json.dumps(asdict(settings), ensure_ascii=False)}


def trained_size(metadata: Metadata) -> tuple[int, int] | None:
    """Width and height."""
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            return width, height
        case int(side):
            return side, side
    return None


def stated_pixels(
    metadata: Metadata, takes_floats: bool, coding: TensorType = FLOAT
) -> dict[str, Any]:
    """What the input's type and ONNX's image metadata, which ignores case, say of a pixel."""
    said = {key.lower(): value.lower() for key, value in metadata.items()}
    values = _RANGES.get(said.get("image.nominalpixelrange", ""), {}) if takes_floats else _BYTES
    if coding.per_tensor:  # A pixel's bytes are the codes.
        (scale,), (zero,) = coding.scale, coding.unsigned.zero
        values = {"scale": (scale,), "mean": (zero * scale,), "std": (1.0,)}
    order = _ORDERS.get(said.get("image.bitmappixelformat", ""))
    return {**values, **({"channels": order} if order else {})}


def with_metadata(model: Model, metadata: Metadata) -> Model:
    model = replace(model, metadata=metadata)
    if _KEY in metadata:
        return _with_own(model, metadata[_KEY])
    model = replace(model, head=Head(labels=_names(metadata)))
    return _with_task(model, metadata) if "task" in metadata and model.head.labels else model


def with_pixels(model: Model, stated: Mapping[str, Any]) -> Model:
    """With more fields of `Preprocessing` that its file states."""
    pixels = {**model.stated_pixels, **stated}
    return replace(
        model, preprocessing=replace(model.preprocessing, **stated), stated_pixels=pixels
    )


def with_classes(model: Model, ssd_classes: int | None, labels: tuple[str, ...]) -> Model:
    """For a file that may end in an SSD's last layer, and may hold the names of its classes."""
    if ssd_classes:
        detector = replace(model, head=Head("ssd", classes=ssd_classes), head_stated=True)
        model = model if misfits(detector) else detector
        labels = labels[len(labels) == ssd_classes + 1 :]  # The background is no class of its own.
    labelled = replace(model, head=replace(model.head, labels=model.head.labels or labels))
    if misfits(labelled) and not misfits(model):
        return replace(
            model, notes=(*model.notes, f"Its own {len(labels):,} labels do not fit its classes.")
        )
    return labelled


def _with_own(model: Model, text: str) -> Model:
    from pydantic import TypeAdapter, ValidationError

    try:
        saved = TypeAdapter(_Settings).validate_json(text)
    except ValidationError as error:
        raise ModelError(
            f"The settings stored in {model.name} are damaged, or come from a newer Layerscope."
        ) from error
    return replace(
        model,
        preprocessing=saved.preprocessing,
        head=saved.head,
        head_stated=True,
        timing_only=saved.timing_only,
        notes=saved.notes + model.notes,
    )


def _with_task(model: Model, metadata: Metadata) -> Model:
    task, arguments = metadata["task"], _literal(metadata, "args")
    kind: HeadKind = "raw"
    preprocessing, notes = usual_preprocessing(model, "yolov8"), model.notes
    nms: Suppression | None = None
    if task == "classify":
        # Ultralytics uses no mean or deviation, and stretches to an input that is not square.
        width, height, _ = model.picture_shape or (0, 0, 0)
        resize: ResizeMode = "crop" if width == height else "stretch"
        kind, preprocessing = "classify", Preprocessing(resize, "bilinear-antialias")
    elif task == "detect" and re.search("(?i)rt-?detr", metadata.get("description", "")):
        kind, preprocessing = "detr", Preprocessing()
    elif task in _TASKS:
        has_nms = isinstance(arguments, dict) and arguments.get("nms")
        nms = "none" if has_nms or _literal(metadata, "end2end") else None
        kind = "boxes" if task == "detect" and (nms or model.graph.tail) else _TASKS[task]
    else:
        notes += (f"No head reads the task '{task}', so the outputs are shown raw.",)
    probabilities = (kind == "classify" and ends_in_probabilities(model)) or None
    head = Head(kind, model.head.labels, probabilities, nms=nms)
    match _literal(metadata, "kpt_shape"):
        case [int(count), 2 | 3 as numbers] if kind == "pose":
            head = replace(head, keypoints=(count, numbers))
    preprocessing = replace(
        preprocessing, channels_last=model.preprocessing.channels_last, **model.stated_pixels
    )
    if misfits(replace(model, head=head, preprocessing=preprocessing)):
        note = f"The outputs are not those that Ultralytics writes for the task {task}."
        return replace(model, notes=(*model.notes, note))
    return replace(model, preprocessing=preprocessing, head=head, head_stated=True, notes=notes)


def _names(metadata: Metadata) -> tuple[str, ...]:
    match _literal(metadata, "names"):
        case dict(names):
            by_number = {str(number): str(name) for number, name in names.items()}
            return tuple(by_number.get(str(index), str(index)) for index in range(len(names)))
        case [*names]:
            return tuple(map(str, names))
    return ()


def _literal(metadata: Metadata, key: str) -> Any:
    """Ultralytics writes its values as Python literals."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
