"""Importers of the last layers of OpenVINO's SSD and YOLO detectors."""

import math

import numpy as np

from engine.formats.importing.operators.detection import Detections, decode_boxes, suppress
from engine.formats.importing.operators.elementwise import clip
from engine.formats.importing.operators.movement import concat, part, reshape_to
from engine.formats.importing.values import (
    Value,
    apply,
    binary,
    floats,
    positive_axis,
    reshape,
    transpose,
    unary,
)
from engine.formats.openvino.layer import Importer, IrLayer
from engine.graph import ops
from engine.graph.ops.base import require

_CORNER = "caffe.priorboxparameter.corner"
_CENTRE_AND_SIZE = "caffe.priorboxparameter.center_size"
_BELOW_ANY_THRESHOLD = -1e9


def _detection_output(layer: IrLayer) -> Value:
    """Return rows of image, class, score and corners, sorted by class. An image of -1 ends them."""
    is_plain = layer.flag("share_location", True) and not layer.flag("decrease_label_id")
    is_supported = is_plain and len(layer.inputs) == 3 and layer.x.shape[0] == 1
    require(is_supported, "only one image, with one box a prior, is supported")
    boxes = _decoded_boxes(layer)
    count = boxes.shape[1]
    classes = math.prod(layer[1].shape) // count
    stated = layer.integer("num_classes", classes)
    require(stated == classes, f"num_classes is {stated}, but it gets scores of {classes} classes")

    scores = transpose(reshape(layer[1], (1, count, classes)), (0, 2, 1))
    background = layer.integer("background_label_id")
    if background == 0:
        scores = part(scores, 1, classes, axis=1)
    elif 0 < background < classes:
        penalties = np.where(np.arange(classes) == background, _BELOW_ANY_THRESHOLD, 0)
        scores = binary("add", scores, penalties[:, None])
    candidates = layer.integer("top_k", -1)
    max_boxes = layer.integer("keep_top_k", -1)
    if max_boxes <= 0:
        max_boxes = classes * (candidates if candidates > 0 else count)
    op = ops.NonMaxSuppression(
        max_boxes,
        max_boxes,
        layer.number("nms_threshold"),
        layer.number("confidence_threshold"),
        candidates if candidates > 0 else None,
        by_class=True,
    )
    found = suppress(op, boxes, scores)
    return _rows(found, skipped_first_class=background == 0, clips=layer.flag("clip_after_nms"))


def _decoded_boxes(layer: IrLayer) -> Value:
    """Return the corners of a DetectionOutput's boxes, as 1 x N x 4 fractions of the image."""
    count = math.prod(layer.x.shape) // 4
    offsets = reshape(layer.x, (1, count, 4))
    table = floats(layer.constant(2, "prior boxes"))
    priors = table[0, 0].reshape(count, -1)[:, -4:]  # Priors in pixels follow an image's index.
    size = [layer.integer("input_width", 1), layer.integer("input_height", 1)]
    if not layer.flag("normalized"):
        priors = priors / (size * 2)
    variances = np.ones((1, 4))
    if not layer.flag("variance_encoded_in_target"):
        variances = table[0, 1].reshape(-1, 4)
    if (variances == variances[0]).all():
        variances = variances[:1]
    if layer.choice("code_type", _CORNER, _CENTRE_AND_SIZE) == _CORNER:
        boxes = binary("add", binary("mul", offsets, variances), priors)
    else:
        anchors = np.hstack([(priors[:, :2] + priors[:, 2:]) / 2, priors[:, 2:] - priors[:, :2]])
        boxes = decode_boxes(offsets, anchors, variances)
    return clip(boxes, 0.0, 1.0) if layer.flag("clip_before_nms") else boxes


def _rows(found: Detections, skipped_first_class: bool, clips: bool) -> Value:
    """Join the boxes that were found into a DetectionOutput's table."""
    count = found.boxes.shape[1]
    column = (1, count, 1)
    numbers = np.arange(count, dtype=np.float32).reshape(column)
    is_found = binary("greater", found.total, numbers)
    images = binary("sub", is_found, binary("greater", found.total, numbers - 1))
    classes = reshape(found.classes, column)
    if skipped_first_class:
        classes = binary("add", classes, is_found)
    boxes = clip(found.boxes, 0.0, 1.0) if clips else found.boxes
    table = concat([images, classes, reshape(found.scores, column), boxes], axis=2)
    return reshape(table, (1, 1, count, 7))


def _region_yolo(layer: IrLayer) -> Value:
    """Activate the centre, the objectness and the class scores of each anchor."""
    shape = layer.x.shape
    batch, _, height, width = shape
    coordinates = layer.integer("coords")
    uses_softmax = layer.flag("do_softmax", True)
    depth = coordinates + 1 + layer.integer("classes")
    x = reshape_to(layer.x, (batch, -1, depth, height * width))
    all_anchors = layer.integer("num")
    mask = layer.integers("mask")
    anchors = all_anchors if uses_softmax else len(mask)
    require(anchors == x.shape[1], f"it has {anchors} anchors, but its input is for {x.shape[1]}")
    scores = part(x, coordinates + 1, depth, axis=2)
    parts = [
        unary("sigmoid", part(x, 0, 2, axis=2)),
        part(x, 2, coordinates, axis=2),
        unary("sigmoid", part(x, coordinates, coordinates + 1, axis=2)),
        apply(ops.Softmax((2,)), scores) if uses_softmax else unary("sigmoid", scores),
    ]
    first = positive_axis(layer.integer("axis"), 4)
    last = positive_axis(layer.integer("end_axis"), 4)
    if uses_softmax:
        shape = (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])
    return reshape(concat(parts, axis=2), shape)


IMPORTERS: dict[str, Importer] = {"DetectionOutput": _detection_output, "RegionYolo": _region_yolo}
