"""Feature maps: any source layer's tensor, its statistics and its channels as pictures."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from engine.graph.ops import Array
from engine.graph.passes.editing import find_layer
from engine.progress import Progress, silent
from engine.runtime import compiling
from engine.runtime.inputs import Given, arrays_for, sample_of
from engine.runtime.network import Network
from engine.vision.exports import save_tensor

BINS = 48
MOSAIC_PIXELS = 2_000_000


@dataclass(frozen=True)
class Statistics:
    """Of the finite values; NaN if there are none."""

    min: float
    max: float
    mean: float
    nans: int
    infinities: int
    counts: Array
    edges: Array
    """Of the histogram's bins."""

    @classmethod
    def of(cls, array: Array) -> "Statistics":
        finite, nans = array[np.isfinite(array)], int(np.isnan(array).sum())
        values = finite if finite.size else np.array([math.nan])
        low, high, mean = float(values.min()), float(values.max()), float(values.mean(dtype=float))
        pad = 0 if high > low else max(abs(low), 1) / 2
        edges = np.linspace(low - pad, high + pad, BINS + 1) if finite.size else np.arange(BINS + 1)
        counts, _ = np.histogram(finite, edges)
        return cls(low, high, mean, nans, array.size - finite.size - nans, counts, edges)


@dataclass(frozen=True)
class Mosaic:
    """Channels side by side in rows, each from 0 to 1 over its own range. Borders are NaN."""

    picture: Array
    columns: int
    cell: tuple[int, int]
    """The width and height from one channel to the next."""


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A source layer's output, in the model's own layout."""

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
        """Whether its channels have places that belong to places in the input."""
        return self.array.ndim == 4 and self.channels[0].size > 1

    def scaled(self, channel: int) -> Array:
        """One channel, from 0 to 1."""
        return _scaled(self.channels[channel], axis=None)

    def mosaic(self, aspect: float) -> Mosaic:
        """A grid that is about `aspect` times as wide as high. Large maps are thinned out."""
        stride = math.ceil(math.sqrt(self.channels.size / MOSAIC_PIXELS))
        cells = self.channels[:, ::stride, ::stride]
        border = int(cells[0].size > 1)
        cells = _scaled(cells, axis=(1, 2) if border else None)
        count, height, width = len(cells), cells.shape[1] + border, cells.shape[2] + border
        rows = min(max(round(math.sqrt(count * width / height / aspect)), 1), count)
        columns = math.ceil(count / rows)
        pads = ((0, -count % columns), (0, border), (0, border))
        grid = np.pad(cells, pads, constant_values=np.nan).reshape(-1, columns, height, width)
        return Mosaic(grid.swapaxes(1, 2).reshape(-1, columns * width), columns, (width, height))

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """As `.npy`."""
        save_tensor(Path(path), overwrite, array=self.array)


def feature_map(
    network: Network, layer: str, given: Given = None, *, progress: Progress = silent
) -> FeatureMap:
    """What a source layer, fused or not, gives on the network's device for an input."""
    model, node = network.model, find_layer(network.graph, layer)
    arrays = arrays_for(network, sample_of(model, given))
    if any(step.output == node.output for step in network.steps):
        for step, _, outputs, _ in network.walk(*arrays):
            progress(f"Reading {layer}", None)
            if step.output == node.output:
                return FeatureMap(layer, outputs[step.output], Statistics.of(outputs[step.output]))
    # The tensor never reaches memory here, so it takes a network that is fused less. A pin was
    # made for a step that this one may lack.
    options = asdict(replace(network.options, keep=(layer,)))
    with compiling.compile(
        replace(model, pins={}), network.device, **options, progress=progress
    ) as own:
        own.run_unchecked(*arrays)
        return FeatureMap(layer, own.kept[layer], Statistics.of(own.kept[layer]))


def _scaled(values: Array, axis: tuple[int, int] | None) -> Array:
    finite = np.where(np.isfinite(values), values, np.nan)
    low = np.fmin.reduce(finite, axis, keepdims=True)
    high = np.fmax.reduce(finite, axis, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        return (finite - low) / np.where(high > low, high - low, 1)
