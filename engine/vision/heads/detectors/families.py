"""The families of detectors whose anchors are known. A family is one row of `FAMILIES`.

The anchors, codings and thresholds are those of each family's own reference code.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from engine.anchors import AnchorScheme, Sizes
from engine.graph import ops
from engine.input_settings import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from engine.vision.heads.base import Context, Family

_UNIT = (1.0, 1.0)
_VOC_WIDTHS = {5 + 20, 5 * (5 + 20)}
"""The number of values for one anchor of YOLOv2 with 20 classes, and for one cell."""
_FACE = ("face",)
_BACKGROUND_AND_FACE = ("background", "face")
_SMOOTH = Preprocessing(filter="bilinear-antialias")
"""These networks take small inputs, at which a filter without antialiasing loses detail."""
_PADDED = replace(_SMOOTH, resize="letterbox", fill=0)
_PADDED_SIGNED = replace(_PADDED, mean=(0.5,), std=(0.5,))
_BYTES = replace(_SMOOTH, scale=(1.0,))


def _squares(*levels: Sequence[float]) -> tuple[Sizes, ...]:
    """Return square anchors with the given sides for each level."""
    return tuple(tuple((side, side) for side in sides) for sides in levels)


def _with_aspect(side: float, aspect: float) -> tuple[float, float]:
    """Return the width and height of an anchor with the area of a square of this side."""
    return side * math.sqrt(aspect), side / math.sqrt(aspect)


def _mediapipe(points: int, anchors_by_stride: dict[int, int]) -> AnchorScheme:
    """Return a scheme of MediaPipe's, in which everything is measured in the input's pixels."""
    return AnchorScheme(
        strides=tuple(anchors_by_stride),
        sizes=tuple((_UNIT,) * count for count in anchors_by_stride.values()),
        spacing="even",
        size="linear",
        points=points,
        outputs=("boxes+points", "scores"),
    )


def _in_strides(strides: tuple[int, ...], anchors: int = 1) -> AnchorScheme:
    """Return the scheme of an anchor-free detector, which measures everything in strides."""
    sizes = ((_UNIT,) * anchors,) * len(strides)
    return AnchorScheme(strides=strides, sizes=sizes, size_unit="strides", offset=0)


def _scrfd(strides: tuple[int, ...], anchors: int) -> tuple[AnchorScheme, ...]:
    plain = replace(_in_strides(strides, anchors), box="distances", outputs=("scores", "boxes"))
    return replace(plain, points=5, outputs=("scores", "boxes", "points")), plain


def _distributions(strides: tuple[int, ...], offset: float, *outputs: str) -> AnchorScheme:
    """Return the scheme of a head with generalised focal loss, which has 8 bins for a distance."""
    return replace(_in_strides(strides), box="distances", bins=8, offset=offset, outputs=outputs)


def _tensorflow_ssd() -> AnchorScheme:
    """Return the anchors of the TensorFlow Object Detection API's SSD MobileNets."""
    scales = [0.2 + (0.95 - 0.2) * level / 5 for level in range(6)] + [1.0]
    sizes: list[Sizes] = [((0.1, 0.1), _with_aspect(0.2, 2), _with_aspect(0.2, 1 / 2))]
    for level in range(1, 6):
        scale = scales[level]
        between = math.sqrt(scale * scales[level + 1])
        aspects = (_with_aspect(scale, aspect) for aspect in (1, 2, 1 / 2, 3, 1 / 3))
        sizes.append((*aspects, (between, between)))
    return AnchorScheme(
        strides=(16, 32, 64, 128, 256, 512),
        sizes=tuple(sizes),
        size_unit="shares",
        spacing="even",
        y_first=True,
        variances=(0.1, 0.2),
        background="first",
    )


def _efficientdet(anchor_scale: float) -> AnchorScheme:
    sides = (anchor_scale * 2 ** (octave / 3) for octave in range(3))
    sizes = tuple(_with_aspect(side, aspect) for side in sides for aspect in (1, 2, 1 / 2))
    return AnchorScheme(
        strides=(8, 16, 32, 64, 128),
        sizes=(sizes,) * 5,
        size_unit="strides",
        spacing="even",
        y_first=True,
        outputs=("scores", "boxes"),
    )


def _yolov2(*sizes: tuple[float, float]) -> AnchorScheme:
    return AnchorScheme(
        strides=(32,),
        sizes=(sizes,),
        size_unit="strides",
        offset=0,
        shift="cell",
        box_sigmoid="centre",
        activation="softmax",
        outputs=("boxes+objectness+scores",),
    )


