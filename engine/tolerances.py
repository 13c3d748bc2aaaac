"""Every limit by which Layerscope decides that two runs agree, and the comparison of tensors.

`engine.vision.agreement` compares what two runs predict, with the limits that are defined here.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.ops import Array
from engine.graph.reference import relative_error
from engine.graph.types import TensorType


@dataclass(frozen=True)
class Tolerance:
    """The largest relative L2 errors that pass."""

    step: float
    """The limit for one step, when both sides read the same inputs."""
    network: float
    """The limit for the outputs of a whole run."""


TOLERANCES = {
    "fp32": Tolerance(1e-4, 1e-3),
    # A half and a tf32 keep 11 bits, so each rounding of a tensor or its weights costs up to 5e-4.
    "fp16": Tolerance(5e-3, 3e-2),
    # Products in halves round once more, and so do the few additions before each float one.
    "fp16-fast": Tolerance(5e-3, 3e-2),
    "tf32": Tolerance(5e-3, 3e-2),
    # A bfloat16 keeps 8 bits, so rounding an input or a weight costs up to 4e-3.
    "bf16": Tolerance(2e-2, 1e-1),
    # The step limit is for a step that quantises its input at run time and writes floats. A few
    # inputs that round the other way cause a tenth of it.
    "int8": Tolerance(2e-3, 2e-2),
}

QUANTISED_STEP_UNITS = 1
"""A value of an 8-bit tensor may be off by this many units of the tensor's scale."""
QUANTISED_EXPORT_LIMIT = 0.05
"""The output limit of an int8 C export's self-test. It may run on another device, which rounds
near ties differently, and it has no second run with which to measure that."""
QUANTISED_NOISE_LIMIT = 0.4
"""Rounding cannot explain a larger difference between two int8 runs, and a limit above this
proves nothing. A runtime's own two int8 paths usually differ by up to 0.2."""

TENSOR_CORE_CHECK_LIMIT = 2e-3
"""The limit for the small fp16 convolution that shows whether tensor cores work."""
RESIZING_LIMIT = 0.02
"""The error between two libraries' resized versions of one image."""
SAME_OUTPUT_LIMIT = 0.01
"""Up to this error, the raw outputs of two variants count as the same answer."""
RUINED_OUTPUT_LIMIT = 0.5
"""Above this error, a map or a raw output no longer resembles the right one."""


@dataclass(frozen=True)
class AnswerTolerance:
    """How far two predictions may differ and still count as the same answer."""

    threshold_margin: float
    """A box that scores this close to the threshold may be present in only one of the runs."""
    top_class_margin: float
    """Another class may come first if it scored less than this below the reference's first."""
    box_iou: float
    """Two boxes of one class are the same object from this intersection over union on."""
    box_pixels: float
    """Tiny boxes also count as the same if no edge has moved by more than this."""
    any_candidate: bool
    """Whether a box may match one that non-maximum suppression removed from the other run.

    Of two candidates with nearly the same score, rounding decides which one suppresses the other.
    """
    rotated_iou: float
    mask_iou: float
    keypoint_shift: float
    """The distance that a keypoint may move, as a fraction of its box's diagonal."""
    depth_shift: float
    """The mean change of a depth map, as a fraction of its range."""
    image_levels: float
    """The mean change of an output image, in levels of 255."""
    region_fraction: float
    """The fraction of a segmentation's pixels that may have another class."""
    embedding_cosine: float
    """Two embeddings are the same from this cosine similarity on."""
    value_error: float
    """The relative L2 error of a regression's values."""


SAME_ARITHMETIC = AnswerTolerance(
    threshold_margin=0.02,
    top_class_margin=0.02,
    box_iou=0.9,
    box_pixels=2,
    any_candidate=True,
    rotated_iou=0.8,
    mask_iou=0.9,
    keypoint_shift=0.02,
    depth_shift=0.02,
    image_levels=2,
    region_fraction=0.01,
    embedding_cosine=0.999,
    value_error=0.03,
)
"""For two implementations of one model that should compute the same numbers."""

OTHER_ROUNDING = AnswerTolerance(
    threshold_margin=0.1,
    top_class_margin=0.1,
    box_iou=0.7,
    box_pixels=2,
    any_candidate=True,
    rotated_iou=0.6,
    mask_iou=0.7,
    keypoint_shift=0.1,
    depth_shift=0.05,
    image_levels=6,
    region_fraction=0.05,
    embedding_cosine=0.98,
    value_error=0.1,
)
"""For two implementations of one quantised model, each of which rounds to 8 bits in its own way."""

OTHER_VARIANT = replace(
    OTHER_ROUNDING,
    threshold_margin=0.02,
    top_class_margin=0,
    box_iou=0.5,
    box_pixels=0,
    any_candidate=False,
)
"""For two variants. Boxes may move, but every change that a user would see in the list counts."""


@dataclass(frozen=True)
class TensorAgreement:
    """An error, and its limit. An error of NaN never passes."""

    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


def compare_step_outputs(
    actual: Array, expected: Array, precision: str, tensor_type: TensorType | None = None
) -> TensorAgreement:
    """Compare two outputs of one step that was given the same inputs.

    If `tensor_type` is quantised, the error is the largest difference in units of its scale.
    Otherwise it is the relative L2 error.
    """
    if tensor_type and tensor_type.quantised:
        units = np.rint(np.abs(actual - expected) / tensor_type.broadcast_scale(actual.ndim))
        return TensorAgreement(float(units.max()), QUANTISED_STEP_UNITS)
    return TensorAgreement(relative_error(actual, expected), TOLERANCES[precision].step)


def largest_error(actual: Iterable[Array], expected: Iterable[Array]) -> float:
    """Return the relative L2 error of the worst output. NaN or another shape gives infinity."""
    errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
    return math.inf if any(map(math.isnan, errors)) else max(errors, default=0.0)


def quantised_limit(runtime_spread: float) -> float:
    """Return the limit for a quantised model's outputs against another runtime's.

    `runtime_spread` is the error between that runtime's own two ways of running the model. We
    cannot be expected to be much closer to the runtime than it is to itself.
    """
    spread = runtime_spread if math.isfinite(runtime_spread) else 0.0
    return max(TOLERANCES["int8"].network, 2 * spread)
