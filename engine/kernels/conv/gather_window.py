"""The host's side of gather_window.cl: weights in the order of a window's pieces."""

from engine.graph.ops import Array
from engine.kernels import channels_last
from engine.kernels.constant import padded
from engine.kernels.conv.convolution import Convolution
from engine.kernels.tensor import ceil_div, round_up


def pieces(conv: Convolution, piece: int) -> int:
    rows, columns = conv.window.size
    if conv.planar:
        return conv.channels * rows * ceil_div(columns, piece)
    return rows * columns * ceil_div(conv.channels, piece)


def weight(conv: Convolution, piece: int) -> Array:
    """As [group][filter][pieces x piece]."""
    return in_pieces(conv, conv.weight(), piece)


def in_pieces(conv: Convolution, weight: Array, piece: int) -> Array:
    whole = weight if conv.planar else weight.transpose(0, 1, 3, 4, 2)
    whole = padded(whole, (*whole.shape[:-1], round_up(whole.shape[-1], piece)))
    return whole.reshape(conv.groups, conv.filters, -1)


def knobs(conv: Convolution, piece: int) -> dict[str, int | str]:
    own = {"PIECE": piece, "PLANAR": int(conv.planar), "POINTWISE": int(conv.pointwise)}
    return channels_last.window_knobs(conv.window) | own


def sizes(conv: Convolution, piece: int, tile_pixels: int, tile_filters: int) -> dict[str, int]:
    return conv.sizes() | {
        "groups": conv.groups,
        "pieces": pieces(conv, piece),
        "pixel_tiles": ceil_div(conv.pixels, tile_pixels),
        "filter_tiles": ceil_div(conv.filters, tile_filters),
    }
