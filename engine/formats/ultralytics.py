"""The metadata that Ultralytics writes into its exports, whichever their format."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.graph import ops
from engine.graph.ops import Size
from engine.input_settings import Preprocessing
from engine.model import Model
from engine.origins import FILE, Clue
from engine.output_settings import BoxTable, Head, HeadKind, Suppression
from engine.vision.heads import misfits
from engine.vision.heads.classify import ends_in_probabilities
from engine.vision.heads.geometry import is_pyramid
from engine.vision.preprocessing.presets import apply_clues

Metadata = Mapping[str, str]
_HEADS: dict[str, HeadKind] = {
    "classify": "classify",
    "detect": "yolov8",
    "segment": "segment",
    "pose": "pose",
    "obb": "obb",
    "semantic": "semantic",
    "depth": "depth",
}
"""The head for each of Ultralytics' tasks."""


def trained_size(metadata: Metadata) -> Size | None:
    """Return the width and height on which the model was trained, if the metadata gives them."""
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            return width, height
        case int(side):
            return side, side
    return None


def with_ultralytics_metadata(model: Model, metadata: Metadata) -> Model:
    """Return the model with the labels, head and preprocessing that the metadata gives."""
    model = replace(model, head=Head(labels=_names(metadata)))
    if "task" not in metadata or not model.head.labels:
        return model
    task = metadata["task"]
    stated = replace(model, head=_head(model, metadata), origins={**model.origins, "head": FILE})
    stated = apply_clues(stated, [_preprocessing(stated), *model.clues])
    if task not in _HEADS:
        remark = f"No head reads the task '{task}', so the outputs are shown raw."
        return replace(stated, remarks=(*model.remarks, remark))
    if misfits(stated):
        remark = f"The outputs are not those that Ultralytics writes for the task {task}."
        return replace(model, remarks=(*model.remarks, remark))
    return stated


def _head(model: Model, metadata: Metadata) -> Head:
    kind = _HEADS.get(metadata["task"], "raw")
    labels = model.head.labels
    if kind == "classify":
        return Head(kind, labels, probabilities=ends_in_probabilities(model) or None)
    if kind == "yolov8" and _is_rt_detr(model, metadata):
        return Head("detr", labels)

    arguments = _literal(metadata, "args")
    has_nms = isinstance(arguments, dict) and arguments.get("nms")
    nms: Suppression | None = "none" if has_nms or _literal(metadata, "end2end") else None
    table = BoxTable()
    if kind == "yolov8" and (nms or model.graph.tail):
        kind = "boxes"
        table = BoxTable(box_format="corners")
    elif kind in ("yolov8", "segment", "pose", "obb") and not nms and _has_every_cell(model):
        # Only the units vary: they are pixels in most formats, and fractions in TFLite.
        table = BoxTable(box_format="centres", decoded=True)
    head = Head(kind, labels, table=table, nms=nms)
    match _literal(metadata, "kpt_shape"):
        case [int(count), 2 | 3 as values] if kind == "pose":
            return replace(head, keypoints=(count, values))
    return head


def _preprocessing(model: Model) -> Clue:
    width, height, channels = model.image_shape or (0, 0, 3)
    usual = Preprocessing("letterbox")
    if model.head.kind == "classify":
        usual = Preprocessing("crop" if width == height else "stretch", "bilinear-antialias")
    elif model.head.kind == "detr":
        usual = Preprocessing("stretch")
    values = {key: getattr(usual, key) for key in ("resize", "filter", "scale", "mean", "std")}
    return Clue(values | {"channels": "gray" if channels == 1 else "rgb"}, FILE)


def _is_rt_detr(model: Model, metadata: Metadata) -> bool:
    """Return whether the metadata or the layers show an RT-DETR.

    The description repeats the name of the checkpoint, so it may not mention RT-DETR.
    """
    named = metadata.get("head", "") + metadata.get("description", "")
    deformable = any(isinstance(node.op, ops.GridSample) for node in model.graph.nodes)
    return bool(re.search("(?i)rt-?detr", named)) or (deformable and not _has_every_cell(model))


def _has_every_cell(model: Model) -> bool:
    """Return whether an output has a candidate for each cell of a feature pyramid."""
    size = (model.image_shape or (1, 1))[:2]
    tables = (shape for shape in model.graph.results.values() if len(shape) == 3)
    return any(is_pyramid(length, size) for shape in tables for length in shape[1:])


def _names(metadata: Metadata) -> tuple[str, ...]:
    match _literal(metadata, "names"):
        case dict(names):
            by_number = {str(number): str(name) for number, name in names.items()}
            return tuple(by_number.get(str(index), str(index)) for index in range(len(names)))
        case [*names]:
            return tuple(map(str, names))
    return ()


def _literal(metadata: Metadata, key: str) -> Any:
    """Return an entry's value, which Ultralytics writes as a Python literal, or None."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
