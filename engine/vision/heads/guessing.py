"""Propose a head for a model whose file names none: by its shapes, checked against the evidence."""

from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import show
from engine.model import HeadKind, Model
from engine.vision.heads import fitting_heads, misfits
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.evidence import LastLayers, expects_bytes
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.heads.tables import READERS, Reading, in_columns
from engine.vision.heads.tasks import Guess, guess_detector, guess_map

_MEANINGS = {
    "yolov8": "a box and each class's score",
    "yolov5": "a box, objectness and each class's score, for RGB pixels of 0 to 1",
    "yolox": "a box, objectness and each class's score, for BGR pixels of 0 to 255",
    "boxes": "a box, its score and its class's number",
    "boxes-scores": "boxes in one output, and each class's score in the other",
}


def guess_head(model: Model) -> Guess:
    """The user must be told that it is a guess, and why."""
    if not model.picture_shape:
        return Guess()
    kinds, context = fitting_heads(model), Context.of(model)
    tabular = any(
        (len(shape) == 3 and not whole) or shape[:1] == (None,)
        for shape, whole in zip(context.shapes, context.whole, strict=True)
    )
    last = LastLayers.of(model.graph) if tabular else None
    if task := guess_detector(context, kinds, last):
        return task
    if "ssd" in kinds:
        return Guess("ssd", "the outputs' shapes")
    if tables := [kind for kind in kinds if kind in READERS and _suggests(context, kind)]:
        return _weigh(model, tables, last)
    shapes = [s for s, whole in zip(context.shapes, context.whole, strict=True) if not whole]
    shape = next(iter(shapes), ())
    if "yolov1" in kinds and shape[1:] in ((1470,), (7, 7, 30)):
        return Guess("yolov1", "the output's shape")
    if "classify" in kinds and len(shape) > 1 and shape[0] == model.graph.input_shape[0]:
        return Guess("classify", "the output's shape")
    return guess_map(model, context, kinds)


def _suggests(context: Context, kind: HeadKind) -> bool:
    """Many other outputs have shapes that these heads could read."""
    shape = context.shapes[0]
    if kind == "boxes":
        return len(shape) == 3 or shape[:1] == (None,)
    return kind == "boxes-scores" or any(is_pyramid(length, context.size) for length in shape[1:])


def _weigh(model: Model, kinds: list[HeadKind], last: LastLayers | None) -> Guess:
    readings, objections = _read(model, last, kinds)
    labelled = [kind for kind in readings if not misfits(_with_kind(model, kind))]
    left = labelled or list(readings)
    evidence = "the outputs' shapes and values" if last else "the outputs' shapes"
    if len(labelled) < len(readings) and labelled:
        evidence += " and the labels' count"
    if len(left) > 1:
        left, why = _narrow(model, last, left, readings)
        evidence += f" and {why}" * bool(why)
    if len(left) == 1:
        reading = readings[left[0]]
        return Guess(left[0], f"{evidence} ({reading})" if reading else evidence)
    shapes = ", ".join(map(show, model.graph.results.values()))
    if left:
        ways = "; or ".join(f"--head {kind} if it is {_MEANINGS[kind]}" for kind in left)
        return Guess(
            "raw", f"A candidate of {shapes} can be read in more than one way. Pass {ways}."
        )
    return Guess(
        "raw",
        f"The outputs, {shapes}, are shaped like a detector's, but no head fits their values. "
        f"{objections[0]} Name one with --head; --head raw shows them as they are.",
    )


def _with_kind(model: Model, kind: HeadKind) -> Model:
    return replace(model, head=replace(model.head, kind=kind))


def _read(
    model: Model, last: LastLayers | None, kinds: list[HeadKind]
) -> tuple[dict[HeadKind, Reading | None], list[str]]:
    """The heads that can read what the last layers give, and what the others object to."""
    readings: dict[HeadKind, Reading | None] = {}
    objections = []
    for kind in kinds:
        context = Context.of(_with_kind(model, kind))
        try:
            reading = READERS[kind](context, last.outputs, 0.0) if last else None
            if reading:
                reading.ranked(context, 1.0)
            readings[kind] = reading
        except Misfit as misfit:
            objections.append(str(misfit))
        except ModelError:  # Its tail cannot run on made-up features.
            readings[kind] = None
    return readings, objections


def _narrow(
    model: Model,
    last: LastLayers | None,
    kinds: list[HeadKind],
    readings: dict[HeadKind, Reading | None],
) -> tuple[list[HeadKind], str]:
    """Of several heads that can read the values, those that the rest of the evidence allows."""
    context = Context.of(model)
    if "boxes-scores" in kinds:
        return ["boxes-scores"], ""
    columns = in_columns(context, context.shapes[0], False)
    count = context.shapes[0][2 if columns else 1]
    fifth, sixth = ((0, n) if columns else (0, slice(None), n) for n in (4, 5))
    if "boxes" in kinds and last and np.ptp(last.outputs[0][sixth]) >= 1:
        return ["boxes"], "its last numbers being whole"
    kinds = [kind for kind in kinds if kind != "boxes"]
    if "yolov5" in kinds and strides(count, context.size, anchors=3):
        return ["yolov5"], "its three anchors a cell"
    if (reading := readings.get("yolox")) and not reading.table.decoded:
        return ["yolox"], ""
    why = ""
    if "yolov8" in kinds and len(kinds) > 1:
        if last and (last.outputs[0][fifth] == 1).all():  # YOLOv6 fills in an objectness of 1.
            together: bool | None = False
        else:
            together = last.share_a_layer(fifth, sixth) if last else None
        if together or (together is None and columns):
            return ["yolov8"], "its scores coming from one layer" if together else ""
        if together is None:
            return kinds, ""
        kinds, why = [kind for kind in kinds if kind != "yolov8"], "its layer for objectness"
    if {*kinds} == {"yolov5", "yolox"}:
        kinds = ["yolox" if expects_bytes(model.graph) else "yolov5"]
        why = " and ".join(filter(None, [why, "the size of its first weights"]))
    return kinds, why
