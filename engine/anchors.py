"""Describe as data how a detector encodes its boxes and scores, and where its anchors lie.

The fields of `AnchorScheme` are the keys of a definition's `[output.anchors]` table.
"""

from dataclasses import dataclass
from typing import Literal

Background = Literal["first", "last", "none"]
BoxCoding = Literal["centres", "corners", "distances"]
ShiftUnit = Literal["anchor", "cell"]
BoxSigmoid = Literal["none", "centre", "all"]
SizeFunction = Literal["exp", "linear", "square", "abs"]
Activation = Literal["none", "sigmoid", "softmax"]
Objectness = Literal["product", "alone", "geometric-mean"]
ClassRule = Literal["best", "every", "listed"]
SizeUnit = Literal["pixels", "strides", "shares"]
Spacing = Literal["stride", "even"]
Field = Literal["boxes", "objectness", "scores", "points"]
Sizes = tuple[tuple[float, float], ...]
"""The width and height of each anchor of a cell."""


@dataclass(frozen=True, kw_only=True)
class Coding:
    """How the values of one anchor become a box, its points and its scores.

    A position is `anchor's centre + value * variances[0] * unit`, where `shift` names the unit.
    """

    box: BoxCoding = "centres"
    """Whether a box is a position and a size, two positions, or the distances to its four edges."""
    y_first: bool = False
    """Whether y comes before x, and the height before the width, as in TensorFlow."""
    bins: int = 1
    """If more than 1, each box value is the expectation of a softmax over this many logits."""
    offset: float = 0.5
    """The anchor's centre within its cell, from 0 at the top left corner to 1."""
    shift: ShiftUnit = "anchor"
    """Whether positions are measured in the anchor's size or in the cell's."""
    box_sigmoid: BoxSigmoid = "none"
    """Which of the box's values pass through a sigmoid first."""
    size: SizeFunction = "exp"
    """For `centres`, a size is `function(value * variances[1]) * anchor's size`."""
    variances: tuple[float, float] = (1.0, 1.0)
    points: int = 0
    """The number of keypoints, each of which is a position."""
    activation: Activation = "sigmoid"
    """The function that makes class scores from logits. An objectness then gets a sigmoid."""
    objectness: Objectness = "product"
    """How an objectness, if there is one, is combined with a class's score."""
    background: Background = "none"
    """Which class means that there is no object."""
    class_rule: ClassRule = "best"
    """Whether a box has its best class, or every class that passes the threshold.

    With `listed`, a box has one score, which is followed by the index of its class.
    """

    @property
    def object_classes(self) -> slice:
        """The scores of an anchor that are not the background's."""
        first = 1 if self.background == "first" else 0
        return slice(first, -1 if self.background == "last" else None)


@dataclass(frozen=True, kw_only=True)
class AnchorScheme(Coding):
    """A detector's anchors, and the contents of its outputs.

    Each level of the feature pyramid is a grid of `ceil(input size / stride)` cells. Anchors are
    listed by level, then by row and column, and then within their cell.
    """

    strides: tuple[int, ...]
    sizes: tuple[Sizes, ...]
    """The anchors of a cell, for each level."""
    size_unit: SizeUnit = "pixels"
    """The unit of `sizes`. `shares` are fractions of the input's shorter edge."""
    spacing: Spacing = "stride"
    """Whether cells lie a stride apart, or divide the input evenly."""
    clip: bool = False
    """Whether an anchor that is larger than the input is cut down to the input's size."""
    outputs: tuple[str, ...] = ("boxes", "scores")
    """What each output holds for an anchor, as fields that are joined by `+`.

    The model may have one set of these outputs, or a set for each level.
    """

    @property
    def fields(self) -> list[list[str]]:
        """The fields of each output."""
        return [output.split("+") for output in self.outputs]
