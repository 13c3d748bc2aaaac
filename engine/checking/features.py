"""Feature maps: the output of any of a model's layers, with statistics and channel images."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.graph.passes.editing import find_layer
from engine.progress import Progress, silent
from engine.runtime import compiling
from engine.runtime.inputs import InputLike, arrays_for, sample_of
from engine.runtime.network import Network
from engine.vision.exports import save_tensor

HISTOGRAM_BINS = 48
MAX_MOSAIC_PIXELS = 2_000_000


@dataclass(frozen=True)
class Statistics:
    """Statistics of a tensor's finite values. They are NaN if it has no finite value."""

    min: float
    max: float
    mean: float
    nans: int
    infinities: int
    counts: Array
    edges: Array
    """The edges of the histogram's bins, whose sizes are `counts`."""

    @classmethod
    def of(cls, array: Array) -> "Statistics":
        finite = array[np.isfinite(array)]
        nans = int(np.isnan(array).sum())
        infinities = array.size - finite.size - nans
        if not finite.size:
            counts = np.zeros(HISTOGRAM_BINS, int)
            edges = np.arange(HISTOGRAM_BINS + 1)
            return cls(math.nan, math.nan, math.nan, nans, infinities, counts, edges)
        low = float(finite.min())
        high = float(finite.max())
        padding = 0 if high > low else max(abs(low), 1) / 2  # A constant still needs a range.
        bins = np.linspace(low - padding, high + padding, HISTOGRAM_BINS + 1)
        counts, _ = np.histogram(finite, bins)
        return cls(low, high, float(finite.mean(dtype=float)), nans, infinities, counts, bins)


@dataclass(frozen=True)
class Mosaic:
    """A grid of channels, each scaled from 0 to 1 over its own range. The borders are NaN."""

    image: Array
    columns: int
    cell: tuple[int, int]
    """The width and height of one channel's cell, including its border."""


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The output of one of the model's layers, in the model's own layout."""

    layer: str
    array: Array
    statistics: Statistics

    @property
    def channels(self) -> Array:
        """The batch's first item as [channel][row][column]. A vector's numbers are channels."""
        item = self.array[0] if self.array.ndim > 1 else self.array
        return item.reshape(-1, *(item.shape[-2:] if item.ndim > 1 else (1, 1)))

    @property
    def is_image(self) -> bool:
        """Whether its rows and columns correspond to positions in the input image."""
        return self.array.ndim == 4 and self.channels[0].size > 1

    def scaled(self, channel: int) -> Array:
        """Return one channel, scaled from 0 to 1."""
        return _scaled(self.channels[channel], axis=None)

    def mosaic(self, aspect: float) -> Mosaic:
        """Arrange the channels in a grid that is about `aspect` times as wide as it is high.

        Large maps are subsampled. The numbers of a vector get one common scale and no borders.
        """
        stride = math.ceil(math.sqrt(self.channels.size / MAX_MOSAIC_PIXELS))
        cells = self.channels[:, ::stride, ::stride]
        is_vector = cells[0].size == 1
        border = 0 if is_vector else 1
        cells = _scaled(cells, axis=None if is_vector else (1, 2))
        count = len(cells)
        height = cells.shape[1] + border
        width = cells.shape[2] + border
        rows = min(max(round(math.sqrt(count * width / height / aspect)), 1), count)
        columns = math.ceil(count / rows)
        padding = ((0, -count % columns), (0, border), (0, border))
        grid = np.pad(cells, padding, constant_values=np.nan).reshape(-1, columns, height, width)
        return Mosaic(grid.swapaxes(1, 2).reshape(-1, columns * width), columns, (width, height))

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """Write the tensor as a `.npy` file."""
        save_tensor(Path(path), overwrite, array=self.array)


def feature_map(
    network: Network, layer: str, given: InputLike = None, *, progress: Progress = silent
) -> FeatureMap:
    """Return a layer's output for an input, as computed on the device, even if it is fused."""
    model = network.model
    tensor_name = find_layer(network.graph, layer).output
    arrays = arrays_for(network, sample_of(model, given))
    if any(step.output == tensor_name for step in network.steps):
        for visit in network.walk(*arrays):
            progress(f"Reading {layer}", None)
            if visit.step.output == tensor_name:
                return FeatureMap(layer, visit.output, Statistics.of(visit.output))
    # The tensor is inside a fused step and never reaches memory, so a network that is fused less
    # must compute it. The pins are dropped, because they name steps that this network may lack.
    unpinned = replace(model, pins={}, then=None)
    options = asdict(replace(network.options, keep=(layer,)))
    with compiling.compile(unpinned, network.device, **options, progress=progress) as unfused:
        unfused.run_unchecked(*arrays)
        return FeatureMap(layer, unfused.kept[layer], Statistics.of(unfused.kept[layer]))


def _scaled(values: Array, axis: tuple[int, int] | None) -> Array:
    """Scale values from 0 to 1 over their finite range along `axis`, or over all of them."""
    finite = np.where(np.isfinite(values), values, np.nan)
    low = np.fmin.reduce(finite, axis, keepdims=True)
    high = np.fmax.reduce(finite, axis, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        return (finite - low) / np.where(high > low, high - low, 1)
