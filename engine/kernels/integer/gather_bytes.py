"""The weights and sizes for GPU kernels that read an 8-bit input through gather_bytes.cl.

Those kernels go through each output's sum in segments of 16 bytes. A piece is what one load
fetches from one tap: a whole segment if the input's alignment allows, or else four bytes.
"""

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.integer import requantise
from engine.kernels.tensor import ceil_div, round_up

SEGMENT_BYTES = 16
_WORD_BYTES = 4
_MAX_PADDING_FACTOR = 1.2
"""Wide loads pay only while padding the channels adds less work than this. It is an estimate."""


def piece_bytes(conv: Convolution) -> int:
    (x,) = conv.task.inputs
    if not x.aligned(conv.op.channel_axis(len(x.shape)), SEGMENT_BYTES):
        return _WORD_BYTES
    padded_channels = round_up(conv.channels, SEGMENT_BYTES)
    may_pad = conv.groups == 1 and padded_channels < _MAX_PADDING_FACTOR * conv.channels
    return SEGMENT_BYTES if padded_channels == conv.channels or may_pad else _WORD_BYTES


def segments(conv: Convolution) -> int:
    """Return the number of segments in each output's sum."""
    piece = piece_bytes(conv)
    return ceil_div(gather_window.pieces(conv, piece) * piece, SEGMENT_BYTES)


def weight(conv: Convolution, filters: int, terms: int) -> Array:
    """Return the weights as signed bytes, padded to the shape [group][filters][terms]."""
    stored = requantise.as_signed_bytes(conv.task, conv.weight()).astype(np.int8)
    in_pieces = gather_window.in_pieces(conv, stored, piece_bytes(conv))
    return padded(in_pieces, (conv.groups, filters, terms))


def sizes(conv: Convolution, tile_pixels: int, tile_filters: int) -> dict[str, int]:
    common = gather_window.sizes(conv, piece_bytes(conv), tile_pixels, tile_filters)
    return common | {"zero": conv.task.inputs[0].value_type.zero[0], "segments": segments(conv)}
