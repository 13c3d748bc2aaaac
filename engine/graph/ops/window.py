"""The sliding window that convolutions and pools share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from engine.graph.ops.base import Array, Pair, require, show


@dataclass(frozen=True)
class Window:
    """A window. Pairs are (vertical, horizontal), and `pads` is (top, left, bottom, right)."""

    size: Pair
    stride: Pair = (1, 1)
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)
    dilation: Pair = (1, 1)

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    def reach(self, axis: int) -> int:
        """Return how many input cells the window spans along an axis, including its dilation."""
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def padded(self, vertical: Pair, horizontal: Pair) -> "Window":
        """Return this window with so much more padding before and after each axis."""
        top, left, bottom, right = self.pads
        pads = top + vertical[0], left + horizontal[0], bottom + vertical[1], right + horizontal[1]
        return replace(self, pads=pads)

    def check(self) -> None:
        positive = min(*self.size, *self.stride, *self.dilation) > 0
        require(positive, "kernel, stride and dilation must be at least 1")

    def positions(self, height: int, width: int, ceil: bool = False) -> Pair:
        """Return the output's height and width. `ceil` keeps a last window that overhangs."""
        self.check()
        require(min(self.pads) >= 0, "padding cannot be negative")
        counts = []
        for axis, length in enumerate((height, width)):
            before = self.pads[axis]
            stride = self.stride[axis]
            slack = length + before + self.pads[axis + 2] - self.reach(axis)
            count = (slack + (stride - 1 if ceil else 0)) // stride + 1
            if ceil and (count - 1) * stride >= length + before:
                count -= 1
            counts.append(count)
        problem = f"its {show(self.size)} window is larger than its {height}x{width} input"
        require(min(counts) > 0, problem)
        return counts[0], counts[1]

    def slide(self, x: Array, out: Pair, fill: float = 0.0) -> Iterator[tuple[int, int, Array]]:
        """Yield each tap's row and column, with the input cell that it reads at every position."""
        spans = [(out[axis] - 1) * self.stride[axis] + 1 for axis in (0, 1)]
        pads = [
            (self.pads[a], max(0, spans[a] + self.reach(a) - 1 - self.pads[a] - x.shape[2 + a]))
            for a in (0, 1)
        ]
        padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
        for row, column in np.ndindex(*self.size):
            top = row * self.dilation[0]
            left = column * self.dilation[1]
            rows = slice(top, top + spans[0], self.stride[0])
            yield row, column, padded[:, :, rows, left : left + spans[1] : self.stride[1]]
