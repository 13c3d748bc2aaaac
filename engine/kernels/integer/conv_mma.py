"""The int8 convolution for NVIDIA's tensor cores.

It has the tiles, the order of weights and the cost model of the float kernel in `conv_tensor.py`.
A segment of 16 bytes takes the role of that kernel's piece, and a slice is four segments.
"""

import math
from collections.abc import Iterator

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import Constant
from engine.kernels.conv import conv_tensor, gather_window
from engine.kernels.conv.conv_tensor import PIECES_PER_SLICE, TILES, Tile
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import predicted_us
from engine.kernels.integer import gather_bytes, requantise
from engine.kernels.integer.gather_bytes import SEGMENT_BYTES
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch, launch
from engine.kernels.target import WARP_ITEMS
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

_FAMILY = f"int8 {TENSOR_FAMILY}"
_NARROW_GATHER_INSTRUCTIONS = 40
"""The extra work for a segment that is loaded as four separate words. It is an estimate."""


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if not conv or task.target.dot_instructions != "mma":
        return
    loads_words = gather_bytes.piece_bytes(conv) < SEGMENT_BYTES
    gather_instructions = _NARROW_GATHER_INSTRUCTIONS if loads_words else 0
    for tile in TILES:
        cycles = conv_tensor.cycles(conv, tile, gather_bytes.segments(conv), gather_instructions)
        us = predicted_us(task, cycles)
        yield Candidate(_FAMILY, _launches, task, us, tile._asdict(), conv.flops_fraction)


def _output_lanes(conv: Convolution, tile: Tile) -> int:
    """Return the widest vector of filters that the tile, the output and the operands allow."""
    lanes = math.gcd(tile.filters // 8, 8)
    return lanes if conv.can_store_vectors_of(lanes) else math.gcd(lanes, conv.task.target.lanes)


def _pack(conv: Convolution, lanes: int, vectors: int, blocks: int, slices: int) -> Array:
    terms = slices * PIECES_PER_SLICE * SEGMENT_BYTES
    weight = gather_bytes.weight(conv, blocks * 8 * lanes * vectors, terms)
    words = np.ascontiguousarray(weight).view(np.uint32)
    return conv_tensor.in_fragments(words, lanes, vectors, slices).view(np.int8)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    tile = Tile(**knobs)
    group_pixels = tile.pixels * tile.down
    lanes = _output_lanes(conv, tile)
    sizes = gather_bytes.sizes(conv, group_pixels, tile.filters * tile.across)
    blocks = ceil_div(conv.filters, tile.filters)
    slices = ceil_div(sizes["segments"], PIECES_PER_SLICE)
    parts = requantise.launch_parts(task, conv.table_length(tile.filters), sizes["zero"])
    sizes |= {"blocks": blocks, "slices": slices, **parts.sizes}

    shape = (conv.groups * blocks, slices, 2, tile.filters // 16, WARP_ITEMS, SEGMENT_BYTES)
    pack_arguments = conv, lanes, tile.filters // (8 * lanes), blocks, slices
    weights = Constant("tensor", "char", shape, _pack, pack_arguments)
    macros = gather_window.knobs(conv, gather_bytes.piece_bytes(conv))
    macros |= tile.macros(lanes) | parts.knobs | {"INTEGERS": 1}
    items_per_pixel_tile = conv.groups * sizes["filter_tiles"] * tile.group
    items = sizes["pixel_tiles"] * items_per_pixel_tile
    result = launch(task, "conv_mma", {"weights": weights, **parts.arguments}, macros, sizes, items)
    result = result.in_work_groups(tile.group, tile.partial_sum_bytes)
    return [result.with_row_order(conv.pixels, group_pixels, items_per_pixel_tile)]
