"""A loaded model, which is a graph with its preprocessing and the head that decodes its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from engine.errors import InputError, ModelError
from engine.graph import Graph, ops, show
from engine.graph.passes.pixels import snapped_to_quantiser
from engine.input_settings import FurtherInput, Preprocessing
from engine.origins import (
    Clue,
    Note,
    Origins,
    Setting,
    head_notes,
    input_size_notes,
    preprocessing_notes,
)
from engine.output_settings import Head
from engine.wording import listed

Precision = Literal["fp32", "fp16", "fp16-fast", "tf32", "bf16"]
Alignment = Literal["none", "corners", "keypoints"]
USUAL_TILE_OVERLAP = 0.2
MAX_TILE_OVERLAP = 0.75
MIN_TILE = 16
"""The smallest width or height of a tile, in pixels."""


@dataclass(frozen=True)
class Selection:
    """Which candidates count: the `top` classes, or the boxes that score above `threshold`.

    A box is suppressed by a better one of its class if their overlap exceeds `iou`. None means
    `usual_iou`, or no suppression for a network that has done its own.
    """

    top: int = 5
    threshold: float = 0.25
    iou: float | None = None
    usual_iou: float = 0.45
    most: int | None = None
    """The largest number of boxes in one image."""
    classes: tuple[str, ...] = ()
    """The only classes that count, each as a label or a number. Empty means all."""
    agnostic: bool = False
    """Whether a box is also suppressed by one of another class."""
    thresholds: tuple[tuple[str, float], ...] = ()
    """Pairs of a class, as a label or a number, and the threshold that it has instead."""

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"top must be at least 1, not {self.top}.")
        own = ((f"The threshold of '{name}'", value) for name, value in self.thresholds)
        for name, value in ("threshold", self.threshold), ("iou", self.iou), *own:
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {value:g}.")

    @property
    def floor(self) -> float:
        """The lowest threshold of any class. A run must keep every candidate above it."""
        return min([self.threshold, *(value for _, value in self.thresholds)])

    def with_thresholds_mapped(self, change: Callable[[float], float]) -> Self:
        """Return the selection with a function applied to every one of its thresholds."""
        thresholds = tuple((name, change(value)) for name, value in self.thresholds)
        return replace(self, threshold=change(self.threshold), thresholds=thresholds)


@dataclass(frozen=True)
class RunSettings:
    """A definition's `[run]` table: how to compile the model, unless the caller says otherwise.

    None means that the definition does not say.
    """

    precision: Precision | None = None
    batch: int | None = None

    def resolve(
        self, precision: Precision | None = None, batch: int | None = None
    ) -> tuple[Precision, int]:
        """Return the precision and the batch: the caller's, else these, else fp32 and 1."""
        if precision is None:
            precision = self.precision or "fp32"
        if batch is None:
            batch = self.batch or 1
        return precision, batch


@dataclass(frozen=True)
class Cropping:
    """How a detection is cut out of the image, for the next stage or to be saved."""

    classes: tuple[str, ...] = ()
    """The only classes that are cropped, each as a label or a number. Empty means all."""
    margin: float = 0.0
    """The fraction of the box's width and height that is added at each side."""
    square: bool = False
    """Whether the shorter side grows to the length of the longer one."""
    shift: tuple[float, float] = (0.0, 0.0)
    """How far the crop moves right and down, once it is aligned, in fractions of the box."""
    align: Alignment = "none"
    keypoints: tuple[int, int] = (0, 1)
    """The crop is rotated until the line from the first of these to the second has `angle`."""
    angle: float = 0.0
    """That line's direction in degrees: 0 points right, and 90 up."""
    template: tuple[tuple[float, float], ...] = ()
    """If given, where each keypoint should lie, in fractions of a square crop."""
    turn_tall: bool = False
    """Whether a crop that is much taller than wide is turned a quarter to the left."""

    def describe(self) -> str:
        """Return the settings that are not at their defaults, as a phrase."""
        alignment = "the keypoints' template" if self.template else f"their {self.align}"
        phrases = (
            (self.square, "square"),
            (self.margin, f"with a margin of {self.margin:g}"),
            (self.align != "none", f"aligned by {alignment}"),
        )
        return ", ".join(text for applies, text in phrases if applies)

    @property
    def keypoints_needed(self) -> int:
        """The number of keypoints that a detection must have for its crop to be aligned by them."""
        return len(self.template) or max(self.keypoints) + 1


