"""The operator that resamples boxes of an image to one size, as two-stage detectors do."""

from dataclasses import dataclass

import numpy as np

from engine.graph.ops.base import Array, ChannelsLast, Pair, Shape, require, require_image, show

MAX_SAMPLES = 128
"""A bin has at most this many samples along each axis, so that a wild box cannot stall a run."""


@dataclass(frozen=True, eq=False)
class RoiAlign(ChannelsLast):
    """ONNX's RoiAlign in its `avg` mode. Each bin of a box is the mean of bilinear samples.

    Its inputs are the images, N x 4 boxes as left, top, right and bottom, and each box's image.
    """

    size: Pair
    """The output's height and width."""
    scale: float = 1.0
    """The factor from the boxes' coordinates to the image's pixels."""
    samples: int = 0
    """The number of samples along each axis of a bin. 0 takes about one a pixel."""
    half_pixel: bool = True
    """Whether a pixel's centre is at 0.5. If not, a box is also at least a pixel wide and high."""
    items: int = 1
    """The number of equal runs into which images and boxes fall. Each run counts from its own 0."""

    @property
    def exact_inputs(self) -> tuple[int, ...]:
        return 1, 2

    def shape(self, *inputs: Shape) -> Shape:
        x, boxes, images = inputs
        require_image(x)
        fits = len(images) == 1 and boxes == (*images, 4)
        require(fits, f"boxes of {show(boxes)} do not go with indices of {show(images)}")
        require(min(self.size) > 0, "its output must have at least one pixel")
        require(0 <= self.samples <= MAX_SAMPLES, f"it may take up to {MAX_SAMPLES} samples a side")
        return boxes[0], x[1], *self.size

    def flops(self, *inputs: Shape) -> int:
        return 8 * (self.samples or 2) ** 2 * super().flops(*inputs)

    def reference(self, *inputs: Array) -> Array:
        x, boxes, images = inputs
        y = np.empty(self.shape(x.shape, boxes.shape, images.shape), x.dtype)
        per_item = len(x) // self.items
        for number, (left, top, right, bottom) in enumerate(boxes):
            first_image = number // (len(boxes) // self.items) * per_item
            image = x[first_image + int(np.nan_to_num(images[number]).clip(0, per_item - 1))]
            down = self._weights(top, bottom, self.size[0], x.shape[2])
            across = self._weights(left, right, self.size[1], x.shape[3])
            y[number] = down.astype(x.dtype) @ image @ across.T.astype(x.dtype)
        return y

    def _weights(self, low: Array, high: Array, bins: int, length: int) -> Array:
        """Return how much each of `length` pixels along an axis counts in each bin."""
        # The number of samples depends on rounding, so it is computed in float32, as on a device.
        extent = np.float32(high) * np.float32(self.scale) - np.float32(low) * np.float32(
            self.scale
        )
        extent = extent if self.half_pixel else np.fmax(extent, np.float32(1))
        bin_size = extent / np.float32(bins)
        count = self.samples or int(np.nan_to_num(np.ceil(bin_size)).clip(0, MAX_SAMPLES))
        start = low * self.scale - (0.5 if self.half_pixel else 0)
        at = (
            start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1)) * bin_size
        )
        is_inside = (at >= -1) & (at <= length)
        distances = np.abs(np.nan_to_num(at).clip(0, length - 1)[..., None] - np.arange(length))
        return ((1 - distances).clip(0) * is_inside[..., None]).sum(axis=1) / max(count, 1)
