"""Tiles, weight panels and the sharing of work, for the CPU families."""

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv.convolution import Convolution
from engine.kernels.target import Target
from engine.kernels.tensor import ceil_div

# (pixels, vectors) by the count of registers. The first few serve most layers, and share builds.
TILES = {
    16: [(6, 2), (5, 2), (4, 3), (4, 2), (8, 1)],
    32: [(6, 4), (7, 2), (7, 3), (5, 4), (4, 4), (8, 1)],
}


def knobs(pixels: int, vectors: int) -> dict[str, int | str]:
    return {"PIXELS": pixels, "VECTORS": vectors}


def step_cycles(pixels: int, vectors: int) -> float:
    """Of one MULTIPLY, on a core with two FMA units of latency 4 and two load ports."""
    return max(pixels * vectors / 2, (pixels + vectors) / 2, 4.4) + 0.04 * (pixels + 2 * vectors)


def panels(conv: Convolution, vectors: int, order: str, channels: int = 0) -> Constant:
    """The weights as [group][panel][...][filter], `order` placing channel, row and column.

    `channels` pads the channels with zeros.
    """
    width = vectors * conv.task.target.lanes
    count = ceil_div(conv.filters, width)
    middle = [3 + "cyx".index(axis) for axis in order]
    shape = (conv.groups, count, width, channels or conv.channels, *conv.window.size)

    packed_shape = (conv.groups, count, *(shape[axis] for axis in middle), width)
    return Constant(
        f"panels {order}", conv.task.target.storage, packed_shape, _pack, (conv, shape, middle)
    )


def _pack(conv: Convolution, shape: Shape, middle: list[int]) -> Array:
    weight = padded(conv.weight(), (conv.groups, shape[1] * shape[2], *shape[3:]))
    return weight.reshape(shape).transpose(0, 1, *middle, 2)


def share(
    target: Target, tiles: int, most_tiles: int, panels: int, by_filters: bool
) -> dict[str, int]:
    """Cut tiles into chunks that fit the cache and panels into spans, to occupy all cores evenly.

    A work-item takes one chunk and one span. Cutting `by_filters` lets each core read only its
    own share of the weights.
    """
    chunks, cores = ceil_div(tiles, max(1, most_tiles)), target.units
    if not by_filters or panels < cores:
        chunks = min(tiles, ceil_div(chunks, cores) * cores)
    even = not by_filters and chunks % cores == 0 and tiles >= 8 * cores
    spans = 1 if even else min(panels, 8 * cores)
    return {"tiles": tiles, "chunks": chunks, "panels": panels, "spans": spans}
