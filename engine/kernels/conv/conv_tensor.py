"""The fp16 convolution for NVIDIA's tensor cores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.launch import Candidate, Launch, launch
from engine.kernels.prediction import predicted_us
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div

FAMILY = "tensor"


class Tile(NamedTuple):
    """A warp's `pixels` by `filters`; the rest are conv_tensor.cl's knobs."""

    pixels: int
    filters: int
    down: int
    across: int
    split: int
    stages: int

    @property
    def warps(self) -> int:
        return self.down * self.across * self.split


TILES = [
    Tile(*knobs)
    for knobs in [
        (64, 64, 2, 2, 1, 1), (64, 64, 4, 1, 1, 1), (48, 64, 2, 2, 1, 2), (48, 64, 4, 1, 1, 2),
        (32, 64, 2, 2, 1, 2), (32, 64, 4, 1, 1, 2), (32, 64, 4, 1, 1, 1), (32, 64, 2, 4, 1, 2),
        (32, 64, 1, 1, 4, 2), (32, 64, 1, 1, 4, 3), (32, 64, 1, 2, 2, 3), (16, 64, 2, 2, 1, 3),
        (16, 64, 1, 1, 8, 3), (16, 64, 1, 1, 4, 3), (32, 32, 4, 1, 1, 2), (32, 32, 1, 1, 8, 3),
        (32, 32, 2, 1, 4, 4), (56, 32, 1, 1, 4, 3), (16, 32, 4, 1, 1, 3), (16, 32, 2, 1, 2, 4),
        (16, 32, 1, 1, 8, 4), (16, 32, 1, 1, 4, 4), (32, 16, 4, 1, 1, 2), (56, 16, 1, 1, 8, 3),
        (16, 16, 1, 1, 4, 4), (16, 16, 1, 1, 8, 4), (8, 16, 1, 1, 8, 4),
    ]
]  # fmt: skip


def candidates(task: Task) -> Iterator[Candidate]:
    conv = Convolution.of(task)
    if conv and task.target.tensor_cores and (conv.planar or task.inputs[0].storage == "half"):
        for tile in TILES:
            yield Candidate(
                FAMILY, _launches, task, predicted_us(task, cycles(conv, tile)), tile._asdict()
            )


def cycles(conv: Convolution, tile: Tile) -> float:
    """The time of the busiest compute unit, bound by its loads or by waiting for them."""
    rows, columns = tile.pixels * tile.down, tile.filters * tile.across
    groups = conv.groups * ceil_div(conv.pixels, rows) * ceil_div(conv.filters, columns)
    rounds = ceil_div(gather_window.pieces(conv, 8), 4 * tile.split)
    loads, sums = (tile.pixels + tile.filters) / 8, tile.pixels * tile.filters / 32
    queued = ceil_div(groups, conv.task.target.units)
    resident = max(1, int(2048 / (tile.warps * (sums + 4 * loads * tile.stages + 40))))
    issuing = queued * tile.warps * (rounds * 6 * loads + sums * (1 + (tile.split > 1)) + 20)
    waiting = ceil_div(queued, resident) * (rounds * (400 / tile.stages + 4 * sums) + 600)
    return 0.5 * (issuing**2 + waiting**2) ** 0.5


def _pack(conv: Convolution, tiles: int, blocks: int, steps: int) -> Array:
    whole = gather_window.weight(conv, 8).astype(np.float16)
    whole = padded(whole, (conv.groups, blocks * tiles * 16, steps * 32))
    # Filters are (block, eighth, tile, row); depth is (step, quarter, half, column), in pairs.
    pairs = np.ascontiguousarray(whole).view(np.uint32).reshape(-1, 8, tiles, 2, steps, 4, 2, 2)
    return np.ascontiguousarray(pairs.transpose(0, 4, 6, 2, 1, 5, 7, 3)).view(np.float16)


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv, tile = Convolution.of(task), Tile(**knobs)
    assert conv
    rows, tiles = tile.pixels * tile.down, tile.filters // 16
    sizes = gather_window.sizes(conv, 8, rows, tile.filters * tile.across)
    blocks, steps = ceil_div(conv.filters, tile.filters), ceil_div(sizes["pieces"], 4)

    shape = (conv.groups * blocks, steps, 2, tiles, 8, 4, 2, 4)
    arguments = {
        "weights": Constant("tensor", "half", shape, _pack, (conv, tiles, blocks, steps)),
        "bias": conv.bias(8),
    }
    macros = gather_window.knobs(conv, 8) | {
        "LANES": tile.filters // 8,
        "PIXELS": tile.pixels // 8,
        "TILE_PIXELS": rows,
        "WARPS_DOWN": tile.down,
        "WARPS_ACROSS": tile.across,
        "SPLIT": tile.split,
        "STAGES": tile.stages,
    }
    sizes |= {"blocks": blocks, "steps": steps}
    group = 32 * tile.warps
    items = conv.groups * sizes["pixel_tiles"] * sizes["filter_tiles"] * group
    local_bytes = tile.warps * tile.pixels * tile.filters * 4 if tile.split > 1 else 0
    return [
        launch(task, "conv_tensor", arguments, macros, sizes, items).together(group, local_bytes)
    ]
