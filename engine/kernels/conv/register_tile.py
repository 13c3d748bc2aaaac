"""What the CPU families share: register tiles, packed weights, and the division of work.

A register tile is the sums of a few pixels for a few vectors of filters, which stay in registers
while the kernel goes through the input. A panel is the filters of one such tile.
"""

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv.convolution import Convolution
from engine.kernels.launch import ITEMS_PER_CORE
from engine.kernels.target import CPU_INSTRUCTIONS_PER_CYCLE, Target
from engine.kernels.tensor import ceil_div

TILES = {
    16: [(6, 2), (5, 2), (4, 3), (4, 2), (8, 1)],
    32: [(6, 4), (7, 2), (7, 3), (5, 4), (4, 4), (8, 1)],
}
"""The tiles as (pixels, vectors), by the number of vector registers. A tie goes to the first."""
MAX_PIXELS = 8
"""The most pixels in any of those tiles."""

# The cost model is for a core with two FMA units and two load ports. These are estimates.
CYCLES_PER_OUTPUT = 2
"""The cycles that initialise and store one vector of sums."""
_FMA_LATENCY_CYCLES = 4.4
"""An FMA takes 4 cycles, so a tile of too few sums waits for its own results."""
_CYCLES_PER_INPUT_LOAD = 0.04
"""This and the cost of a weight's load favour the tile with fewer loads, where two are equal."""
_INPUT_LOADS_PER_WEIGHT_LOAD = 2


def knobs(pixels: int, vectors: int) -> dict[str, int | str]:
    return {"PIXELS": pixels, "VECTORS": vectors}


def multiply_cycles(pixels: int, vectors: int) -> float:
    """Return the cycles in which a tile adds one product to each of its sums."""
    fma_cycles = pixels * vectors / CPU_INSTRUCTIONS_PER_CYCLE
    load_cycles = (pixels + vectors) / CPU_INSTRUCTIONS_PER_CYCLE
    overhead = _CYCLES_PER_INPUT_LOAD * (pixels + _INPUT_LOADS_PER_WEIGHT_LOAD * vectors)
    return max(fma_cycles, load_cycles, _FMA_LATENCY_CYCLES) + overhead


def panels(conv: Convolution, vectors: int, order: str, channels: int = 0) -> Constant:
    """Return the weights as [group][panel][...][filter of the panel].

    `order` arranges the three axes between: `c` is the channel, `y` the row and `x` the column.
    If `channels` is given, the channels are padded with zeros to that number.
    """
    width = vectors * conv.task.target.lanes
    count = ceil_div(conv.filters, width)
    middle_axes = [3 + "cyx".index(axis) for axis in order]
    shape = (conv.groups, count, width, channels or conv.channels, *conv.window.size)
    packed_shape = (conv.groups, count, *(shape[axis] for axis in middle_axes), width)
    storage = conv.task.target.storage
    return Constant(f"panels {order}", storage, packed_shape, _pack, (conv, shape, middle_axes))


def divide_work(
    target: Target, tiles: int, max_chunk_tiles: int, panels: int, by_filters: bool
) -> dict[str, int]:
    """Divide the pixel tiles into chunks, and the panels into spans, to load all cores evenly.

    A work-item takes one chunk and one span. With `by_filters`, spans are preferred to further
    chunks, so that each core reads only a part of the weights.
    """
    cores = target.units
    chunks = ceil_div(tiles, max(1, max_chunk_tiles))
    if not by_filters or panels < cores:
        chunks = min(tiles, ceil_div(chunks, cores) * cores)
    if not by_filters and chunks_balance_cores(target, tiles, chunks):
        spans = 1
    else:
        spans = min(panels, ITEMS_PER_CORE * cores)
    return {"tiles": tiles, "chunks": chunks, "panels": panels, "spans": spans}


def chunks_balance_cores(target: Target, tiles: int, chunks: int) -> bool:
    """Say whether the chunks alone give every core about the same work."""
    return chunks % target.units == 0 and tiles >= ITEMS_PER_CORE * target.units


def _pack(conv: Convolution, shape: Shape, middle_axes: list[int]) -> Array:
    weight = padded(conv.weight(), (conv.groups, shape[1] * shape[2], *shape[3:]))
    return weight.reshape(shape).transpose(0, 1, *middle_axes, 2)
