"""Choose a head for a model whose file names none. It must fit, and evidence must support it."""

from dataclasses import replace

import numpy as np

from engine.errors import ModelError
from engine.graph import ops
from engine.graph.ops import show
from engine.model import HeadKind, Model
from engine.vision.heads import fitting_heads, misfits
from engine.vision.heads.base import Context, Misfit
from engine.vision.heads.classify import score_outputs
from engine.vision.heads.evidence import LastLayers
from engine.vision.heads.geometry import is_pyramid, strides
from engine.vision.heads.guessing.classifiers import evidence_for_classes
from engine.vision.heads.guessing.detectors import Guess, guess_detector, guess_map
from engine.vision.heads.pose import style_of
from engine.vision.heads.tables import READERS, Reading, in_columns
from engine.vision.preprocessing.evidence import range_in_first_weights
from engine.wording import listed

_MEANINGS = {
    "yolov8": "a box and each class's score",
    "yolov5": "a box, objectness and each class's score, for RGB pixels of 0 to 1",
    "yolox": "a box, objectness and each class's score, for BGR pixels of 0 to 255",
    "boxes": "a box, its score and its class's number",
    "boxes-scores": "boxes in one output, and each class's score in the other",
}
_LIKELY = {
    "classify": "class scores",
    "yolov1": "a YOLOv1 grid",
    "ssd": "an SSD's detections",
    "pose": "keypoints",
    "semantic": "a segmentation map",
    "depth": "a depth map",
    "picture": "an image",
}
"""What each head is for, among those that may fit an output for which there is no evidence."""
_MOST_SHAPES_NAMED = 3


def guess_head(model: Model) -> Guess:
    """Return the head that the evidence supports, or `raw` with the heads that are likely."""
    if not model.image_shape:
        return Guess()
    kinds, context = fitting_heads(model), Context.of(model)
    tabular = any(
        (len(shape) == 3 and not whole) or shape[:1] == (None,)
        for shape, whole in zip(context.shapes, context.whole, strict=True)
    )
    last = LastLayers.of(model.graph) if tabular else None
    if task := guess_detector(context, kinds, last):
        return task
    if "ssd" in kinds and _selects_boxes(model):
        return Guess("ssd", "its last layers, which select boxes with their classes and scores")
    if tables := [kind for kind in kinds if kind in READERS and _suggests(context, kind)]:
        return _weigh(model, tables, last)
    if "yolov1" in kinds and _has_yolov1_grid(model):
        return Guess("yolov1", "its last layer, which makes YOLOv1's 7x7 grid of 30 values")
    if "classify" in kinds and _has_batch_axis(context):
        if evidence := evidence_for_classes(context):
            return Guess("classify", evidence)
    elif (guess := guess_map(model, context, kinds)).kind != "raw":
        return guess
    return Guess("raw", _hint(model, kinds), blocking=False)


def _hint(model: Model, kinds: list[HeadKind]) -> str:
    """Return the note for outputs that stay raw, which names the heads that could read them."""
    shapes = [show(shape) for shape in model.graph.results.values()]
    if len(shapes) > _MOST_SHAPES_NAMED:
        shapes[_MOST_SHAPES_NAMED:] = [f"{len(shapes) - _MOST_SHAPES_NAMED} more"]
    text = f"Nothing shows what the outputs ({listed(shapes)}) mean, so they stay raw tensors."
    # Many heads could read the first of several outputs, but they would ignore the others.
    likely = [kind for kind in kinds if kind in _LIKELY and (len(shapes) < 3 or kind == "ssd")]
    if "pose" in likely and style_of(Context.of(model)) == "table":
        likely.remove("pose")  # The keypoints of a table would have shown in its values.
    choices = [f"--head {kind} if they are {_LIKELY[kind]}" for kind in likely]
    return f"{text} Pass {listed(choices, 'or')}." if choices else text


def _selects_boxes(model: Model) -> bool:
    graph = model.graph
    return bool(graph.tail) or any(isinstance(node.op, ops.TopK) for node in graph.nodes)


def _has_yolov1_grid(model: Model) -> bool:
    """Return whether a dense layer makes the grid from a feature map that was not pooled away."""
    shape = next(iter(model.graph.results.values()))
    pools = any(node.op.kind == "globalavg" for node in model.graph.nodes)
    return shape[1:] == (7, 7, 30) or (shape[1:] == (1470,) and not pools)


def _has_batch_axis(context: Context) -> bool:
    shape = context.shapes[score_outputs(context)[0]]
    return len(shape) > 1 and shape[0] == context.graph.input_shape[0]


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
    evidence = "the values that its last layers give" if last else "its number of candidates"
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
        takes_bytes = range_in_first_weights(model.graph, 3) in ("0-255", "centred 0-255")
        kinds = ["yolox" if takes_bytes else "yolov5"]
        why = " and ".join(filter(None, [why, "the size of its first weights"]))
    return kinds, why
