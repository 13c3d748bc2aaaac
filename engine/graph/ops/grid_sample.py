"""The operator that samples an image at the coordinates in a second tensor."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.graph.ops.base import Array, ChannelsLast, Shape, require, show
from engine.graph.ops.resize import cubic_weights

Mode = Literal["nearest", "linear", "cubic"]
Padding = Literal["zeros", "border", "reflection"]


@dataclass(frozen=True, eq=False)
class GridSample(ChannelsLast):
    """ONNX's GridSample. The grid holds an (x, y) for each output pixel; -1 and 1 are the edges.

    Padding applies to each tap. A coordinate that is NaN, or infinite and reflected, gives NaN.
    """

    mode: Mode = "linear"
    padding_mode: Padding = "zeros"
    align_corners: bool = False

    @property
    def taps(self) -> int:
        """The number of input pixels that it interpolates between along each axis."""
        return {"nearest": 1, "linear": 2, "cubic": 4}[self.mode]

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return (1,)

    def shape(self, *inputs: Shape) -> Shape:
        x, grid = inputs
        require(len(x) == 4, f"only 2-D images can be sampled, but its input is {show(x)}")
        fits = len(grid) == 4 and (grid[0], grid[3]) == (x[0], 2)
        require(fits, f"its grid must be {x[0]} x height x width x 2, not {show(grid)}")
        return (*x[:2], *grid[1:3])

    def flops(self, *inputs: Shape) -> int:
        return 0 if self.mode == "nearest" else 2 * self.taps**2 * super().flops(*inputs)

    def reference(self, *inputs: Array) -> Array:
        x, grid = inputs
        down = self._in_pixels(grid[..., 1], x.shape[2])
        across = self._in_pixels(grid[..., 0], x.shape[3])
        images = np.arange(len(x))[:, None, None]
        total = np.where(np.isnan(down + across), np.nan, 0).astype(x.dtype)[..., None]
        taps = itertools.product(self._taps(down, x.shape[2]), self._taps(across, x.shape[3]))
        for (rows, row_weights), (columns, column_weights) in taps:
            inside = ((rows >= 0) & (columns >= 0))[..., None]
            weights = (row_weights * column_weights).astype(x.dtype)[..., None]
            total = total + np.where(inside, weights * x[images, :, rows, columns], 0)
        return total.transpose(0, 3, 1, 2)

    def _in_pixels(self, coordinates: Array, length: int) -> Array:
        """Convert coordinates to pixels. Far ones are moved near the image, to equivalent
        positions.
        """
        # Which pixel is nearest at a tie depends on rounding, so round as ONNX Runtime does.
        at = coordinates.astype(np.float32) if self.mode == "nearest" else coordinates
        # Reflections repeat every 4. Other padding stays the same from two pixels out.
        at = at - 4 * np.rint(at / 4) if self.padding_mode == "reflection" else at.clip(-8, 8)
        return (at + 1) * (length - 1) / 2 if self.align_corners else ((at + 1) * length - 1) / 2

    def _taps(self, positions: Array, length: int) -> list[tuple[Array, Array]]:
        """Return the input indices and the weights of each tap along one axis."""
        positions = np.nan_to_num(positions)
        if self.mode == "nearest":
            return [(self._padded(np.rint(positions), length), np.ones_like(positions))]
        taps = [np.floor(positions) + tap + 1 - self.taps // 2 for tap in range(self.taps)]
        weigh = cubic_weights if self.mode == "cubic" else lambda distance: 1 - distance
        return [(self._padded(tap, length), weigh(np.abs(tap - positions))) for tap in taps]

    def _padded(self, taps: Array, length: int) -> Array:
        """Return the index of the pixel that each tap reads, or -1 where it reads a zero."""
        indices = taps.astype(np.int64)
        if self.padding_mode == "zeros":
            return np.where((indices >= 0) & (indices < length), indices, -1)
        if self.padding_mode == "border":
            return indices.clip(0, length - 1)
        repeats_edge = not self.align_corners
        period = max(2 * (length - 1 + repeats_edge), 1)
        return np.minimum(indices % period, period - repeats_edge - indices % period)
