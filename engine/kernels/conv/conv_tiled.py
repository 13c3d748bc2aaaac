"""The portable convolution for GPUs. It assumes no warp size and no extension."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import Group, predicted_us
from engine.kernels.launch import Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

CACHED_LOAD_CYCLES = 8
"""For 32 work-items to load a vector each, where no local memory can share it among them."""


class Tile(NamedTuple):
    """A work-group's `rows` pixels by `columns` filters; the rest are conv_tiled.cl's knobs."""

    rows: int
    columns: int
    pixels: int
    vectors: int
    split: int
    depth: int

    @property
    def group(self) -> int:
        return self.rows // self.pixels * self.columns // (4 * self.vectors) * self.split

    @property
    def local_vectors(self) -> int:
        staged = self.depth * self.split * (self.rows + 1 + self.columns)
        return max(staged, self.split * self.rows * self.columns // 4 if self.split > 1 else 0)


TILES = [
    Tile(*knobs)
    for knobs in [
        (128, 64, 8, 2, 1, 4), (128, 128, 8, 2, 1, 4), (128, 64, 8, 2, 1, 2), (64, 128, 8, 2, 1, 2),
        (64, 128, 8, 2, 1, 4), (64, 64, 8, 1, 1, 4), (64, 64, 4, 1, 1, 4), (64, 64, 8, 2, 2, 4),
        (64, 64, 8, 1, 2, 4), (128, 32, 8, 1, 1, 2), (128, 32, 4, 1, 1, 4), (128, 16, 4, 1, 1, 2),
        (64, 32, 4, 1, 1, 2), (64, 32, 4, 1, 2, 4), (64, 32, 8, 1, 4, 4), (32, 64, 8, 1, 4, 4),
        (32, 64, 4, 1, 2, 4), (32, 32, 4, 1, 1, 2), (32, 32, 2, 1, 2, 4), (32, 32, 4, 1, 4, 4),
        (32, 32, 8, 1, 8, 4), (16, 32, 4, 1, 8, 4), (32, 16, 4, 1, 8, 4), (16, 32, 2, 1, 4, 2),
        (16, 16, 4, 1, 16, 4), (16, 16, 2, 1, 8, 2), (8, 16, 2, 1, 16, 4), (16, 16, 4, 1, 1, 2),
        (32, 64, 8, 2, 1, 2), (4, 4, 4, 1, 1, 1),
    ]
]  # fmt: skip


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if conv and not (task.target.cpu or conv.norm):
        for tile in TILES:
            us = predicted_us(task, cycles(conv, tile))
            yield Candidate("tiled", launches, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile) -> float:
    count = conv.groups * ceil_div(conv.pixels, tile.rows) * ceil_div(conv.filters, tile.columns)
    pieces, sums, epilogue = tile.depth * tile.split, tile.pixels * tile.vectors, conv.task.epilogue
    stages = ceil_div(gather_window.pieces(conv, 4), pieces)
    inputs, weights = (ceil_div(pieces * n, tile.group) for n in (tile.rows, tile.columns))
    registers = 4 * (sums + inputs + weights) + 16 * tile.vectors + 48
    own: float = stages * (14 * tile.depth * sums + inputs * (60 + 12 * conv.planar) + 40 * weights)
    own += sums * ((75 + 5 * epilogue.cost) / tile.split + 26 * (tile.split > 1)) + 35
    loads = stages * tile.depth * tile.group / 32 * (0.2 * tile.pixels + 12 * tile.vectors)
    if not conv.task.target.device.has_local_memory:
        moves = tile.depth * (tile.pixels + 4 * tile.vectors) + 2 * (inputs + weights)
        loads = stages * moves * CACHED_LOAD_CYCLES * max(tile.group, 32) / 32
    waits = 1.3 * (stages + 1) + sums * len(epilogue.operands) / tile.split / 2
    group = Group(tile.group, registers, 16 * tile.local_vectors, own, loads, waits)
    return group.cycles(conv.task.target, count)


def _pack(conv: Convolution, shape: Shape) -> Array:
    return padded(gather_window.weight(conv, 4).swapaxes(1, 2), shape)


def weights(conv: Convolution) -> dict[str, Constant]:
    """The layer's `weights` and `bias`."""
    shape = conv.groups, gather_window.pieces(conv, 4) * 4, round_up(conv.filters, 4)
    packed = Constant("tiled", conv.task.target.storage, shape, _pack, (conv, shape))
    return {"weights": packed, "bias": conv.bias(4)}


def launches(task: Task, **knobs: int) -> list[Launch]:
    conv, tile = Convolution.of(task), Tile(**knobs)
    assert conv
    pitch = round_up(conv.filters, 4)
    sizes = gather_window.sizes(conv, 4, tile.rows, tile.columns) | {"filter_pitch": pitch}
    macros = gather_window.knobs(conv, 4) | {
        "LANES": 4,
        "TILE_PIXELS": tile.rows,
        "TILE_FILTERS": tile.columns,
        "PIXELS": tile.pixels,
        "VECTORS": tile.vectors,
        "SPLIT": tile.split,
        "DEPTH": tile.depth,
        "LOCAL_VECTORS": tile.local_vectors,
    }
    band = conv.groups * sizes["filter_tiles"] * tile.group
    plain = conv.launch("conv_tiled", weights(conv), macros, sizes, sizes["pixel_tiles"] * band)
    return [
        plain.in_work_groups(tile.group, tile.local_vectors * 16).with_row_order(
            conv.pixels, tile.rows, band
        )
    ]
