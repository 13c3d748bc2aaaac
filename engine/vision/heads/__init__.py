"""Heads turn outputs into predictions. A new one is a `Decoder` and a line in `DECODERS`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, show
from engine.model import Head, HeadKind, Model
from engine.vision.heads.base import Context, Decoder, Misfit
from engine.vision.heads.classify import CLASSIFY
from engine.vision.heads.darknet import DARKNET
from engine.vision.heads.dense import DEPTH, FILTER, OUTPUT_IMAGE, SEMANTIC
from engine.vision.heads.detr import DETR
from engine.vision.heads.evidence import finest_scale
from engine.vision.heads.extended import OBB, SEGMENT
from engine.vision.heads.pose import POSE
from engine.vision.heads.ssd import SSD
from engine.vision.heads.tables import BOXES, BOXES_SCORES, YOLOV5, YOLOV8, YOLOX
from engine.vision.heads.yolov1 import YOLOV1
from engine.vision.parts import Boxes, Part
from engine.vision.predictions import Prediction
from engine.vision.preprocessing.fitting import check_preprocessing
from engine.vision.preprocessing.placement import Placement

_COARSEST_SCORE_SCALE = 0.34
"""From this scale on, a quantised score can take at most three values."""

DECODERS: dict[HeadKind, Decoder] = {
    "classify": CLASSIFY,
    "yolov1": YOLOV1,
    "darknet": DARKNET,
    "yolov5": YOLOV5,
    "yolov8": YOLOV8,
    "yolox": YOLOX,
    "boxes": BOXES,
    "boxes-scores": BOXES_SCORES,
    "ssd": SSD,
    "detr": DETR,
    "segment": SEGMENT,
    "pose": POSE,
    "obb": OBB,
    "semantic": SEMANTIC,
    "depth": DEPTH,
    "picture": OUTPUT_IMAGE,
}


def is_heavy(model: Model) -> bool:
    """Whether results that were made slim lack some of what an export needs."""
    return any(part.heavy for part in predicted_parts(model))


def predicted_parts(model: Model) -> tuple[type[Part], ...]:
    """The parts of the model's predictions. None for the raw head, or with random weights."""
    decoder = _decoder(model)
    return decoder.parts if decoder and not model.timing_only else ()


def controls(model: Model) -> set[str]:
    """The fields of `Selection` that change what the model finds."""
    return {control for part in predicted_parts(model) for control in part.controls}


def head_settings(model: Model) -> dict[str, object]:
    """The head's settings that override the evidence. None is one that does not."""
    values = vars(model.head) | vars(model.head.table)
    names = DECODERS[model.head.kind].settings if model.head.kind in DECODERS else ()
    return {name: values[name] for name in names}


def misfits(model: Model) -> list[str]:
    """Every reason, as a sentence, why the model's settings do not fit its graph."""
    head, problems = model.head, check_preprocessing(model)
    try:
        count = _classes(model, head)
    except Misfit as misfit:
        return [*problems, _explain(model, misfit)]
    if count and head.labels and len(head.labels) != count:
        file = f" in {model.files.labels.name}" if model.files.labels else ""
        problems.append(
            f"There are {len(head.labels)} labels{file}, the first being '{head.labels[0]:.60}', "
            f"but the {head.kind} head finds {count} classes."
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


def decode(
    model: Model,
    outputs: Sequence[Array],
    placement: Placement | None,
    floor: float,
    image: Array | None = None,
) -> Prediction | None:
    """Read one picture's outputs. Boxes that score no more than `floor` are left out.

    Without a `placement`, places stay in the input's pixels.
    """
    if not (decoder := _decoder(model)):
        return None
    context = Context.of(model, image=image)
    try:
        decoder.classes(context)
        if Boxes in decoder.parts:
            _require_room_for_scores(model)
        with np.errstate(over="ignore", invalid="ignore"):
            parts = decoder.decode(context, outputs, floor)
    except Misfit as misfit:
        raise ModelError(_explain(model, misfit)) from None
    return Prediction(tuple(part.placed(placement) if placement else part for part in parts))


def _require_room_for_scores(model: Model) -> None:
    """Refuse a detector whose quantiser gave boxes in pixels and their scores one scale."""
    tables = [name for name, shape in model.graph.results.items() if len(shape) == 3]
    if len(tables) != 1 or model.graph.results[tables[0]][2] == 4:
        return
    scale = finest_scale(model.graph, tables[0])
    if scale >= _COARSEST_SCORE_SCALE:
        raise ModelError(
            f"Output '{tables[0]}' is quantised with a scale of {scale:.3g}, which suits its boxes "
            "but cannot hold a score from 0 to 1. Quantise the float model again with the box "
            "decoding left in float, as `layerscope quantize` does."
        )


def _decoder(model: Model) -> Decoder | None:
    """A definition of custom kernels alone is an image filter."""
    if model.head.kind != "raw":
        return DECODERS[model.head.kind]
    graph = model.graph
    shape, alone = graph.shapes[graph.outputs[0]], 0 < len(graph.custom) == len(graph.nodes)
    return FILTER if alone and len(shape) == 4 and shape[1] in (1, 3) else None


def _classes(model: Model, head: Head) -> int | None:
    return None if head.kind == "raw" else DECODERS[head.kind].classes(Context.of(model, head))


def _explain(model: Model, misfit: Misfit) -> str:
    head, shapes = model.head, ", ".join(map(show, model.graph.results.values()))
    sentences = (
        f"The {head.kind} head does not fit: it reads {DECODERS[head.kind].needs},",
        f"and the model gives {shapes}.",
        str(misfit),
        "Choose another head; raw shows any output.",
    )
    return " ".join(filter(None, sentences))
