"""Give every input of a model a fixed shape."""

from collections.abc import Iterable
from dataclasses import dataclass

from engine.errors import ModelError
from engine.formats.importing.stated_shapes import PartialShape
from engine.graph.graph import check_shape
from engine.graph.ops import Shape, Size, show
from engine.graph.types import FLOAT, TensorType

CLASSIFIER_SIZE = (224, 224)
DETECTOR_SIZE = (640, 640)
TEXT_LINE_SIZE = (320, 48)
"""The size at which PP-OCR's recognisers are trained."""
_MAX_LINE_HEIGHT = 64
_CHANNEL_COUNTS = (1, 2, 3, 4)


@dataclass(frozen=True)
class ModelInput:
    name: str
    shape: Shape
    dtype: str
    """The NumPy type that the file declares."""
    channels_last: bool
    assumption: str | None
    """A sentence on its size, if the file and the user leave that open."""
    type: TensorType = FLOAT
    """Its scale and zero point, if it is quantised."""

    def at_size(self, size: Size | None) -> Shape:
        """Return its shape for an image of this width and height."""
        if not size:
            return self.shape
        width, height = size
        if len(self.shape) < 3 and self.shape[-2:] != (height, width):
            shape = show(self.shape)
            raise ModelError(f"The model's input of {shape} is not an image, so it has no size.")
        if self.channels_last:
            return self.shape[0], height, width, self.shape[3]
        return *self.shape[:-2], height, width


def usual_size(outputs: Iterable[PartialShape | None]) -> Size:
    """Return the size that most detectors take if an output is a table, or else classifiers'."""
    return DETECTOR_SIZE if any(shape and len(shape) == 3 for shape in outputs) else CLASSIFIER_SIZE


def fixed_input(
    name: str,
    dtype: str,
    stated: PartialShape | None,
    size: Size | None,
    default_size: Size,
    channels: int = 3,
) -> ModelInput:
    """Choose the dynamic sizes of an input. `stated` is None if even its rank is dynamic.

    An image gets `size`, or `default_size` without one. Any other dynamic size becomes 1.
    """
    lengths = (None,) * 4 if stated is None else stated
    is_image = len(lengths) == 4
    channels_last = is_image and lengths[3] in _CHANNEL_COUNTS and lengths[1] not in _CHANNEL_COUNTS
    defaults = (1,) * len(lengths)
    if is_image:
        fixed_height = lengths[1 if channels_last else 2]
        if fixed_height and fixed_height <= _MAX_LINE_HEIGHT:  # An open width is a line's length.
            default_size = TEXT_LINE_SIZE
        width, height = size or default_size
        defaults = (1, height, width, channels) if channels_last else (1, channels, height, width)
    elif len(lengths) == 3 and lengths[0] == 3:  # torchvision's detectors take no batch axis.
        is_image = True
        defaults = (3, *(size or DETECTOR_SIZE)[::-1])
    shape = tuple(
        default if length is None else length
        for length, default in zip(lengths, defaults, strict=True)
    )
    check_shape(shape, f"Input '{name}'")
    assumption = None
    if None in lengths[1:] and not (size and is_image):
        assumption = f"The file leaves open the size of input '{name}'; {show(shape)} is assumed."
        if is_image:
            assumption += " Set the input size to change it."
    return ModelInput(name, shape, dtype, channels_last, assumption)
