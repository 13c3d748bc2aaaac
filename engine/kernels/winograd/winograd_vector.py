"""Winograd's method for CPUs."""

from collections.abc import Iterator
from itertools import product

from engine.kernels.conv import register_tile
from engine.kernels.cost_model import predicted_us
from engine.kernels.launch import Arguments, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd.patches import POINTS, Patches

CHUNKS = (60, 36, 24, 12)
"""Patches that share one transform of the weights."""
DEPTH = 64
"""The most channels in a block."""
CACHE_BYTES = 240_000
"""Transformed input beyond this spills out of a core's own cache."""
WEIGHT_CYCLES = {4: 50, 8: 50, 16: 170}
"""To transform a vector of weights, by its lanes. The widest overflow the first-level cache."""
# (patches, vectors) by the count of registers.
TILES = {
    16: [(6, 2), (4, 2), (5, 2), (4, 3)],
    32: [(8, 2), (4, 4), (10, 2), (12, 2), (7, 2), (12, 1)],
}


def candidates(task: Task) -> Iterator[Candidate]:
    patches, target = Patches.of(task), task.target
    if not patches or not target.cpu:
        return
    channels = round_up(patches.conv.channels, target.lanes)
    for (pixels, vectors), chunk, alone in product(TILES[target.registers], CHUNKS, (False, True)):
        tiles = ceil_div(patches.count, pixels)
        panels = ceil_div(patches.conv.filters, vectors * target.lanes)
        chunks, imbalance = ceil_div(tiles, ceil_div(chunk, pixels)), 1.0
        if alone:
            chunks = min(tiles, round_up(chunks, target.units))
            imbalance = ceil_div(tiles, target.units) * target.units / tiles
        products = tiles * POINTS * register_tile.step_cycles(pixels, vectors) * 1.1
        products = panels * channels * (products + chunks * vectors * WEIGHT_CYCLES[target.lanes])
        cached = alone and POINTS * min(chunk, patches.count) * channels * 4 <= CACHE_BYTES
        cycles = (products + transform_cycles(patches, panels * vectors, cached)) * imbalance
        # A wide panel's transformed weights stay in the first-level cache only in shallow blocks.
        depths = (DEPTH, DEPTH // 2) if vectors * target.lanes <= 32 else (DEPTH // 2, DEPTH)
        for rank, depth in enumerate(depths):
            knobs = {"patches": pixels, "vectors": vectors, "chunk": chunk, "alone": int(alone)}
            knobs["depth"] = depth
            us = predicted_us(task, cycles * 1.03**rank, launches=2 - alone)
            yield Candidate("winograd", _launches, task, us, knobs, patches.flops_fraction)


def transform_cycles(patches: Patches, vectors: int, cached: bool) -> float:
    """For the way from pixels to points, and back to pixels of this many vectors."""
    inputs = ceil_div(patches.conv.channels, patches.conv.task.target.lanes)
    each = inputs * (150 if cached else 400) + vectors * 200
    return patches.count * each


def _launches(
    task: Task, patches: int, vectors: int, chunk: int, alone: int, depth: int
) -> list[Launch]:
    cut, target = Patches.of(task), task.target
    assert cut
    conv, panel = cut.conv, vectors * target.lanes
    panels, channels = ceil_div(conv.filters, panel), round_up(conv.channels, target.lanes)
    tiles, chunk_tiles = ceil_div(cut.count, patches), ceil_div(chunk, patches)
    blocks = ceil_div(channels, depth)
    depth = round_up(ceil_div(channels, blocks), target.lanes)
    by_filters = not alone and cut.count < 2 * max(CHUNKS) * target.units
    sizes = cut.sizes() | register_tile.share(target, tiles, chunk_tiles, panels, by_filters)
    sizes["workers"] = sizes["chunks"]
    if alone:
        sizes |= {"spans": 1, "workers": min(sizes["chunks"], 4 * target.units)}
    # A spare cache line keeps the 36 streams out of each other's sets.
    point_size = (chunk_tiles if alone else tiles) * patches * depth + 16
    shape = (sizes["workers"] if alone else 1, blocks, POINTS, point_size)
    points = Tensor.packed("points", "float", shape).as_scratch()
    sizes |= {"depth": channels, "block_depth": depth, "point_size": point_size}
    sizes["worker_size"] = points.strides[0]

    knobs = register_tile.knobs(patches, vectors) | {"DEPTH": DEPTH, "ALONE": alone}
    knobs["POOLED"] = int(bool(cut.pooled))
    knobs |= {
        "CHUNK": ceil_div(max(CHUNKS), patches),
        "RAGGED": int(alone and channels > conv.channels),
    }
    arguments: Arguments = {
        "weights": register_tile.panels(conv, vectors, "cyx", channels),
        "bias": conv.bias(panel),
    }
    items = sizes["workers"] * sizes["spans"]
    main = launch(task, "winograd_vector", arguments, knobs, sizes, items, {"points": points})
    if alone:
        return [main]
    return [cut.transform(points, patches, depth, patches * depth, point_size), main]
