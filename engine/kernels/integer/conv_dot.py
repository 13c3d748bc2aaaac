"""The convolution of 8-bit tensors for any GPU."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant
from engine.kernels.conv import conv_tiled, gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import Group, predicted_us
from engine.kernels.integer import gather_bytes, requantise
from engine.kernels.launch import GPU_GROUP, Candidate, Launch, launch
from engine.kernels.target import PORTABLE
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

SQUAD = 8
"""The teams in a work-group."""


class Tile(NamedTuple):
    pixels: int
    vectors: int
    team: int


TILES = [Tile(8, 2, 1), Tile(4, 2, 1), Tile(4, 1, 1), Tile(2, 1, 1), Tile(4, 1, 8), Tile(1, 1, 8)]


def candidates(task: Task) -> Iterator[Candidate]:
    if (conv := Convolution.of(task)) and not task.target.cpu:
        for tile in TILES:
            us = predicted_us(task, _cycles(conv, tile))
            yield Candidate("int8 direct", _launches, task, us, tile._asdict(), conv.flops_fraction)


def _cycles(conv: Convolution, tile: Tile) -> float:
    target, sums = conv.task.target, tile.pixels * tile.vectors
    items = ceil_div(conv.pixels, tile.pixels) * ceil_div(conv.filters, 4 * tile.vectors)
    turns = ceil_div(gather_bytes.sixteens(conv), tile.team)
    loads = turns * (tile.pixels * 16 // gather_bytes.piece(conv) + 4 * tile.vectors)
    each = 8 if target.dot_instructions == PORTABLE else 2
    own = (
        16 * each * turns * sums
        + 4 * loads
        + sums * (20 + 5 * conv.task.epilogue.cost + 4 * tile.team)
    )
    size = GPU_GROUP if tile.team == 1 else SQUAD * tile.team
    load_cycles = loads * conv_tiled.CACHED_LOAD_CYCLES * size / 32
    group = Group(size, 40 + 4 * sums + 16 * tile.vectors, 0, own, load_cycles, turns / 2)
    return group.cycles(target, ceil_div(conv.groups * items * tile.team, size))


def _pack(conv: Convolution, shape: Shape) -> Array:
    groups, words, filters, _ = shape
    return (
        gather_bytes.weight(conv, filters, 4 * words)
        .reshape(groups, filters, words, 4)
        .swapaxes(1, 2)
    )


def _launches(task: Task, pixels: int, vectors: int, team: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    sizes, filters = (
        gather_bytes.sizes(conv, pixels, 4 * vectors),
        round_up(conv.filters, 4 * vectors),
    )
    centre = 128 * task.target.dot_instructions.startswith("arm")
    length = (conv.groups - 1) * conv.filters + filters
    ending = requantise.with_offsets(task, requantise.ending(task, length, sizes["zero"], centre))
    shape = conv.groups, 4 * sizes["sixteens"], filters, 4
    arguments = {
        "weights": Constant("words", "char", shape, _pack, (conv, shape)),
        **ending.arguments,
    }
    knobs = gather_window.knobs(conv, gather_bytes.piece(conv)) | ending.knobs
    knobs |= {"LANES": 4, "TILE_PIXELS": pixels, "VECTORS": vectors, "X_CENTRE": centre}
    knobs |= {"TEAM": team, "SQUAD": SQUAD}
    items = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"]
    if team == 1:
        return [
            launch(task, "conv_dot", arguments, knobs, sizes | ending.sizes, items).independent(
                task.target
            )
        ]
    plain = launch(
        task, "conv_dot", arguments, knobs, sizes | ending.sizes, round_up(items, SQUAD) * team
    )
    return [plain.in_work_groups(SQUAD * team, SQUAD * team * pixels * vectors * 16)]