@dataclass(frozen=True, eq=False)
class Stage:
    """The model that runs on the crop of each detection. It may have a next stage of its own."""

    model: "Model"
    source: str = ""
    """Its absolute path or its name. It is empty if the caller gave a loaded model."""
    basis: str = ""
    """The name of the convention that the crops follow, such as "ArcFace". It may be empty."""
    widen: Callable[[int], "Model"] | None = None
    """For a text recogniser of dynamic width: loads it with its width multiplied by a factor."""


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
    bundle: Path | None = None
    """The archive that holds the network. `network` is then a copy in the cache folder."""
    inputs: tuple[Path, ...] = ()
    """The files that the definition gives to further inputs."""
    then: tuple[Path, ...] = ()
    """The files of the later stages."""

    @property
    def paths(self) -> tuple[Path, ...]:
        paths = self.definition, self.network, *self.weights, self.labels, *self.kernels
        return tuple(path for path in (*paths, self.bundle, *self.inputs, *self.then) if path)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything about a model that does not depend on a device."""

    name: str
    graph: Graph
    preprocessing: Preprocessing = Preprocessing()
    head: Head = Head()
    timing_only: bool = False
    """Whether the weights are random, so that timings are real and predictions mean nothing."""
    remarks: tuple[str, ...] = ()
    """Sentences from its file or its reader. The notes on its settings are made from `origins`."""
    files: Files = Files()
    pins: Mapping[str, str] = field(default_factory=dict)
    """The kernel candidate that the user fixed for a step, by the step's name."""
    read_ms: float = 0.0
    """How long its files took to read."""
    origins: Origins = field(default_factory=dict)
    """Where each setting comes from. A setting that needs no explanation is absent."""
    clues: tuple[Clue, ...] = ()
    """What its files and graph show of the preprocessing. A later clue overrides an earlier one."""
    producer: str = ""
    """The framework or converter that wrote its file, in the file's own words."""
    takes_first_labels: bool = False
    """Whether the model's framework uses the first names of a label list that is too long."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The other metadata in the model's file, such as its licence. An export keeps it."""
    undecided: str = ""
    """A message that a head must be chosen before predicting, with the likely heads, or ""."""
    head_hint: str = ""
    """For outputs that stay raw for lack of evidence: a sentence that names the likely heads."""
    own_size: bool = False
    """Whether it takes each image at that image's size. The graph's size is then a placeholder."""
    selection: Selection = Selection()
    """Which candidates count, unless the user says otherwise."""
    run: RunSettings = RunSettings()
    further_inputs: Mapping[str, FurtherInput] = field(default_factory=dict)
    tile: tuple[int, int] | None = None
    """The width and height, in the image's pixels, of the tiles that a larger image is cut into."""
    tile_overlap: float = USUAL_TILE_OVERLAP
    """The least fraction of a tile's width and height that it shares with its neighbours."""
    track: bool = False
    """Whether the objects in a video get ids that they keep from frame to frame."""
    then: Stage | None = None
    cropping: Cropping = Cropping()
    """The usual crop for this model and its next stage, changed by `stated_cropping`."""
    stated_cropping: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `Cropping` that the user or the definition gives."""

    @property
    def stages(self) -> tuple["Model", ...]:
        """This model, followed by those of its later stages."""
        return (self, *self.then.model.stages) if self.then else (self,)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was concluded or assumed about the model, as sentences."""
        return tuple(note.text for note in self.explanations)

    @property
    def explanations(self) -> list[Note]:
        """The notes, each marked as a warning or not. They are made from the settings' origins."""
        notes = [Note(remark) for remark in self.remarks]
        if self.graph.tail:
            notes.append(Note(f"The host, not the device, runs {self.graph.tail.describe()}."))
        image_size = self.image_shape[:2] if self.image_shape else None
        notes += input_size_notes(self.origins, show(self.graph.input_shape), image_size)
        if self.undecided or self.head_hint:
            notes.append(Note(self.undecided or self.head_hint, is_warning=bool(self.undecided)))
        elif (head := self.origins.get("head")) and head.source == "evidence":
            notes.append(Note(f"The head ({self.head.kind}) follows from {head.basis}."))
        if self.image_shape and not self.timing_only:
            notes += preprocessing_notes(self.origins, self.preprocessing.describe())
        return [*notes, *head_notes(self.origins), *self._stage_notes()]

    def _stage_notes(self) -> list[Note]:
        """Return a note on how the next stage runs, followed by that model's own notes."""
        if not self.then:
            return []
        second = self.then.model
        which = listed(self.cropping.classes) or "detection"
        text = f"{second.name} runs on the crop of each {which}."
        if manner := self.cropping.describe():
            reason = f", as is usual for {self.then.basis}" if self.then.basis else ""
            text += f" The crops are {manner}{reason}."
        own = second.explanations
        if self.then.widen:
            text += " A long line gets a wider input."
            own = replace(second, origins=_without_input_size(second.origins)).explanations
        if second.run.precision:
            own.append(Note(f"It runs in {second.run.precision}, as its definition says."))
        if second.tile or second.track:
            own.append(Note("Its tiles and tracks are not used: they are for a first stage.", True))
        if second.timing_only:
            own.append(Note("Its weights are random, so it predicts nothing.", is_warning=True))
        return [Note(text), *(Note(f"{second.name}: {n.text}", n.is_warning) for n in own)]

    def assumes(self, setting: Setting) -> bool:
        """Return whether the setting is a default that no evidence supports."""
        return setting in self.origins and self.origins[setting].source == "default"

    def states(self, setting: Setting) -> bool:
        """Return whether the user or one of the model's files gave the setting."""
        return setting in self.origins and self.origins[setting].source in ("user", "file")

    @cached_property
    def gain_and_bias(self) -> tuple[ops.Array, ops.Array]:
        """The factors and then the addends that normalise a byte, for all channels or for each."""
        settings = self.preprocessing
        if len({1, *map(len, (settings.scale, settings.mean, settings.std))}) > 2:
            raise ModelError("Scale, mean and std take one number, or one for each channel.")
        gain, bias = (
            np.divide(settings.scale, settings.std),
            -np.divide(settings.mean, settings.std),
        )
        return snapped_to_quantiser(self.graph, gain, bias)

    @property
    def can_share_a_run(self) -> bool:
        """Whether images can run as a batch, with a row for each of them in every output."""
        shapes = self.graph.input_shape, *self.graph.results.values()
        return not self.own_size and all(shape[:1] == (1,) for shape in shapes)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """The width, height and channels of its input, if that can be an image."""
        match self.graph.input_shape:
            case (_, height, width, channels) if self.preprocessing.channels_last:
                return width, height, channels
            case (_, channels, height, width):
                return width, height, channels
            case (1, height, width):
                return width, height, 1
            case (3, height, width) if self._convolves_one_colour_image():
                return width, height, 3
        return None

    def _convolves_one_colour_image(self) -> bool:
        """Return whether the network adds a batch axis itself, as torchvision's detectors do."""
        graph = self.graph
        first = next((node for node in graph.nodes if isinstance(node.op, ops.Conv)), None)
        return first is not None and graph.shapes[first.inputs[0]][:2] == (1, 3)


def _without_input_size(origins: Origins) -> Origins:
    return {setting: origin for setting, origin in origins.items() if setting != "input_size"}


def stores_halves(precision: str) -> bool:
    """Say whether a precision stores weights and activations as halves."""
    return precision in ("fp16", "fp16-fast")
