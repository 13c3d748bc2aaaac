"""A loaded model: its graph, what goes in, and how to read what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from engine.errors import InputError
from engine.graph import Graph

ResizeMode = Literal["stretch", "letterbox", "letterbox-corner", "crop", "stretch-crop"]
Filter = Literal["bilinear", "area", "bicubic", "bilinear-antialias"]
Preset = Literal["imagenet", "0-1", "signed", "0-255", "caffe", "caffe-scaled", "clip"]
Channels = Literal["rgb", "bgr", "gray"]
HeadKind = Literal[
    "classify",
    "yolov1",
    "darknet",
    "yolov5",
    "yolov8",
    "yolox",
    "boxes",
    "boxes-scores",
    "ssd",
    "detr",
    "segment",
    "pose",
    "obb",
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
class Preprocessing:
    """How a picture becomes the input. A pixel of 0 to 255 becomes (pixel x scale - mean) / std.

    `scale`, `mean` and `std` hold one number, or one for each channel in the model's order.
    """

    resize: ResizeMode = "stretch"
    filter: Filter = "bilinear"
    channels: Channels = "rgb"
    scale: tuple[float, ...] = (1 / 255,)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    crop: float = 1.0
    """The share of the short side that `crop` keeps, and of each side that `stretch-crop` does."""
    fill: int = 114
    """The grey of a letterbox's bars."""
    white_level: float | None = None
    """The value of white in a picture of more than 8 bits. None goes by the picture's values."""
    channels_last: bool = False
    """Whether the model's own input layout is NHWC."""


@dataclass(frozen=True)
class Cells:
    """How a YOLOv1 head's vector is laid out. The grid's side follows from its length."""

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
    """How a detector's table of candidates is written. None goes by the values in it."""

    candidates: Arrangement | None = None
    """Whether a candidate is a row or a column."""
    box_units: BoxUnits | None = None
    box_format: BoxFormat | None = None
    decoded: bool | None = None
    """If not, a box is an offset within its cell and the logarithm of its size in cells."""
    score: Score | None = None
    """For a table with objectness: that times the class's score, or that alone. For a DETR's
    logits:
    a softmax whose last class is no object, or a sigmoid of each."""


@dataclass(frozen=True)
class Head:
    """How the outputs become a prediction."""

    kind: HeadKind = "raw"
    labels: tuple[str, ...] = ()
    probabilities: bool | None = None
    """Whether the outputs are from 0 to 1, and no logits. None goes by their values."""
    cells: Cells = Cells()
    anchors: tuple[Anchors, ...] = ()
    """For `darknet`: one for each output."""
    table: BoxTable = BoxTable()
    nms: Suppression | None = None
    """How boxes suppress each other. None is `iou`, unless the network has done it already."""
    nms_beta: float = 0.6
    """For `diou`: the power of the distance between two boxes' centres."""
    label_ids: tuple[str, ...] = ()
    """Another name for each class, such as its WordNet id."""
    classes: int | None = None
    """For `ssd`: how many its file's last layer tells apart, which no output's shape shows."""
    keypoints: tuple[int, ...] = ()
    """For a YOLO `pose`: how many it has, and the 2 or 3 numbers of each."""


@dataclass(frozen=True)
class Selection:
    """Which candidates count: the `top` classes, or the boxes that score above `threshold`.

    A box gives way to a better one of its class if their overlap exceeds `iou`. None is
    `usual_iou`, or no suppression for a network that has done its own.
    """

    top: int = 5
    threshold: float = 0.25
    iou: float | None = None
    usual_iou: float = 0.45
    most: int | None = None
    """How many boxes a picture may have."""
    classes: tuple[str, ...] = ()
    """If any, only these count. Each is a label, or a class's number."""
    agnostic: bool = False
    """Whether a box also gives way to one of another class."""

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"top must be at least 1, not {self.top}.")
        for name, value in ("threshold", self.threshold), ("iou", self.iou):
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {value:g}.")


@dataclass(frozen=True)
class Files:
    """What a model was read from."""

    definition: Path | None = None
    network: Path | None = None
    weights: tuple[Path, ...] = ()
    labels: Path | None = None
    kernels: tuple[Path, ...] = ()
    definition_digest: str = ""
    """The digest of the definition as it was read, which shows whether it was edited later."""

    @property
    def paths(self) -> tuple[Path, ...]:
        paths = self.definition, self.network, *self.weights, self.labels, *self.kernels
        return tuple(path for path in paths if path)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything about a model that does not depend on a device."""

    name: str
    graph: Graph
    preprocessing: Preprocessing = Preprocessing()
    head: Head = Head()
    timing_only: bool = False
    """Its weights are random, so its timings are real and its predictions mean nothing."""
    notes: tuple[str, ...] = ()
    """Guesses and assumptions, as sentences that the user must be shown."""
    files: Files = Files()
    pins: Mapping[str, str] = field(default_factory=dict)
    """The kernel candidate that the user fixed for a step, by the step's name."""
    read_ms: float = 0.0
    """How long its files took to read."""
    head_stated: bool = False
    """Its file says which head it has, so a raw one is not to be replaced by a guess."""
    stated_pixels: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Preprocessing` that its file states, and which therefore no head replaces."""
    takes_first_labels: bool = False
    """Its framework takes the first names of a list that is too long."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """What else its file says of it, such as its licence. An export keeps it."""
    undecided: str = ""
    """Why no head was guessed, though the outputs look like a detector's, and what settles it."""
    own_size: bool = False
    """It takes each picture at that picture's size. The graph's own is only the first."""
    selection: Selection = Selection()
    """Which candidates count, unless the user says otherwise."""

    @property
    def picture_shape(self) -> tuple[int, int, int] | None:
        """The width, height and channels of its input, if that can be a picture."""
        match self.graph.input_shape:
            case (_, height, width, channels) if self.preprocessing.channels_last:
                return width, height, channels
            case (_, channels, height, width):
                return width, height, channels
            case (1, height, width):
                return width, height, 1
        return None
