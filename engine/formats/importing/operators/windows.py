"""The sliding windows of convolutions and pools, described one spatial axis at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from engine.graph.ops import Shape, Window, show
from engine.graph.ops.base import require

Padding = Literal["explicit", "valid", "same_upper", "same_lower"]
"""With "same", an output has a cell for each stride. "upper" puts an odd cell at the end."""


@dataclass(frozen=True)
class AxisWindow:
    """How a window moves along one axis. The defaults leave the axis as it is."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """How many input cells the window spans, including its dilation."""
        return (self.size - 1) * self.dilation + 1

    def padded(self, total: int, upper: bool) -> "AxisWindow":
        """Return the window with `total` cells of padding. With `upper`, an odd one goes last."""
        before = total // 2 if upper else total - total // 2
        return replace(self, before=before, after=total - before)

    def transposed_length(self, length: int) -> int:
        """Return the length of a transposed convolution's result, before padding is cut off."""
        return (length - 1) * self.stride + self.reach

    def cut_to(self, length: int, size: int, before: int) -> "AxisWindow":
        """Return the window of a transposed convolution that turns `length` cells into `size`."""
        return replace(self, before=before, after=self.transposed_length(length) - size - before)


def axis_windows(
    shape: Shape,
    kernel: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    padding: Padding = "explicit",
) -> list[AxisWindow]:
    """Return the window along each spatial axis of an input with the channels on axis 1.

    `pads` has the amounts before all axes, and then those after them. An empty list is a default.
    """
    count = len(kernel)
    problem = f"its {show(tuple(kernel))} window does not fit its input of {show(shape)}"
    require(count and len(shape) == count + 2, problem)
    if padding != "explicit" or not pads:
        pads = [0] * 2 * count
    ones = [1] * count
    columns = kernel, strides or ones, dilations or ones, pads[:count], pads[count:]
    windows = [AxisWindow(*values) for values in zip(*columns, strict=True)]
    if not padding.startswith("same"):
        return windows
    return [
        each.padded(max(0, each.reach - 1 - (length - 1) % each.stride), padding == "same_upper")
        for each, length in zip(windows, shape[2:], strict=True)
    ]


def image_window(down: AxisWindow, across: AxisWindow) -> Window:
    """Combine the windows along the height and the width into the graph's `Window`."""
    return Window(
        (down.size, across.size),
        (down.stride, across.stride),
        (down.before, across.before, down.after, across.after),
        (down.dilation, across.dilation),
    )
