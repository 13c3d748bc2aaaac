"""The convolution for GPUs that works in registers alone, reading buffers or images.

It is the usual one on Mali, Apple's GPUs and VideoCore. Adreno caches only what it reads through
images, so there the same kernel reads its inputs and weights that way.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import conv_tiled, gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import (
    LOAD_CYCLES_PER_ITEM,
    WorkGroupCost,
    family_factor,
    predicted_us,
)
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LANES = 4
_MAX_BAND = 8
"""This many work-items read 128 contiguous bytes of weights or more, which fills a cache line."""

# The cost model, for one work-item. The registers are fitted to what Mesa's compiler for Mali
# needs. The rest are estimates, since no such GPU has been timed.
_BASE_REGISTERS = 14
_REGISTERS_PER_PIXEL = 4
_REGISTERS_PER_VECTOR = 16
_PARTIAL_SUM_REGISTERS = 2
_FLOAT_INSTRUCTIONS_PER_TERM = 4
_INSTRUCTIONS_PER_LOAD = 4
_INSTRUCTIONS_PER_OUTPUT = 20
_WAITS_PER_PIECE = 0.5


class Tile(NamedTuple):
    """What one work-item computes: so many output pixels, each of so many vectors of filters."""

    pixels: int
    vectors: int


TILES = [Tile(4, 2), Tile(4, 1), Tile(8, 1), Tile(2, 1), Tile(2, 2), Tile(1, 1)]


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if not conv or task.producers or task.target.cpu:
        return
    for family in ("direct", "image") if task.target.offers("image") else ("direct",):
        make = partial(_launches, images=family == "image")
        for tile in TILES:
            us = predicted_us(task, cycles(conv, tile)) * family_factor(task.target, family)
            yield Candidate(family, make, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile) -> float:
    """Return the predicted cycles. A piece is the terms of a sum that one load of inputs serves."""
    target = conv.task.target
    outputs = tile.pixels * tile.vectors
    if conv.planar:
        pieces = conv.depth
        loads = pieces * (tile.pixels + tile.vectors)
        per_piece: float = _FLOAT_INSTRUCTIONS_PER_TERM
    else:
        pieces = gather_window.pieces(conv, conv.piece)
        loads = pieces * (tile.pixels + _LANES * tile.vectors)
        per_piece = _FLOAT_INSTRUCTIONS_PER_TERM * conv.piece
        if conv.multiplies_halves:
            per_piece = per_piece / target.architecture.half_rate + _LANES
    epilogue = conv_tiled.INSTRUCTIONS_PER_EPILOGUE_COST * conv.task.epilogue.cost
    instructions = (
        per_piece * pieces * outputs
        + _INSTRUCTIONS_PER_LOAD * loads
        + outputs * (_INSTRUCTIONS_PER_OUTPUT + epilogue)
    )
    registers = _BASE_REGISTERS + _LANES * outputs
    registers += _REGISTERS_PER_PIXEL * tile.pixels + _REGISTERS_PER_VECTOR * tile.vectors
    if conv.multiplies_halves:
        registers += _PARTIAL_SUM_REGISTERS
    cost = WorkGroupCost(
        items=target.work_group,
        registers=registers,
        local_bytes=0,
        instructions=instructions,
        load_cycles=loads * LOAD_CYCLES_PER_ITEM * target.work_group,
        waits=pieces * _WAITS_PER_PIECE,
    )
    lines, width = _lines_and_width(conv)
    strips = lines * ceil_div(width, tile.pixels)
    items = conv.groups * strips * ceil_div(conv.filters, _LANES * tile.vectors)
    return cost.cycles(target, ceil_div(items, target.work_group))


def launch_of(conv: Convolution, tile: Tile, weights: dict[str, Constant], images: bool) -> Launch:
    """Return the launch, with `weights` as the arguments `weights` and `bias`."""
    target = conv.task.target
    filter_tiles = ceil_div(conv.filters, _LANES * tile.vectors)
    band = max(n for n in range(1, _MAX_BAND + 1) if filter_tiles % n == 0)
    block_strips = max(1, target.work_group // band)
    lines, width = _lines_and_width(conv)
    row_strips = ceil_div(width, tile.pixels)

    sizes = conv.sizes()
    if conv.pointwise:
        sizes |= {"in_height": 1, "in_width": width, "out_height": 1, "out_width": width}
    sizes |= {
        "groups": conv.groups,
        "pieces": gather_window.pieces(conv, conv.piece),
        "filter_pitch": round_up(conv.filters, _LANES),
        "bands": filter_tiles // band,
        "row_strips": row_strips,
        "strips": lines * row_strips,
    }
    knobs = gather_window.knobs(conv, conv.piece) | {
        "LANES": _LANES,
        "HALF_PRODUCTS": int(conv.multiplies_halves),
        "PIXELS": tile.pixels,
        "VECTORS": tile.vectors,
        "BAND": band,
        "STRIPS": block_strips,
    }
    items = round_up(sizes["strips"], block_strips) * conv.groups * filter_tiles
    result = conv.launch("conv_direct", weights, knobs, sizes, items).independent(target)
    if not images:
        return result
    texel = "uint4" if conv.multiplies_halves else None
    result = result.with_image("weights", texel)
    return result if conv.planar else result.with_image("x", texel)


def _lines_and_width(conv: Convolution) -> tuple[int, int]:
    """Return the rows of the output in the whole batch, and their width.

    A pointwise convolution is one long row, so that no strip is cut short.
    """
    width = conv.pixels if conv.pointwise else conv.task.output.shape[-1]
    return conv.pixels // width, width


def _launches(task: Task, pixels: int, vectors: int, images: bool) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    weights = conv_tiled.weights(conv)
    if conv.multiplies_halves:
        pairs = gather_window.pieces(conv, conv.piece) * conv.piece // 2
        shape = conv.groups, pairs, ceil_div(conv.filters, _LANES), 2, _LANES
        weights["weights"] = Constant("pairs of terms", "half", shape, _pack_pairs, (conv, shape))
    return [launch_of(conv, Tile(pixels, vectors), weights, images)]


def _pack_pairs(conv: Convolution, shape: Shape) -> Array:
    groups, pairs, vectors = shape[:3]
    weight = padded(gather_window.weight(conv, conv.piece), (groups, vectors * _LANES, 2 * pairs))
    return weight.reshape(groups, vectors, _LANES, pairs, 2).transpose(0, 3, 1, 4, 2)
