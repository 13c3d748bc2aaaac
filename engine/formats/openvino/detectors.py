"""OpenVINO's prior boxes, and the last layers of SSD and YOLO."""

import math

import numpy as np

from engine.formats.foreign import detection
from engine.formats.foreign.detection import part
from engine.formats.foreign.words import call, call_all, constant
from engine.formats.importing.values import MAX_FOLDED, Value, floats, reshape, transpose
from engine.formats.onnx.suppression import Suppression
from engine.formats.openvino.layer import Layer, Meaning
from engine.graph.ops import Array
from engine.graph.ops.base import require


def _priors(
    n: Layer, boxes: list[tuple[float, ...]], steps: tuple[float, float], offset: float
) -> Array:
    """`boxes` are a cell's, each a shift from its centre and a size. Pairs are x and y."""
    clips = n.flag("clip") or n.numbers("fixed_size")
    (rows, columns), (height, width) = n.whole(0, "size"), n.whole(1, "picture's size")
    require(0 < rows * columns * len(boxes) <= MAX_FOLDED // 8, "it makes no boxes, or too many")
    step = np.array(steps) if any(steps) else np.array([width / columns, height / rows])
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)[:, :, None]
    centres, halves = (cells + offset) * step + np.array(boxes)[:, :2], np.array(boxes)[:, 2:] / 2
    corners = np.concatenate([centres - halves, centres + halves], -1) / ([width, height] * 2)
    variances = np.broadcast_to(n.numbers("variance") or 0.1, corners.shape)
    return floats(
        np.stack(
            [
                corners.clip(0, 1) if clips else corners,
                variances,
            ]
        ).reshape(2, -1)
    )


def _clustered(n: Layer) -> Array:
    boxes = [
        (0.0, 0.0, *size) for size in zip(n.numbers("width"), n.numbers("height"), strict=True)
    ]
    step = n.number("step")
    across, down = (n.number(f"step_{axis}") or step for axis in "wh")
    return _priors(n, [*boxes], (across, down), n.number("offset"))


