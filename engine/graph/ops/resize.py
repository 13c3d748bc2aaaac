"""The operator that resizes an image's height and width."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.graph.ops.base import Array, ChannelsLast, Pair, Shape, require, require_image
from engine.graph.types import FLOAT, TensorType

Coordinates = Literal[
    "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"
]
Rounding = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


@dataclass(frozen=True, eq=False)
class Resize(ChannelsLast):
    """ONNX's Resize to `size`. With the defaults it repeats pixels, as an upsample layer does.

    `scales` is needed only where it differs from the ratio of the sizes.
    """

    size: Pair
    mode: Literal["nearest", "linear", "cubic"] = "nearest"
    coordinates: Coordinates = "asymmetric"
    rounding: Rounding = "floor"
    scales: tuple[float, float] | None = None
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False

    @property
    def kind(self) -> str:
        return "upsample"

    def shape(self, *inputs: Shape) -> Shape:
        (x,) = inputs
        require_image(x)
        require(self.scales is None or min(self.scales) > 0, "its scales must be positive")
        return (*x[:2], *self.size)

    def types(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return inputs if self.mode == "nearest" and inputs[0].quantised else (FLOAT,)

    def flops(self, *inputs: Shape) -> int:
        return {"nearest": 0, "linear": 8, "cubic": 32}[self.mode] * super().flops(*inputs)

    def taps(self, axis: int, length: int) -> tuple[Array, Array]:
        """Return the input indices and their weights for each output row (axis 0) or column (axis
        1).
        """
        scale = self.scales[axis] if self.scales else self.size[axis] / length
        centres = self._centres(self.size[axis], length, scale)[:, None]
        if self.mode == "nearest":
            indices = self._round(centres)
            weights = np.ones_like(centres)
        else:
            stretch = min(scale, 1.0) if self.antialias else 1.0
            radius = math.ceil((1 if self.mode == "linear" else 2) / stretch)
            indices = np.floor(centres) + np.arange(1 - radius, radius + 1)
            weights = self._filter(np.abs(indices - centres) * stretch)
            if self.exclude_outside:
                weights = weights * ((indices >= 0) & (indices < length))
            weights = weights / weights.sum(1, keepdims=True)
        return indices.clip(0, length - 1).astype(np.int32), weights.astype(np.float32)

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        rows, row_weights = self.taps(0, x.shape[2])
        columns, column_weights = self.taps(1, x.shape[3])
        tall = (x[:, :, rows] * row_weights[:, :, None]).sum(3)
        return (tall[..., columns] * column_weights).sum(4)

    def _centres(self, count: int, length: int, scale: float) -> Array:
        """Return the input coordinate of each output row or column."""
        # Which pixel is nearest at a tie depends on rounding, so round as ONNX Runtime does.
        index: Array = np.arange(count, dtype=np.float32 if self.mode == "nearest" else np.float64)
        if self.coordinates == "asymmetric":
            return index / scale
        if count == 1 and self.coordinates in ("align_corners", "pytorch_half_pixel"):
            return index
        if self.coordinates == "align_corners":
            return index * (length - 1) / (count - 1)
        centres = (index + 0.5) / scale - 0.5
        if self.coordinates == "half_pixel_symmetric":
            centres += length / 2 * (1 - count / (scale * length))
        return centres

    def _round(self, centres: Array) -> Array:
        if self.rounding in ("floor", "ceil"):
            return np.floor(centres) if self.rounding == "floor" else np.ceil(centres)
        past_half = centres % 1 - 0.5
        tie = np.abs(past_half) < 1e-6
        return np.floor(centres) + np.where(
            tie, self.rounding == "round_prefer_ceil", past_half > 0
        )

    def _filter(self, distance: Array) -> Array:
        if self.mode == "linear":
            return np.maximum(1 - distance, 0)
        return cubic_weights(distance, self.cubic_a)


def cubic_weights(distance: Array, a: float = -0.75) -> Array:
    """Return the weights of Keys' cubic filter at these distances."""
    near = np.polyval([a + 2, -(a + 3), 0, 1], distance)
    far = np.polyval([a, -5 * a, 8 * a, -4 * a], distance)
    return np.select([distance <= 1, distance < 2], [near, far])
