"""Run each image as overlapping tiles and as a whole, and merge the results into one.

The tiles of all images form one stream, which runs in batches. A tile is cut out only when the
network is ready for it, and is dropped once it is merged, so memory does not grow with their count.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from time import perf_counter

from engine.errors import InputError
from engine.graph.ops import show
from engine.model import Model
from engine.progress import Progress
from engine.runtime.network import Network
from engine.runtime.prediction.batches import run_batches
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.results import FLOOR, Result
from engine.vision.tiling.grid import Grid, run_count, runs_whole_image
from engine.vision.tiling.grouping import CREDIBLE_FRACTION
from engine.vision.tiling.merging import Merger, merger_for

MAX_TILES = 100_000
"""An image with more tiles than this is refused, as it would run for hours."""
TILE_BATCH = 4
"""A larger batch gains little at a detector's input size, and costs a small GPU its memory."""
_MAX_CPU_BATCH_PIXELS = 256 * 256
"""On a CPU, one input of more pixels than this keeps the cores as busy as a batch does."""
_MIN_CPU_BATCH_RUNS = 32
"""A CPU takes the full time for a batch that is not full, which fewer runs would not repay."""


def network_for_tiles(network: Network, runs: int) -> Network:
    """Return this network, or a build of it at a larger batch if that does `runs` runs faster."""
    model = network.model
    if not (network.other_batches and model.image_shape) or runs < TILE_BATCH:
        return network
    if network.device.kind == "cpu":
        width, height, _ = model.image_shape
        if width * height > _MAX_CPU_BATCH_PIXELS or runs < _MIN_CPU_BATCH_RUNS:
            return network
    batched = network.other_batches.batched(network.parts[0].model, TILE_BATCH)
    return batched.view(replace(model, then=None)) if batched else network


def run_tiles(
    network: Network,
    samples: Iterable[Sample],
    floor: float,
    progress: Progress,
    *,
    keep_outputs: bool = False,
) -> Iterator[Result]:
    """Yield each sample's result, in order. An input that fits into one tile runs as usual."""
    model = network.model
    waiting: Iterator[_TiledImage] = (_TiledImage(model, sample) for sample in samples)
    first = next(waiting, None)
    if not first:
        return
    network = network_for_tiles(network, first.total)
    waiting = chain(iter([first]), waiting)
    del first  # It holds an image.
    images: deque[_TiledImage] = deque()

    def pieces() -> Iterator[Sample]:
        for image in waiting:
            images.append(image)
            yield from image.pieces()

    # A box that scores too little by itself may still complete a better one that a tile has cut.
    lower_floor = max(CREDIBLE_FRACTION * floor, min(floor, FLOOR))
    for result in run_batches(network, pieces(), lower_floor, keep_outputs=keep_outputs):
        image = images[0]
        image.add(result)
        if image.done == image.total:
            yield images.popleft().result()
        else:
            progress("Running the tiles", image.done / image.total)


class _TiledImage:
    """Cuts one sample into pieces, and collects their results. The whole image is the first."""

    def __init__(self, model: Model, sample: Sample) -> None:
        size = sample.placement.image_size if sample.placement and not sample.error else None
        grid = Grid.of(model, size) if size else None
        if grid and len(grid) > MAX_TILES:
            error = (
                f"Tiles of {show(grid.tile_size)} cut this image of {show(grid.image_size)} into "
                f"{len(grid):,}, and the limit is {MAX_TILES:,}. Use larger tiles."
            )
            sample = Sample(sample.source, error=error)
            grid = None
        self.total = run_count(model, size) if grid else 1
        self.done = 0
        self._model = model
        self._sample = sample
        self._grid = grid
        self._has_whole = not grid or runs_whole_image(model)
        self._whole = Result(sample.source, size, sample=sample, warning=sample.warning)
        self._merger: Merger | None = None
        self._error: str | None = None
        self._network_ms = 0.0
        self._head_ms = 0.0

    def pieces(self) -> Iterator[Sample]:
        sample = self._sample
        if not self._grid:
            yield sample
            return
        assert sample.image is not None
        # Only the last piece of a live frame is marked as live, so the others may share a batch.
        if self._has_whole:
            yield replace(sample, is_live=False)
        for number, (left, top, right, bottom) in enumerate(self._grid, 1):
            is_live = sample.is_live and number == len(self._grid)
            if self._error and not is_live:  # The image has failed, so this tile need not run.
                yield Sample(sample.source, error=self._error)
            else:
                tile = image_sample(
                    self._model, sample.source, sample.image[top:bottom, left:right]
                )
                yield replace(tile, is_live=is_live)

    def add(self, result: Result) -> None:
        index = self.done - int(self._has_whole)
        self.done += 1
        self._network_ms += result.network_ms
        self._head_ms += result.head_ms
        if index < 0:
            self._whole = result
            self._error = result.error
        elif not self._error:
            start = perf_counter()
            try:
                self._merge(index, result)
            except InputError as error:
                self._error = str(error)
            self._head_ms += (perf_counter() - start) * 1e3

    def result(self) -> Result:
        if not self._grid:
            return self._whole
        start = perf_counter()
        prediction = self._merger.prediction() if self._merger and not self._error else None
        return replace(
            self._whole,
            sample=self._sample,
            prediction=prediction,
            error=self._error,
            network_ms=self._network_ms,
            head_ms=self._head_ms + (perf_counter() - start) * 1e3,
        )

    def _merge(self, index: int, result: Result) -> None:
        grid = self._grid
        assert grid
        if result.error:
            left, top, _, _ = grid.window(index)
            raise InputError(f"The tile at {left}, {top} failed. {result.error}")
        if not result.prediction:  # A model with random weights runs only to be timed.
            return
        if not self._merger:
            self._merger = merger_for(self._model, grid, result.prediction, self._whole.prediction)
        self._merger.add(index, result)
