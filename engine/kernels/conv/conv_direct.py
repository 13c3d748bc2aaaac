"""The convolution for GPUs whose local memory is only a part of the global one, such as Arm's."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.kernels.conv import conv_tiled, gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import CACHED_LOAD_CYCLES, WorkGroupCost, predicted_us
from engine.kernels.launch import GPU_GROUP, Candidate, Launch
from engine.kernels.target import WARP_ITEMS, Target
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LANES = 4

# The cost model, for one work-item. These are estimates, since no such GPU has been timed.
_REGISTERS = 64
_INSTRUCTIONS_PER_LOAD = 4
_INSTRUCTIONS_PER_OUTPUT = 20
_WAITS_PER_PIECE = 0.5


class Tile(NamedTuple):
    """What one work-item computes: so many output pixels, each of so many vectors of filters."""

    pixels: int
    vectors: int


def tiles(target: Target) -> list[Tile]:
    if target.cpu or target.device.has_local_memory:
        return []
    return [Tile(4, 2), Tile(4, 1), Tile(8, 1), Tile(2, 1)]


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if conv and not task.producers:
        for tile in tiles(task.target):
            us = predicted_us(task, cycles(conv, tile))
            yield Candidate("direct", launches, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile) -> float:
    """Return the predicted cycles. A piece is four consecutive terms of an output's sum."""
    pieces = gather_window.pieces(conv, _LANES)
    outputs = tile.pixels * tile.vectors
    loads = pieces * (tile.pixels + _LANES * tile.vectors)
    epilogue = conv_tiled.INSTRUCTIONS_PER_EPILOGUE_COST * conv.task.epilogue.cost
    instructions = (
        conv_tiled.INSTRUCTIONS_PER_PIECE * pieces * outputs
        + _INSTRUCTIONS_PER_LOAD * loads
        + outputs * (_INSTRUCTIONS_PER_OUTPUT + epilogue)
    )
    cost = WorkGroupCost(
        items=GPU_GROUP,
        registers=_REGISTERS,
        local_bytes=0,
        instructions=instructions,
        load_cycles=loads * CACHED_LOAD_CYCLES * GPU_GROUP / WARP_ITEMS,
        waits=pieces * _WAITS_PER_PIECE,
    )
    items = ceil_div(conv.pixels, tile.pixels) * ceil_div(conv.filters, _LANES * tile.vectors)
    return cost.cycles(conv.task.target, ceil_div(conv.groups * items, GPU_GROUP))


def launches(task: Task, pixels: int, vectors: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    sizes = gather_window.sizes(conv, _LANES, pixels, _LANES * vectors)
    sizes["filter_pitch"] = round_up(conv.filters, _LANES)
    knobs = gather_window.knobs(conv, _LANES)
    knobs |= {"LANES": _LANES, "TILE_PIXELS": pixels, "VECTORS": vectors}
    items = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"]
    result = conv.launch("conv_direct", conv_tiled.weights(conv), knobs, sizes, items)
    return [result.independent(task.target)]
