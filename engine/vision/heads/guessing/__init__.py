"""Choose a head for a model whose file names none.

A head is chosen only if it fits the outputs' shapes and some evidence supports it. Otherwise the
outputs stay raw, and a note names the heads that the user might choose.
"""

from engine.graph import ops
from engine.graph.ops import show
from engine.model import Model
from engine.output_settings import HeadKind
from engine.vision.heads import fitting_heads
from engine.vision.heads.base import Context
from engine.vision.heads.classify import score_outputs
from engine.vision.heads.guessing.anchors import guess_family
from engine.vision.heads.guessing.box_tables import guess_box_table
from engine.vision.heads.guessing.classifiers import evidence_for_classes
from engine.vision.heads.guessing.detectors import guess_special_detector
from engine.vision.heads.guessing.guess import Guess
from engine.vision.heads.guessing.last_layers import LastLayers
from engine.vision.heads.guessing.maps import guess_map
from engine.vision.heads.guessing.text import guess_text
from engine.vision.heads.guessing.vectors import guess_embedding, guess_landmarks, guess_values
from engine.vision.heads.points.pose import style_of
from engine.wording import listed

_PURPOSES = {
    "classify": "class scores",
    "yolov1": "a YOLOv1 grid",
    "ssd": "an SSD's detections",
    "pose": "keypoints",
    "landmarks": "landmarks",
    "text": "the characters along a line",
    "embedding": "an embedding",
    "values": "regressed values",
    "semantic": "a segmentation map",
    "depth": "a depth map",
    "picture": "an image",
}
"""What each head reads, among the heads that are suggested when there is no evidence."""
_MAX_SHAPES_NAMED = 3
_YOLOV1_GRID = (7, 7, 30)
_YOLOV1_VECTOR = (7 * 7 * 30,)


def guess_head(model: Model) -> Guess:
    """Return the head that the evidence supports, or `raw` with the heads that are likely."""
    if not model.image_shape:
        return Guess()
    kinds = fitting_heads(model)
    if "detections" in kinds:
        return Guess("detections", "its lists of boxes, integer labels and scores")
    context = Context.of(model)
    last_layers = LastLayers.of(model.graph) if _has_table_output(context) else None
    return (
        guess_family(context)
        or _guess_simcc(context, kinds)
        or guess_text(model, context, kinds)
        or guess_special_detector(context, kinds, last_layers)
        or _guess_ssd(model, kinds)
        or guess_box_table(model, kinds, last_layers)
        or _guess_yolov1(model, kinds)
        or _guess_vector_or_map(model, context, kinds)
        or Guess("raw", _hint(context, kinds))
    )


def _has_table_output(context: Context) -> bool:
    """Return whether any output could be a detector's table of candidates."""
    return any(
        (len(shape) == 3 and not is_integer) or shape[:1] == (None,)
        for shape, is_integer in zip(context.shapes, context.is_integer, strict=True)
    )


def _guess_ssd(model: Model, kinds: list[HeadKind]) -> Guess | None:
    graph = model.graph
    selects_boxes = graph.tail or any(isinstance(node.op, ops.TopK) for node in graph.nodes)
    if "ssd" in kinds and selects_boxes:
        return Guess("ssd", "its last layers, which select boxes with their classes and scores")
    return None


def _guess_simcc(context: Context, kinds: list[HeadKind]) -> Guess | None:
    if "pose" in kinds and style_of(context) == "simcc":
        return Guess("pose", "its two outputs, which have bins along the input's width and height")
    return None


def _guess_yolov1(model: Model, kinds: list[HeadKind]) -> Guess | None:
    if "yolov1" not in kinds:
        return None
    shape = next(iter(model.graph.results.values()))
    # A vector that is computed from a global average cannot locate anything.
    has_global_pool = any(node.op.kind == "globalavg" for node in model.graph.nodes)
    if shape[1:] == _YOLOV1_GRID or (shape[1:] == _YOLOV1_VECTOR and not has_global_pool):
        return Guess("yolov1", "its last layer, which makes YOLOv1's 7x7 grid of 30 values")
    return None


def _guess_vector_or_map(model: Model, context: Context, kinds: list[HeadKind]) -> Guess | None:
    is_vector = "classify" in kinds and _scores_have_batch_axis(context)
    evidence = evidence_for_classes(context) if is_vector else ""
    # A softmax beside a regressed value, such as a gender beside an age, is one of several values.
    values = guess_values(context, kinds)
    if evidence and not (values and len(context.shapes) > 1 and not context.head.labels):
        return Guess("classify", evidence)
    guess = values or guess_landmarks(context, kinds) or guess_embedding(context, kinds)
    return guess if guess or is_vector else guess_map(model, context, kinds)


def _scores_have_batch_axis(context: Context) -> bool:
    scores_output, _ = score_outputs(context)
    shape = context.shapes[scores_output]
    return len(shape) > 1 and shape[0] == context.graph.input_shape[0]


def _hint(context: Context, kinds: list[HeadKind]) -> str:
    """Return the note for outputs that stay raw, which names the heads that could read them."""
    shapes = [show(shape) for shape in context.shapes]
    if len(shapes) > _MAX_SHAPES_NAMED:
        shapes[_MAX_SHAPES_NAMED:] = [f"{len(shapes) - _MAX_SHAPES_NAMED} more"]
    text = f"Nothing shows what the outputs ({listed(shapes)}) mean, so they stay raw tensors."
    # Many heads could read the first of several outputs, but they would ignore the others.
    likely = [kind for kind in kinds if kind in _PURPOSES and (len(shapes) < 3 or kind == "ssd")]
    if "pose" in likely and style_of(context) == "table":
        likely.remove("pose")  # The keypoints of a table would have shown in its values.
    choices = [f"--head {kind} if they are {_PURPOSES[kind]}" for kind in likely]
    return f"{text} Pass {listed(choices, 'or')}." if choices else text
