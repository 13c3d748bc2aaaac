"""Time an image that runs as tiles, from its pixels to its merged prediction."""

from dataclasses import replace
from time import perf_counter

from engine.profiling.timings import TiledImage
from engine.progress import Progress
from engine.runtime.network import Network
from engine.runtime.tiles import run_tiles
from engine.vision.inputs.samples import Sample, image_sample
from engine.vision.tiling.grid import Grid, run_count

_MAX_REPEATS = 3


def time_tiled_image(
    network: Network, sample: Sample, run_ms: float, budget_ms: float, progress: Progress
) -> TiledImage | None:
    """Return the counts and times for the sample's image, or None if it has no tiles.

    `run_ms` is the network's latency. An image that would take longer than the budget is not run.
    """
    model = network.model
    grid = Grid.of(model, sample.placement.image_size) if sample.placement else None
    if not grid or sample.image is None:
        return None
    counts = TiledImage(grid.image_size, len(grid), run_count(model, grid.image_size))
    estimate_ms = counts.runs * run_ms / network.options.batch
    timed = []
    for _ in range(min(int(budget_ms / estimate_ms), _MAX_REPEATS)):
        start = perf_counter()
        whole = image_sample(model, sample.source, sample.image)
        (result,) = run_tiles(network, [whole], model.selection.floor, progress)
        result.findings(model.selection)
        if result.error:
            return counts
        total_ms = (perf_counter() - start) * 1e3
        timed.append((total_ms, result.head_ms))
    if not timed:
        return counts
    total_ms, head_ms = sorted(timed)[len(timed) // 2]
    return replace(counts, total_ms=total_ms, head_ms=head_ms)
