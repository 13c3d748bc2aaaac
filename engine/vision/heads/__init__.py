"""Heads turn outputs into classes or boxes. A new one is a `Decoder` and a line in `DECODERS`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, Size, show
from engine.model import Head, HeadKind, Model, Preprocessing
from engine.vision.heads.base import Decoder, Misfit
from engine.vision.heads.classify import CLASSIFY
from engine.vision.heads.darknet import DARKNET
from engine.vision.heads.tables import BOXES, YOLOV5, YOLOV8, YOLOX, strides
from engine.vision.heads.yolov1 import YOLOV1
from engine.vision.predictions import Prediction
from engine.vision.preprocess import Placement, check_preprocessing

DECODERS: dict[HeadKind, Decoder] = {
    "classify": CLASSIFY,
    "yolov1": YOLOV1,
    "darknet": DARKNET,
    "yolov5": YOLOV5,
    "yolov8": YOLOV8,
    "yolox": YOLOX,
    "boxes": BOXES,
}


def usual_preprocessing(kind: HeadKind) -> Preprocessing:
    """What most models with this head were trained on."""
    return DECODERS[kind].preprocessing if kind in DECODERS else Preprocessing()


def misfits(model: Model) -> list[str]:
    """Every reason, as a sentence, why the model's settings do not fit its graph."""
    head, problems = model.head, check_preprocessing(model)
    try:
        count = _classes(model, head)
    except Misfit as misfit:
        return [*problems, _explain(model, misfit)]
    if count and head.labels and len(head.labels) != count:
        problems.append(
            f"There are {len(head.labels)} labels, but the {head.kind} head finds {count} classes."
        )
    return problems


def class_count(model: Model) -> int | None:
    """How many classes the head finds, if it fits and the shapes tell."""
    try:
        return _classes(model, model.head)
    except Misfit:
        return None


def fitting_heads(model: Model) -> list[HeadKind]:
    """The kinds that the outputs' shapes allow, given the model's cells and anchors."""
    kinds: list[HeadKind] = []
    for kind in DECODERS:
        try:
            _classes(model, replace(model.head, kind=kind))
        except Misfit:
            continue
        kinds.append(kind)
    return [*kinds, "raw"]


def guess_head(model: Model) -> HeadKind:
    """The likeliest head, from shapes alone; the user must be told that it is a guess."""
    graph, image = model.graph, model.picture_shape
    if not image:
        return "raw"
    size, kinds, shape = image[:2], fitting_heads(model), next(iter(graph.results.values()))
    rows = shape[1] if len(shape) > 1 else None
    likely: dict[HeadKind, object] = {
        "yolov5": strides(rows, size, anchors=3),
        "yolox": True,
        "yolov8": shape and (strides(shape[-1], size) or strides(rows, size)),
        "boxes": len(shape) == 3 or shape[:1] == (None,),
        "yolov1": shape[1:] in ((1470,), (7, 7, 30)),
        "classify": len(shape) > 1 and shape[0] == graph.input_shape[0],
    }
    return next((kind for kind in likely if likely[kind] and kind in kinds), "raw")


def decode(
    model: Model, outputs: Sequence[Array], placement: Placement | None, floor: float
) -> Prediction:
    """Read one picture's outputs. Boxes that score no more than `floor` are left out.

    Without a `placement`, boxes stay in the input's pixels.
    """
    head, size = model.head, _size(model)
    try:
        _classes(model, head)
        with np.errstate(over="ignore", invalid="ignore"):
            indices, scores, boxes = DECODERS[head.kind].decode(head, outputs, size, floor)
    except Misfit as misfit:
        raise ModelError(_explain(model, misfit)) from None
    order = np.argsort(-scores, kind="stable")
    if boxes is not None:
        boxes = boxes[order].clip(-1e9, 1e9)
        boxes = (placement.to_picture(boxes) if placement else boxes).astype(np.float32)
    size = placement.picture_size if placement else size
    return Prediction(head.labels, indices[order].astype(np.int32), scores[order], boxes, size)


def _size(model: Model) -> Size:
    return (model.picture_shape or (1, 1))[:2]


def _classes(model: Model, head: Head) -> int | None:
    if head.kind == "raw":
        return None
    return DECODERS[head.kind].classes(head, list(model.graph.results.values()), _size(model))


def _explain(model: Model, misfit: Misfit) -> str:
    head, shapes = model.head, ", ".join(map(show, model.graph.results.values()))
    sentences = (
        f"The {head.kind} head does not fit: it reads {DECODERS[head.kind].needs},",
        f"and the model gives {shapes}.",
        str(misfit),
        "Choose another head; raw shows any output.",
    )
    return " ".join(filter(None, sentences))
