"""Heads turn a network's output tensors into predictions, such as classes or boxes.

To add a head, write a `Decoder` and list it in `DECODERS`. The `raw` head has no decoder, and
leaves the outputs as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph.ops import Array, show
from engine.model import Model
from engine.output_settings import Head, HeadKind
from engine.vision.heads.base import Context, Decoder, Family, Misfit
from engine.vision.heads.classify import CLASSIFY
from engine.vision.heads.dense import DEPTH, FILTER, OUTPUT_IMAGE, SEMANTIC
from engine.vision.heads.detectors.anchored import ANCHORS
from engine.vision.heads.detectors.darknet import DARKNET
from engine.vision.heads.detectors.decoding import parts_of_likely
from engine.vision.heads.detectors.detr import DETR
from engine.vision.heads.detectors.extended import OBB, SEGMENT
from engine.vision.heads.detectors.lists import DETECTIONS
from engine.vision.heads.detectors.ssd import SSD
from engine.vision.heads.detectors.tables import BOXES, BOXES_SCORES, YOLOV5, YOLOV8, YOLOX
from engine.vision.heads.detectors.yolov1 import YOLOV1
from engine.vision.heads.evidence import finest_scale
from engine.vision.heads.levels import Decoding, Likely
from engine.vision.heads.points.centroids import CENTROIDS
from engine.vision.heads.points.landmarks import LANDMARKS
from engine.vision.heads.points.pose import POSE
from engine.vision.heads.text import TEXT, TEXT_BOXES
from engine.vision.heads.vectors import EMBEDDING, VALUES
from engine.vision.parts import Boxes, Part, Tracks
from engine.vision.predictions import Prediction
from engine.vision.preprocessing.fitting import check_preprocessing
from engine.vision.preprocessing.placement import Placement
from engine.vision.preprocessing.roles import roles

_COARSEST_SCORE_SCALE = 0.34
"""From this scale on, a quantised score can take at most three values."""

DECODERS: dict[HeadKind, Decoder] = {
    "classify": CLASSIFY,
    "yolov1": YOLOV1,
    "darknet": DARKNET,
    "anchors": ANCHORS,
    "yolov5": YOLOV5,
    "yolov8": YOLOV8,
    "yolox": YOLOX,
    "boxes": BOXES,
    "boxes-scores": BOXES_SCORES,
    "ssd": SSD,
    "detections": DETECTIONS,
    "detr": DETR,
    "segment": SEGMENT,
    "pose": POSE,
    "landmarks": LANDMARKS,
    "centroids": CENTROIDS,
    "obb": OBB,
    "text-boxes": TEXT_BOXES,
    "text": TEXT,
    "embedding": EMBEDDING,
    "values": VALUES,
    "semantic": SEMANTIC,
    "depth": DEPTH,
    "picture": OUTPUT_IMAGE,
}


def is_heavy(model: Model) -> bool:
    """Return whether `Result.slim` drops data that an export of this model's results needs."""
    return bool(model.then) or any(part.heavy for part in predicted_parts(model))


def predicted_parts(model: Model) -> tuple[type[Part], ...]:
    """Return the types of the parts in the model's predictions.

    There are none for the raw head, or for a model with random weights.
    """
    decoder = _decoder(model)
    if not decoder or model.timing_only:
        return ()
    try:
        parts = decoder.parts(Context.of(model)) if callable(decoder.parts) else decoder.parts
    except Misfit:
        return ()
    return (*parts, Tracks) if model.track else parts


def family_of(model: Model) -> Family | None:
    """Return the family of networks that the model's head and graph show it to belong to."""
    family = DECODERS[model.head.kind].family if model.head.kind in DECODERS else None
    if not callable(family):
        return family
    try:
        return family(Context.of(model))
    except Misfit:
        return None


def decoding_of(model: Model, outputs: Sequence[Array]) -> Decoding | None:
    """Return the shared decoder's table for a model, or None if its head does not use one.

    `outputs` are those for any one image. They settle what the model's settings leave open.
    """
    decoder = _decoder(model)
    if not (decoder and decoder.decoding):
        return None
    try:
        return decoder.decoding(Context.of(model), outputs)
    except Misfit:
        return None


def controls(model: Model) -> set[str]:
    """Return the fields of `Selection` that affect this model's results."""
    return {control for part in predicted_parts(model) for control in part.controls}