def _prior_box(n: Layer) -> Array:
    ratios = [1.0]
    # Each of these is read below only if there are boxes of the kind that it is for.
    n.attributes.ignore("flip", "fixed_ratio", "min_max_aspect_ratios_order", "offset")
    for ratio in n.numbers("aspect_ratio"):
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, *[1 / ratio] * n.flag("flip")]
    smallest, largest, step = n.numbers("min_size"), n.numbers("max_size"), n.number("step")
    every_size, (height, _) = n.flag("scale_all_sizes", True), n.whole(1, "picture's size")
    if not every_size:  # MXNet gives shares of the picture.
        step = height / n.whole(0, "size")[0] if step == -1 else step * height
        smallest = [size * height for size in smallest]

    def shaped(side: float, shapes: list[float]) -> list[tuple[float, ...]]:
        return [(0.0, 0.0, side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in shapes]

    boxes: list[tuple[float, ...]] = []
    for side, density in zip(n.numbers("fixed_size"), n.integers("density"), strict=False):
        require(0 < density <= 64, "its density is over 64")
        shift = int(side) // density
        places = [shift / 2 + place * shift - side / 2 for place in range(density)]
        for *_, width, tall in shaped(side, n.numbers("fixed_ratio") or ratios):
            boxes += [(across, down, width, tall) for down in places for across in places]
    for place, side in enumerate(smallest):
        larger = shaped(math.sqrt(side * largest[place]), [1.0]) if place < len(largest) else []
        wide = shaped(side if every_size else smallest[0], ratios[1:]) * (
            every_size or place == len(smallest) - 1
        )
        boxes += shaped(side, [1.0]) + (
            larger + wide if n.flag("min_max_aspect_ratios_order", True) else wide + larger
        )
    return _priors(n, boxes, (step, step), n.number("offset") if step else 0.5)


def _detection_output(n: Layer) -> Value:
    """Rows of picture, class, score and corners, by class. A picture of -1 ends them."""
    plain = (
        len(n.inputs) == 3 and n.flag("share_location", True) and not n.flag("decrease_label_id")
    )
    require(plain and n.x.shape[0] == 1, "only one picture, with one box a prior, is supported")
    count, table = math.prod(n.x.shape) // 4, floats(constant(n[2], "prior boxes"))
    priors = table[0, 0].reshape(count, -1)[:, -4:]
    size = [n.integer("input_width", 1), n.integer("input_height", 1)]
    if not n.flag("normalized"):
        priors = priors / (size * 2)
    variances = (
        np.ones((1, 4)) if n.flag("variance_encoded_in_target") else table[0, 1].reshape(-1, 4)
    )
    variances = variances[:1] if (variances == variances[0]).all() else variances
    offsets = reshape(n.x, (1, count, 4))
    corner, centre = (f"caffe.priorboxparameter.{name}" for name in ("corner", "center_size"))
    if n.choice("code_type", corner, centre) == centre:
        anchors = np.hstack([(priors[:, :2] + priors[:, 2:]) / 2, priors[:, 2:] - priors[:, :2]])
        boxes = detection.decoded(offsets, anchors, variances)
    else:
        boxes = call("Add", call("Mul", offsets, variances), priors)
    boxes = call("Clip", boxes, 0.0, 1.0) if n.flag("clip_before_nms") else boxes

    classes = math.prod(n[1].shape) // count
    stated = n.integer("num_classes", classes)
    require(stated == classes, f"num_classes is {stated}, but it gets scores of {classes} classes")
    scores = transpose(reshape(n[1], (1, count, classes)), (0, 2, 1))
    background, floor = n.integer("background_label_id"), n.number("confidence_threshold")
    if background == 0:
        scores = part(scores, 1, classes, axis=1)
    elif 0 < background < classes:
        scores = call("Add", scores, np.where(np.arange(classes) == background, -1e9, 0)[:, None])
    best, most = n.integer("top_k", -1), n.integer("keep_top_k", -1)
    most = most if most > 0 else classes * (best if best > 0 else count)
    rule = Suppression(most, most, n.number("nms_threshold"), floor, best if best > 0 else None)
    found, chosen, numbers, values = detection.survivors(rule, boxes, scores)
    corners = detection.rows_of(boxes, numbers)
    corners = call("Clip", corners, 0.0, 1.0) if n.flag("clip_after_nms") else corners
    rows = call(
        "Mul",
        call("Concat", call("Add", chosen, float(background == 0)), values, corners, axis=1),
        found,
    )
    if scores.shape[1] > 1:
        keys = reshape(call("Sub", call("Mul", found, classes + 1.0), chosen), (most,))
        rows = detection.rows_of(
            reshape(rows, (1, most, 6)), call_all("TopK", keys, [most], outputs=2)[1]
        )
    earlier = part(call("Concat", np.ones((1, 1), np.float32), found, axis=0), 0, most, axis=0)
    return reshape(call("Concat", call("Sub", found, earlier), rows, axis=1), (1, 1, most, 7))


def _region_yolo(n: Layer) -> Value:
    """The logistic of each anchor's centre, objectness and classes, or the softmax of the last."""
    (batch, _, height, width), coordinates, softmax = (
        n.x.shape,
        n.integer("coords"),
        n.flag("do_softmax", True),
    )
    depth = coordinates + 1 + n.integer("classes")
    x = call("Reshape", n.x, [batch, -1, depth, height * width])
    anchors, mask = n.integer("num"), n.integers("mask")
    anchors = anchors if softmax else len(mask)
    require(anchors == x.shape[1], f"it has {anchors} anchors, but its input is for {x.shape[1]}")
    centre, size, objectness, scores = (
        part(x, *ends, axis=2)
        for ends in (
            (0, 2),
            (2, coordinates),
            (coordinates, coordinates + 1),
            (coordinates + 1, depth),
        )
    )
    scores = call("Softmax", scores, axis=2) if softmax else call("Sigmoid", scores)
    y = call("Concat", call("Sigmoid", centre), size, call("Sigmoid", objectness), scores, axis=2)
    first, last = (range(4)[n.integer(name)] for name in ("axis", "end_axis"))
    flat = (*n.x.shape[:first], math.prod(n.x.shape[first : last + 1]), *n.x.shape[last + 1 :])
    return reshape(y, flat if softmax else n.x.shape)


MEANINGS: dict[str, Meaning] = {
    "DetectionOutput": _detection_output,
    "PriorBox": _prior_box,
    "PriorBoxClustered": _clustered,
    "RegionYolo": _region_yolo,
}
