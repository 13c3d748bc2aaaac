"""A compact record of the values that one tensor takes during calibration."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.graph.ops import Array

OUTLIER_FACTOR = 4.0
"""An image is an outlier for a tensor if its peak is this many times the images' upper quartile."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """The extremes of each channel, and a random sample of the tensor's pixels.

    The sample describes the bulk of the values. It would miss the rare large ones, which the
    extremes supply.
    """

    lows: Array
    """The minimum of each channel in each image, as [channel][image]."""
    highs: Array
    sample: Array
    """The sampled values, as [channel][pixel]."""
    pixel_count: int
    """The number of pixels that the sample was drawn from."""

    @classmethod
    def of(
        cls, tensor: Array, axis: int | None, sample_size: int, random: np.random.Generator
    ) -> "Statistics":
        """Summarise one image's tensor, and keep about `sample_size` of its values.

        `axis` is the channel axis. With None, all the values count as one channel.
        """
        if axis is None:
            channels = tensor.reshape(1, -1)
        else:
            channels = np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1)
        pixel_count = channels.shape[1]
        wanted = max(sample_size // len(channels), 1)
        if wanted < pixel_count:
            sample = channels[:, random.integers(0, pixel_count, wanted)]
        else:
            sample = channels.copy()
        lows = channels.min(axis=1, keepdims=True)
        highs = channels.max(axis=1, keepdims=True)
        return cls(lows, highs, sample, pixel_count)

    @classmethod
    def combine(cls, images: Sequence["Statistics"], origins: Sequence[int]) -> "Statistics":
        """Merge the statistics of single images, without those that are outliers.

        Images with the same number in `origins` are crops of one, and their extremes are merged.
        """
        peaks = np.array([image.peaks.max() for image in images])
        limit = OUTLIER_FACTOR * np.quantile(peaks, 0.75, method="lower") or np.inf
        by_origin: dict[int, list[Statistics]] = defaultdict(list)
        for image, origin, peak in zip(images, origins, peaks, strict=True):
            if peak <= limit:
                by_origin[origin].append(image)
        groups = by_origin.values()
        return cls(
            np.hstack([np.min([image.lows for image in group], axis=0) for group in groups]),
            np.hstack([np.max([image.highs for image in group], axis=0) for group in groups]),
            np.hstack([image.sample for group in groups for image in group]),
            sum(image.pixel_count for group in groups for image in group),
        )

    @property
    def peaks(self) -> Array:
        """The largest magnitude of each channel."""
        return np.maximum(-self.lows.min(axis=1), self.highs.max(axis=1))

    @property
    def second_peaks(self) -> Array:
        """The peak that each channel would have without the image that is strongest in it.

        With only one image, it is taken to be half the peak.
        """
        by_image = np.sort(np.maximum(-self.lows, self.highs), axis=1)
        return by_image[:, -2] if by_image.shape[1] > 1 else by_image[:, 0] / 2

    @property
    def variances(self) -> Array:
        return self.sample.var(axis=1, dtype=np.float64)

    def divided(self, factors: Array) -> "Statistics":
        """Return the statistics of the tensor with each channel divided by a positive factor."""
        column = factors[:, None]
        return Statistics(
            self.lows / column, self.highs / column, self.sample / column, self.pixel_count
        )

    def clipped(self, low: float, high: float) -> "Statistics":
        """Return the statistics of the tensor with its values clipped to a range."""
        lows, highs, sample = (x.clip(low, high) for x in (self.lows, self.highs, self.sample))
        return Statistics(lows, highs, sample, self.pixel_count)