def head_settings(model: Model) -> dict[str, object]:
    """Return the settings that the model's head can infer, each with its stated value or None."""
    values = vars(model.head) | vars(model.head.table)
    names = DECODERS[model.head.kind].settings if model.head.kind in DECODERS else ()
    return {name: values[name] for name in names}


def misfits(model: Model) -> list[str]:
    """Return a sentence for each way in which the model's settings do not fit its graph."""
    head = model.head
    problems = check_preprocessing(model)
    try:
        count = _count_classes(model, head)
    except Misfit as misfit:
        return [*problems, _explain(model, misfit)]
    problems += _tile_and_track_misfits(model)
    if count and head.labels and len(head.labels) != count:
        file = f" in {model.files.labels.name}" if model.files.labels else ""
        problems.append(
            f"There are {len(head.labels)} labels{file}, the first being '{head.labels[0]:.60}', "
            f"but the {head.kind} head finds {count} classes."
        )
    return problems


def _tile_and_track_misfits(model: Model) -> Iterator[str]:
    """Yield the reasons why a model's tiles or tracks cannot work."""
    parts = predicted_parts(replace(model, timing_only=False))
    has_boxes = any(issubclass(part, Boxes) for part in parts)
    head = f"but the head of {model.name} is {model.head.kind}"
    if model.track and not has_boxes:
        yield f"Tracking needs a model that finds boxes, {head}."
    if not model.tile:
        return
    if not (has_boxes or any(part.dense for part in parts)):
        yield f"Tiles need a model that gives boxes, a map or an image, {head}."
    elif not model.image_shape or "image" in roles(model).values():
        yield f"Tiles need a model that takes exactly one image, and {model.name} does not."
    elif model.preprocessing.resize.endswith("crop") and not model.own_size:
        yield (
            f"The resize mode {model.preprocessing.resize} would cut off the edges of each tile. "
            "With tiles, use stretch or letterbox."
        )


def class_count(model: Model) -> int | None:
    """Return the number of classes, or None if the head does not fit or the shapes hide it."""
    try:
        return _count_classes(model, model.head)
    except Misfit:
        return None


def fitting_heads(model: Model) -> list[HeadKind]:
    """Return the heads that can read outputs of the model's shapes, given its other settings."""
    kinds: list[HeadKind] = []
    for kind in DECODERS:
        try:
            _count_classes(model, replace(model.head, kind=kind))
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
    """Return the prediction for one image's outputs, or None if the outputs stay raw.

    Boxes that score no more than `floor` are left out. Coordinates are in the image's pixels, or
    in those of the network's input if there is no `placement`.
    """
    decoder = _decoder(model)
    if not decoder:
        return None
    context = Context.of(model, image=image)
    try:
        decoder.count_classes(context)  # This checks the outputs' shapes.
        if not callable(decoder.parts) and Boxes in decoder.parts:
            _require_room_for_scores(model)
        with np.errstate(over="ignore", invalid="ignore"):
            parts = decoder.decode(context, outputs, floor)
    except Misfit as misfit:
        raise ModelError(_explain(model, misfit)) from None
    return Prediction(tuple(part.placed(placement) if placement else part for part in parts))


def decode_likely(
    model: Model,
    decoding: Decoding,
    by_level: Sequence[Likely],
    placement: Placement,
    floor: float,
) -> Prediction:
    """Return what `decode` does, given the anchors that a device has picked from the outputs."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = parts_of_likely(decoding, Context.of(model), by_level, floor)
    return Prediction(tuple(part.placed(placement) for part in parts))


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
    """Return the model's decoder. A raw model of custom kernels alone is an image filter."""
    if model.head.kind != "raw":
        return DECODERS[model.head.kind]
    graph = model.graph
    shape = graph.shapes[graph.outputs[0]]
    has_only_custom_kernels = 0 < len(graph.custom) == len(graph.nodes)
    outputs_image = len(shape) == 4 and shape[1] in (1, 3)
    return FILTER if has_only_custom_kernels and outputs_image else None


def _count_classes(model: Model, head: Head) -> int | None:
    if head.kind == "raw":
        return None
    return DECODERS[head.kind].count_classes(Context.of(model, head))


def _explain(model: Model, misfit: Misfit) -> str:
    """Return the error message for a head that cannot read the model's outputs."""
    head = model.head
    shapes = ", ".join(map(show, model.graph.results.values()))
    sentences = (
        f"The {head.kind} head does not fit: it reads {DECODERS[head.kind].needs},",
        f"and the model gives {shapes}.",
        str(misfit),
        "Choose another head; raw shows any output.",
    )
    return " ".join(filter(None, sentences))
