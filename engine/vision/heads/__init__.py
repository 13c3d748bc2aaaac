"""Heads turn outputs into classes or boxes. A new one is a `Decoder` and a line in `DECODERS`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph import Graph
from engine.graph.ops import Array
from engine.model import Head, HeadKind, Model, Preprocessing
from engine.vision.heads.base import Decoder, Misfit
from engine.vision.heads.classify import CLASSIFY, ends_in_probabilities
from engine.vision.heads.darknet import DARKNET
from engine.vision.heads.tables import BOXES, YOLOV5, YOLOV8, YOLOX, strides
from engine.vision.heads.yolov1 import YOLOV1
from engine.vision.predictions import Prediction
from engine.vision.preprocess import Placement, check_preprocessing, picture_shape

__all__ = [
    "check_head", "class_count", "decode", "ends_in_probabilities", "fitting_heads", "guess_head",
    "usual_preprocessing",
]  # fmt: skip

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


def check_head(head: Head, graph: Graph, preprocessing: Preprocessing) -> list[str]:
    """Every reason, as a sentence, why these settings do not fit this graph."""
    problems = check_preprocessing(preprocessing, graph.input_shape)
    try:
        count = _classes(head, graph, preprocessing.channels_last)
    except Misfit as misfit:
        return [*problems, _explain(head, graph, misfit)]
    if count and head.labels and len(head.labels) != count:
        problems.append(
            f"There are {len(head.labels)} labels, but the {head.kind} head finds {count} classes."
        )
    return problems


def class_count(head: Head, graph: Graph) -> int | None:
    """How many classes the head finds, if it fits and the shapes tell."""
    try:
        return _classes(head, graph, _looks_channels_last(graph))
    except Misfit:
        return None


def fitting_heads(graph: Graph, head: Head | None = None) -> list[HeadKind]:
    """The kinds that the outputs' shapes allow, given the cells and anchors of `head`."""
    kinds: list[HeadKind] = []
    for kind in DECODERS:
        try:
            _classes(replace(head or Head(), kind=kind), graph, _looks_channels_last(graph))
        except Misfit:
            continue
        kinds.append(kind)
    return [*kinds, "raw"]


def guess_head(graph: Graph) -> Head:
    """The likeliest head, from shapes alone; the user must be told that it is a guess."""
    image = picture_shape(graph.input_shape, _looks_channels_last(graph))
    if not image:
        return Head()
    size, kinds, shape = image[:2], fitting_heads(graph), next(iter(graph.results.values()))
    rows = shape[1] if len(shape) > 1 else None
    likely: dict[HeadKind, object] = {
        "yolov5": strides(rows, size, anchors=3),
        "yolox": True,
        "yolov8": shape and (strides(shape[-1], size) or strides(rows, size)),
        "boxes": len(shape) == 3 or shape[:1] == (None,),
        "yolov1": shape[1:] in ((1470,), (7, 7, 30)),
        "classify": len(shape) > 1 and shape[0] == graph.input_shape[0],
    }
    kind: HeadKind = next((kind for kind in likely if likely[kind] and kind in kinds), "raw")
    return Head(kind, probabilities=kind == "classify" and ends_in_probabilities(graph))


def decode(
    model: Model, outputs: Sequence[Array], placement: Placement | None, floor: float
) -> Prediction:
    """Read one picture's outputs. Boxes that score no more than `floor` are left out.

    Without a `placement`, boxes stay in the input's pixels.
    """
    head, graph, channels_last = model.head, model.graph, model.preprocessing.channels_last
    size = _size(graph, channels_last)
    try:
        _classes(head, graph, channels_last)
        with np.errstate(over="ignore", invalid="ignore"):
            indices, scores, boxes = DECODERS[head.kind].decode(head, outputs, size, floor)
    except Misfit as misfit:
        raise ModelError(_explain(head, graph, misfit)) from None
    order = np.argsort(-scores, kind="stable")
    if boxes is not None:
        boxes = boxes[order].clip(-1e9, 1e9)
        boxes = (placement.to_picture(boxes) if placement else boxes).astype(np.float32)
    size = placement.picture_size if placement else size
    return Prediction(head.labels, indices[order].astype(np.int32), scores[order], boxes, size)


def _looks_channels_last(graph: Graph) -> bool:
    shape = graph.input_shape
    return len(shape) == 4 and shape[3] <= 4 < shape[1]


def _size(graph: Graph, channels_last: bool) -> tuple[int, int]:
    image = picture_shape(graph.input_shape, channels_last)
    return image[:2] if image else (1, 1)


def _classes(head: Head, graph: Graph, channels_last: bool) -> int | None:
    if head.kind == "raw":
        return None
    shapes = list(graph.results.values())
    return DECODERS[head.kind].classes(head, shapes, _size(graph, channels_last))


def _explain(head: Head, graph: Graph, misfit: Misfit) -> str:
    shapes = ", ".join("x".join(str(n or "?") for n in shape) for shape in graph.results.values())
    sentences = (
        f"The {head.kind} head does not fit: it reads {DECODERS[head.kind].needs},",
        f"and the model gives {shapes}.",
        str(misfit),
        "Choose another head; raw shows any output.",
    )
    return " ".join(filter(None, sentences))
