"""The settings that say how a model's outputs are decoded: its head, with anchors and boxes."""

from dataclasses import dataclass
from typing import Literal

from engine.anchors import AnchorScheme, Background

HeadKind = Literal[
    "classify",
    "yolov1",
    "darknet",
    "anchors",
    "yolov5",
    "yolov8",
    "yolox",
    "boxes",
    "boxes-scores",
    "ssd",
    "detections",
    "detr",
    "segment",
    "pose",
    "landmarks",
    "centroids",
    "obb",
    "text-boxes",
    "text",
    "embedding",
    "values",
    "semantic",
    "depth",
    "picture",
    "raw",
]
BoxUnits = Literal["pixels", "shares"]
BoxFormat = Literal["corners", "corners-yx", "centres"]
Arrangement = Literal["rows", "columns"]
Score = Literal["product", "objectness", "softmax", "sigmoid"]
Suppression = Literal["iou", "diou", "none"]
CellLayout = Literal["classes-first", "boxes-first", "darknet"]


@dataclass(frozen=True)
class Cells:
    """How a YOLOv1 head's vector is laid out. The grid's size follows from its length."""

    layout: CellLayout = "classes-first"
    classes: int = 20
    boxes: int = 2
    squared: bool = False
    """Whether widths and heights are stored as their square roots."""


@dataclass(frozen=True)
class Anchors:
    """A Darknet `[yolo]` or `[region]` section: how to decode one undecoded NCHW output."""

    sizes: tuple[tuple[float, float], ...]
    """Width and height of each anchor, in input pixels."""
    scale_xy: float = 1.0
    new_coords: bool = False
    softmax: bool = False
    """Whether classes compete, as in `[region]`."""


@dataclass(frozen=True)
class BoxTable:
    """The format of a detector's table of candidates. A None is inferred from the values."""

    candidates: Arrangement | None = None
    """Whether a candidate is a row or a column."""
    box_units: BoxUnits | None = None
    box_format: BoxFormat | None = None
    decoded: bool | None = None
    """Whether boxes are decoded. If not, each is an offset in its cell and a log of its size."""
    score: Score | None = None
    """How a box's score is computed.

    With objectness, it is the product with the class's score, or the objectness alone. A DETR's
    logits get a softmax whose last class is "no object", or a sigmoid each.
    """
    background: Background | None = None
    """The class of a `boxes-scores` head that is the background, and never detected."""


@dataclass(frozen=True)
class Head:
    """How the outputs become a prediction."""

    kind: HeadKind = "raw"
    labels: tuple[str, ...] = ()
    probabilities: bool | None = None
    """Whether the outputs are probabilities rather than logits. None infers it from them."""
    cells: Cells = Cells()
    anchors: tuple[Anchors, ...] = ()
    """The anchors of each output of a `darknet` head."""
    table: BoxTable = BoxTable()
    nms: Suppression | None = None
    """How boxes suppress each other. None is `iou`, unless the network has done it already."""
    nms_beta: float = 0.6
    """The exponent of the distance between two boxes' centres in `diou` suppression."""
    label_ids: tuple[str, ...] = ()
    """Another name for each class, such as its WordNet id."""
    classes: int | None = None
    """The number of classes of an `ssd` head, which no output's shape shows."""
    keypoints: tuple[int, ...] = ()
    """The number of keypoints of a YOLO `pose` head, and of values (2 or 3) for each."""
    family: str = ""
    """The name of the family whose anchors an `anchors` head uses."""
    scheme: AnchorScheme | None = None
    """The anchors that a definition lists for an `anchors` head, instead of a family's."""
