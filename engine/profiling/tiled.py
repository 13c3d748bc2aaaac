"""Time an image that runs as tiles, from its pixels to its merged prediction."""

from dataclasses import replace
from functools import partial

from engine.profiling.timings import TiledImage
from engine.progress import Progress
from engine.runtime.inputs import arrays_for
from engine.runtime.network import Network
from engine.runtime.prediction.tiles import network_for_tiles, run_tiles
from engine.timing import time_in_turns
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
    batched = network_for_tiles(network, int(counts.runs))
    if batched is not network:
        timer = partial(batched.time, arrays_for(batched, sample))
        (times,) = time_in_turns([timer], budget_ms / 2000, progress=progress)
        counts = replace(counts, batched_ms=times.median_ms / batched.options.batch)
    estimate_ms = counts.runs * run_ms / network.options.batch
    timed = []
    for _ in range(min(int(budget_ms / estimate_ms), _MAX_REPEATS)):
        start_ms = network.clock_ms()
        whole = image_sample(model, sample.source, sample.image)
        (result,) = run_tiles(network, [whole], model.selection.floor, progress)
        result.findings(model.selection)
        if result.error:
            return counts
        timed.append((network.clock_ms() - start_ms, result.head_ms))
    if not timed:
        return counts
    total_ms, head_ms = sorted(timed)[len(timed) // 2]
    return replace(counts, total_ms=total_ms, head_ms=head_ms)