def _has_layer(context: Context, *kinds: str) -> bool:
    return any(node.op.kind in kinds for node in context.graph.nodes)


def _is_efficientdet(context: Context) -> bool:
    """Tell EfficientDet, by its separable convolutions, from RetinaNet with as many anchors."""
    return _has_layer(context, "dwconv2d")


def _is_efficientdet_lite(context: Context) -> bool:
    """Tell the Lite models, which have no squeeze-and-excite blocks and so average nothing."""
    averages = any(isinstance(node.op, ops.Reduce) for node in context.graph.nodes)
    return _is_efficientdet(context) and not (averages or _has_layer(context, "globalavg"))


def _is_yolov2(context: Context) -> bool:
    """Tell YOLOv2, by Darknet's activation, from a backbone that ends at the same stride."""
    return _has_layer(context, "leakyrelu", "prelu", "max")


def _is_yolov2_for_voc(context: Context) -> bool:
    return _is_yolov2(context) and not _VOC_WIDTHS.isdisjoint(context.shapes[0])


def _is_full_yolov2_for_voc(context: Context) -> bool:
    """Tell the full network from the tiny one, by its pass-through connection."""
    nodes = context.graph.nodes
    joins = any(isinstance(node.op, ops.Concat) and len(node.inputs) > 1 for node in nodes)
    return joins and _is_yolov2_for_voc(context)


ULTRAFACE_PRIORS = AnchorScheme(
    strides=(8, 16, 32, 64),
    sizes=_squares((10, 16, 24), (32, 48), (64, 96), (128, 192, 256)),
    spacing="even",
    clip=True,
    variances=(0.1, 0.2),
    activation="softmax",
    background="first",
    outputs=("scores", "boxes"),
)
_RETINAFACE_PRIORS = AnchorScheme(
    strides=(8, 16, 32),
    sizes=_squares((16, 32), (64, 128), (256, 512)),
    variances=(0.1, 0.2),
    points=5,
    activation="softmax",
    background="first",
    outputs=("boxes", "scores", "points"),
)
_NANODET_PIXELS = replace(
    _BYTES, channels="bgr", mean=(103.53, 116.28, 123.675), std=(57.375, 57.12, 58.395)
)
_EFFICIENTDET_LITE_PIXELS = replace(_BYTES, mean=(127.0,), std=(128.0,))

