"""The convolution for GPUs without a local memory of their own, such as Arm's."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.kernels.conv import conv_tiled, gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import Group, predicted_us
from engine.kernels.launch import GPU_GROUP, Candidate, Launch
from engine.kernels.target import Target
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up


class Tile(NamedTuple):
    """A work-item's."""

    pixels: int
    vectors: int


def tiles(target: Target) -> list[Tile]:
    if target.cpu or target.device.has_local_memory:
        return []
    return [Tile(4, 2), Tile(4, 1), Tile(8, 1), Tile(2, 1)]


def candidates(task: Task) -> Iterator[Candidate]:
    if (conv := Convolution.of(task)) and not task.before:
        for tile in tiles(task.target):
            us = predicted_us(task, cycles(conv, tile))
            yield Candidate("direct", launches, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile) -> float:
    items = ceil_div(conv.pixels, tile.pixels) * ceil_div(conv.filters, 4 * tile.vectors)
    pieces, sums = gather_window.pieces(conv, 4), tile.pixels * tile.vectors
    loads = pieces * (tile.pixels + 4 * tile.vectors)
    own = 14 * pieces * sums + 4 * loads + sums * (20 + 5 * conv.task.epilogue.cost)
    group = Group(
        GPU_GROUP, 64, 0, own, loads * conv_tiled.CACHED_LOAD_CYCLES * GPU_GROUP / 32, pieces / 2
    )
    return group.cycles(conv.task.target, ceil_div(conv.groups * items, GPU_GROUP))


def launches(task: Task, pixels: int, vectors: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    sizes = gather_window.sizes(conv, 4, pixels, 4 * vectors)
    sizes["filter_pitch"] = round_up(conv.filters, 4)
    knobs = gather_window.knobs(conv, 4) | {"LANES": 4, "TILE_PIXELS": pixels, "VECTORS": vectors}
    items = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"]
    return [
        conv.launch("conv_direct", conv_tiled.weights(conv), knobs, sizes, items).independent(
            task.target
        )
    ]
