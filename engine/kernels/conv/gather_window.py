"""The weights, knobs and sizes for GPU kernels that read their input through gather_window.cl.

Those kernels go through each output's sum in pieces of `piece` consecutive terms. A piece is
neighbouring channels of one tap or, for a planar input, neighbouring taps of one row.
"""

from engine.graph.ops import Array
from engine.kernels import channels_last
from engine.kernels.constant import padded
from engine.kernels.conv.convolution import Convolution
from engine.kernels.tensor import ceil_div, round_up


def pieces(conv: Convolution, piece: int) -> int:
    """Return the number of pieces in each output's sum."""
    rows, columns = conv.window.size
    if conv.planar:
        return conv.channels * rows * ceil_div(columns, piece)
    return rows * columns * ceil_div(conv.channels, piece)


def weight(conv: Convolution, piece: int) -> Array:
    """Return the weights as [group][filter][term], with the terms in whole pieces."""
    return in_pieces(conv, conv.weight(), piece)


def in_pieces(conv: Convolution, weight: Array, piece: int) -> Array:
    """Arrange [group][filter][channel][row][column] as `weight` does."""
    ordered = weight if conv.planar else weight.transpose(0, 1, 3, 4, 2)
    ordered = padded(ordered, (*ordered.shape[:-1], round_up(ordered.shape[-1], piece)))
    return ordered.reshape(conv.groups, conv.filters, -1)


def knobs(conv: Convolution, piece: int) -> dict[str, int | str]:
    gathering = {"PIECE": piece, "PLANAR": int(conv.planar), "POINTWISE": int(conv.pointwise)}
    return channels_last.window_knobs(conv.window) | gathering


def sizes(conv: Convolution, piece: int, tile_pixels: int, tile_filters: int) -> dict[str, int]:
    return conv.sizes() | {
        "groups": conv.groups,
        "pieces": pieces(conv, piece),
        "pixel_tiles": ceil_div(conv.pixels, tile_pixels),
        "filter_tiles": ceil_div(conv.filters, tile_filters),
    }