FAMILIES = {
    "blazeface": Family(
        "BlazeFace", _PADDED_SIGNED, threshold=0.5, iou=0.3, labels=_FACE,
        schemes=(
            _mediapipe(6, {8: 2, 16: 6}), _mediapipe(6, {16: 2, 32: 6}), _mediapipe(6, {4: 1}),
        ),
    ),
    "palm": Family(
        "MediaPipe's palm detector", _PADDED, threshold=0.5, iou=0.3, labels=("palm",),
        schemes=(_mediapipe(7, {8: 2, 16: 6}),),
    ),
    "palm-256": Family(
        "MediaPipe's first palm detector", _PADDED_SIGNED, threshold=0.5, iou=0.3, labels=("palm",),
        schemes=(_mediapipe(7, {8: 2, 16: 2, 32: 6}),),
    ),
    "blazepose": Family(
        "MediaPipe's pose detector", _PADDED_SIGNED, threshold=0.5, iou=0.3, labels=("person",),
        schemes=(_mediapipe(4, {8: 2, 16: 2, 32: 6}), _mediapipe(4, {8: 2, 16: 6})),
    ),
    "yunet": Family(
        "YuNet", replace(_BYTES, channels="bgr"), threshold=0.6, iou=0.3, labels=_FACE,
        input_size=(640, 640),
        schemes=(
            replace(
                _in_strides((8, 16, 32)), points=5, objectness="geometric-mean",
                outputs=("scores", "objectness", "boxes", "points"),
            ),
        ),
    ),
    "scrfd": Family(
        "SCRFD", replace(_BYTES, resize="letterbox-corner", fill=0, mean=(127.5,), std=(128.0,)),
        threshold=0.5, iou=0.4, labels=_FACE, input_size=(640, 640),
        schemes=(*_scrfd((8, 16, 32), anchors=2), *_scrfd((8, 16, 32, 64, 128), anchors=1)),
    ),
    "retinaface": Family(
        "RetinaFace",
        replace(
            _BYTES, resize="letterbox-corner", fill="mean", channels="bgr",
            mean=(104.0, 117.0, 123.0),
        ),
        threshold=0.6, iou=0.4, labels=_BACKGROUND_AND_FACE, input_size=(640, 640),
        schemes=(
            _RETINAFACE_PRIORS,
            replace(  # Its slim and RFB variants have UltraFace's anchors.
                _RETINAFACE_PRIORS, strides=ULTRAFACE_PRIORS.strides, sizes=ULTRAFACE_PRIORS.sizes
            ),
        ),
    ),
    "ultraface": Family(
        "UltraFace", replace(_BYTES, mean=(127.0,), std=(128.0,)), threshold=0.7, iou=0.3,
        labels=_BACKGROUND_AND_FACE, input_size=(320, 240), schemes=(ULTRAFACE_PRIORS,),
    ),
    "nanodet": Family(
        "NanoDet", _NANODET_PIXELS, threshold=0.35, iou=0.6, input_size=(320, 320),
        schemes=(
            _distributions((8, 16, 32), 0.5, "scores", "boxes"),
            _distributions((8, 16, 32), 0.5, "scores+boxes"),
        ),
    ),
    "nanodet-plus": Family(
        "NanoDet-Plus", _NANODET_PIXELS, threshold=0.35, iou=0.6, input_size=(416, 416),
        schemes=(_distributions((8, 16, 32, 64), 0, "scores+boxes"),),
    ),
    "picodet": Family(
        "PicoDet", replace(_SMOOTH, mean=IMAGENET_MEAN, std=IMAGENET_STD), threshold=0.35, iou=0.6,
        input_size=(416, 416), schemes=(_distributions((8, 16, 32, 64), 0.5, "scores", "boxes"),),
    ),
    "ssd-mobilenet": Family(
        "TensorFlow's SSD MobileNet", Preprocessing(mean=(0.5,), std=(0.5,)), iou=0.6,
        input_size=(300, 300), schemes=(_tensorflow_ssd(),), has_assumed_anchors=True,
    ),
    "efficientdet-lite": Family(
        "EfficientDet-Lite0 to Lite2", _EFFICIENTDET_LITE_PIXELS, iou=0.5,
        schemes=(_efficientdet(3),), has_assumed_anchors=True,
        matches=lambda context: _is_efficientdet_lite(context) and max(context.size) < 512,
    ),
    "efficientdet-lite3": Family(
        "EfficientDet-Lite3 and Lite4", _EFFICIENTDET_LITE_PIXELS, iou=0.5,
        schemes=(_efficientdet(4),), has_assumed_anchors=True, matches=_is_efficientdet_lite,
    ),
    "efficientdet": Family(
        "EfficientDet",
        Preprocessing("letterbox-corner", mean=IMAGENET_MEAN, std=IMAGENET_STD, fill="mean"),
        iou=0.5, schemes=(_efficientdet(4),), has_assumed_anchors=True, matches=_is_efficientdet,
    ),
    "yolov2-voc": Family(
        "YOLOv2 for Pascal VOC", Preprocessing(), input_size=(416, 416), has_assumed_anchors=True,
        schemes=(
            _yolov2(
                (1.3221, 1.73145), (3.19275, 4.00944), (5.05587, 8.09892), (9.47112, 4.84053),
                (11.2364, 10.0071),
            ),
        ),
        matches=_is_full_yolov2_for_voc,
    ),
    "yolov2-tiny-voc": Family(
        "Tiny YOLOv2 for Pascal VOC", Preprocessing(), input_size=(416, 416),
        schemes=(_yolov2((1.08, 1.19), (3.42, 4.41), (6.63, 11.38), (9.42, 5.11), (16.62, 10.52)),),
        has_assumed_anchors=True, matches=_is_yolov2_for_voc,
    ),
    "yolov2": Family(
        "YOLOv2 for COCO", Preprocessing(), input_size=(416, 416), has_assumed_anchors=True,
        schemes=(
            _yolov2(
                (0.57273, 0.677385), (1.87446, 2.06253), (3.33843, 5.47434), (7.88282, 3.52778),
                (9.77052, 9.16828),
            ),
        ),
        matches=_is_yolov2,
    ),
}  # fmt: skip
"""The families by the names that `--family` takes. The first that fits a model is chosen."""
