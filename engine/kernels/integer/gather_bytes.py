"""The host's side of gather_bytes.cl."""

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.integer import requantise
from engine.kernels.tensor import ceil_div, round_up


def piece(conv: Convolution) -> int:
    (x,) = conv.task.inputs
    aligned = x.aligned(conv.op.channel_axis(len(x.shape)), 16)
    snug = round_up(conv.channels, 16) < 1.2 * conv.channels
    return 16 if aligned and (conv.channels % 16 == 0 or (conv.groups == 1 and snug)) else 4


def sixteens(conv: Convolution) -> int:
    return ceil_div(gather_window.pieces(conv, piece(conv)) * piece(conv), 16)


def weight(conv: Convolution, filters: int, depth: int) -> Array:
    """As [group][filter][sixteens x 16], padded to so many filters and such a depth."""
    stored = requantise.as_bytes(conv.task, conv.weight()).astype(np.int8)
    return padded(gather_window.in_pieces(conv, stored, piece(conv)), (conv.groups, filters, depth))


def sizes(conv: Convolution, tile_pixels: int, tile_filters: int) -> dict[str, int]:
    own = {"zero": conv.task.inputs[0].value_type.zero[0], "sixteens": sixteens(conv)}
    return gather_window.sizes(conv, piece(conv), tile_pixels, tile_filters) | own
