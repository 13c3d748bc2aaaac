"""Winograd's method for CPUs.

The kernel transforms the weights as it runs, once for each chunk of patches and block of channels.
With the knob `alone`, it also transforms its own input, which then stays in the core's cache.
Otherwise an earlier launch transforms all of the input.
"""

from collections.abc import Iterator
from itertools import product

from engine.kernels.conv import register_tile
from engine.kernels.cost_model import LATER_CHOICE_PENALTY, predicted_us
from engine.kernels.launch import Arguments, Candidate, Launch, launch
from engine.kernels.task import Task
from engine.kernels.tensor import Tensor, ceil_div, round_up
from engine.kernels.winograd.patches import POINTS, Patches

_TILES = {
    16: [(6, 2), (4, 2), (5, 2), (4, 3)],
    32: [(8, 2), (4, 4), (10, 2), (12, 2), (7, 2), (12, 1)],
}
"""The register tiles as (patches, vectors of filters), by the number of vector registers."""
_CHUNKS = (60, 36, 24, 12)
"""The choices for the number of patches that use one transform of the weights."""
_MAX_DEPTH = 64
"""The most channels in a block."""
_CACHE_LINE_FLOATS = 16

# These limits and the cost model, in cycles, are estimates.
_MAX_DEEP_PANEL = 32
"""With more filters in a tile, a deep block's transformed weights leave the first-level cache."""
_CORE_CACHE_BYTES = 240_000
"""A chunk's transformed input stays in a core's own cache up to this size."""
_WORKERS_PER_CORE = 4
_MIN_CHUNKS_PER_CORE = 2
"""With fewer of the largest chunks than this, the cores divide the filters among them."""
_PRODUCT_SLOWDOWN = 1.1
"""The products take this much longer than those of a direct convolution's register tile."""
_WEIGHT_TRANSFORM_CYCLES = {4: 50, 8: 50, 16: 170}
"""The cost of one vector of filters, by its lanes. The widest overflow the first-level cache."""
_CACHED_INPUT_TRANSFORM_CYCLES = 150
_INPUT_TRANSFORM_CYCLES = 400
_OUTPUT_TRANSFORM_CYCLES = 200


def candidates(task: Task) -> Iterator[Candidate]:
    patches = Patches.of(task)
    target = task.target
    if not patches or not target.cpu:
        return
    for (tile_patches, vectors), chunk, alone in product(_TILES[target.registers], _CHUNKS, (0, 1)):
        cycles = _cycles(patches, tile_patches, vectors, chunk, bool(alone))
        depths = [_MAX_DEPTH, _MAX_DEPTH // 2]
        if vectors * target.lanes > _MAX_DEEP_PANEL:
            depths.reverse()
        for rank, depth in enumerate(depths):
            penalty = 1 + LATER_CHOICE_PENALTY * rank
            us = predicted_us(task, cycles * penalty, launches=1 if alone else 2)
            knobs = {
                "patches": tile_patches,
                "vectors": vectors,
                "chunk": chunk,
                "alone": alone,
                "depth": depth,
            }
            yield Candidate("winograd", _launches, task, us, knobs, patches.flops_fraction)


def transform_cycles(patches: Patches, output_vectors: int, stays_cached: bool) -> int:
    """Return the cycles that transform all of the input, and so many vectors of each output."""
    input_vectors = ceil_div(patches.conv.channels, patches.conv.task.target.lanes)
    per_input = _CACHED_INPUT_TRANSFORM_CYCLES if stays_cached else _INPUT_TRANSFORM_CYCLES
    return patches.count * (input_vectors * per_input + output_vectors * _OUTPUT_TRANSFORM_CYCLES)


def _cycles(patches: Patches, tile_patches: int, vectors: int, chunk: int, alone: bool) -> float:
    target = patches.conv.task.target
    channels = round_up(patches.conv.channels, target.lanes)
    tiles = ceil_div(patches.count, tile_patches)
    panels = ceil_div(patches.conv.filters, vectors * target.lanes)
    chunks = ceil_div(tiles, ceil_div(chunk, tile_patches))
    imbalance = 1.0
    if alone:  # The cores then divide only the patches among them.
        chunks = min(tiles, round_up(chunks, target.units))
        imbalance = round_up(tiles, target.units) / tiles
    multiply_cycles = register_tile.multiply_cycles(tile_patches, vectors)
    # These two are for one panel of filters and one channel.
    product_cycles = tiles * POINTS * multiply_cycles * _PRODUCT_SLOWDOWN
    weight_cycles = chunks * vectors * _WEIGHT_TRANSFORM_CYCLES[target.lanes]
    chunk_bytes = POINTS * min(chunk, patches.count) * channels * 4
    stays_cached = alone and chunk_bytes <= _CORE_CACHE_BYTES
    transforms = transform_cycles(patches, panels * vectors, stays_cached)
    return (panels * channels * (product_cycles + weight_cycles) + transforms) * imbalance


def _launches(
    task: Task, patches: int, vectors: int, chunk: int, alone: int, depth: int
) -> list[Launch]:
    """The parameters are the label's knobs. `patches` is the number in one register tile."""
    layer = Patches.of(task)
    assert layer
    conv = layer.conv
    target = task.target
    panel_filters = vectors * target.lanes
    channels = round_up(conv.channels, target.lanes)
    tiles = ceil_div(layer.count, patches)
    chunk_tiles = ceil_div(chunk, patches)
    blocks = ceil_div(channels, depth)
    block_depth = round_up(ceil_div(channels, blocks), target.lanes)

    few_patches = layer.count < _MIN_CHUNKS_PER_CORE * max(_CHUNKS) * target.units
    sizes = layer.sizes() | register_tile.divide_work(
        target,
        tiles=tiles,
        max_chunk_tiles=chunk_tiles,
        panels=ceil_div(conv.filters, panel_filters),
        by_filters=few_patches and not alone,
    )
    sizes["workers"] = sizes["chunks"]
    if alone:
        sizes |= {"spans": 1, "workers": min(sizes["chunks"], _WORKERS_PER_CORE * target.units)}
    # A spare cache line keeps the 36 points out of each other's cache sets.
    point_size = (chunk_tiles if alone else tiles) * patches * block_depth + _CACHE_LINE_FLOATS
    shape = (sizes["workers"] if alone else 1, blocks, POINTS, point_size)
    points = Tensor.packed("points", "float", shape).as_scratch()
    sizes |= {"depth": channels, "block_depth": block_depth, "point_size": point_size}
    sizes["worker_size"] = points.strides[0]

    knobs = register_tile.knobs(patches, vectors) | {
        "DEPTH": _MAX_DEPTH,
        "ALONE": alone,
        "POOLED": int(bool(layer.pooled)),
        "CHUNK": ceil_div(max(_CHUNKS), patches),
        "RAGGED": int(alone and channels > conv.channels),
    }
    arguments: Arguments = {
        "weights": register_tile.panels(conv, vectors, "cyx", channels),
        "bias": conv.bias(panel_filters),
    }
    items = sizes["workers"] * sizes["spans"]
    main = launch(task, "winograd_vector", arguments, knobs, sizes, items, {"points": points})
    if alone:
        return [main]
    tile_size = patches * block_depth
    return [layer.input_transform(points, patches, block_depth, tile_size, point_size), main]
