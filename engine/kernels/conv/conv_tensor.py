"""The convolution for NVIDIA's tensor cores, in fp16 or tf32."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import Group, predicted_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up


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

    @property
    def shared_bytes(self) -> int:
        return self.warps * self.pixels * self.filters * 4 if self.split > 1 else 0

    def macros(self, lanes: int) -> dict[str, int | str]:
        return {
            "LANES": lanes,
            "VECTORS": self.filters // (8 * lanes),
            "PIXELS": self.pixels // 8,
            "TILE_PIXELS": self.pixels * self.down,
            "WARPS_DOWN": self.down,
            "WARPS_ACROSS": self.across,
            "SPLIT": self.split,
            "STAGES": self.stages,
        }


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
        (32, 96, 4, 1, 1, 1), (32, 96, 2, 2, 1, 2), (32, 64, 2, 2, 1, 3),
        (16, 32, 4, 1, 1, 1), (32, 32, 4, 1, 1, 1), (16, 64, 4, 1, 1, 1), (16, 64, 4, 1, 1, 2),
        (48, 64, 2, 1, 2, 2), (48, 64, 1, 1, 4, 2), (56, 32, 1, 2, 2, 3), (32, 64, 2, 1, 2, 3),
    ]
]  # fmt: skip


def candidates(task: Task) -> Iterator[Candidate]:
    conv, target = Convolution.of(task), task.target
    if not (
        conv and target.tensor_cores and (conv.planar or task.inputs[0].storage == target.storage)
    ):
        return
    if conv.norm and target.storage != "half":
        return
    gathering = 100 * (conv.planar and not _reads_patches(conv))
    for tile in TILES:
        us = predicted_us(
            task, cycles(conv, tile, gather_window.pieces(conv, target.lanes), gathering)
        )
        yield Candidate(TENSOR_FAMILY, _launches, task, us, tile._asdict(), conv.flops_fraction)


def _reads_patches(conv: Convolution) -> bool:
    """As a transformer's first layer does."""
    x, window = conv.task.inputs[0], conv.window
    whole = window.size[1] % 4 == window.stride[1] % 4 == 0 and window.dilation[1] == 1
    return (
        conv.planar and whole and x.storage == "float" and x.aligned(3, 4) and not any(window.pads)
    )


def cycles(conv: Convolution, tile: Tile, pieces: int, gathering: int) -> float:
    """Counted in a warp's instructions, as `gathering` is, and in loads of 512 bytes."""
    rows, columns, epilogue = (
        tile.pixels * tile.down,
        tile.filters * tile.across,
        conv.task.epilogue,
    )
    rounds = ceil_div(pieces, 4 * tile.split)
    bands, sheets, norm = tile.pixels / 8, tile.filters / 8, bool(conv.norm)
    sums, fronted = 2 * bands * sheets, bool(conv.front.statements)
    registers = sums + 4.4 * (bands + sheets) * tile.stages + 27
    registers += bands * (4 * norm + 2.5 * (not conv.pointwise))
    each_round = bands * (5.2 * (sheets + 2 * norm) + gathering + 75 * fronted)
    ending = sums * ((6 + 2.7 * epilogue.cost) / tile.split + 7 * (tile.split > 1))
    own = (rounds * each_round + ending) * max(1, registers / 255) ** 2
    loads = rounds * (tile.warps * 2.5 * bands + tile.split * (rows + 1.25 * columns))
    loads += tile.down * tile.across * bands * 2 * (sheets + 4.5) * (1 + len(epilogue.operands))
    waits = rounds * (1.5 / tile.stages + 0.6 * fronted) + 1
    waits += bands * len(epilogue.operands) / tile.split / 2
    count = conv.groups * ceil_div(conv.pixels, rows) * ceil_div(conv.filters, columns)
    local_bytes = (tile.split > 1) * tile.warps * sums * 128
    return Group(32 * tile.warps, registers, local_bytes, own, loads, waits).cycles(
        conv.task.target, count
    )


def _pack(conv: Convolution, lanes: int, vectors: int, blocks: int, steps: int) -> Array:
    piece = conv.task.target.lanes
    whole = gather_window.weight(conv, piece)
    whole = padded(whole, (conv.groups, blocks * 8 * lanes * vectors, steps * 4 * piece))
    words: Array = np.ascontiguousarray(whole, np.float16 if piece == 8 else np.float32).view(
        np.uint32
    )
    if piece == 4:
        words = (words + 0x1000) & 0xFFFFE000
    return in_fragments(words, lanes, vectors, steps).view(np.float16 if piece == 8 else np.float32)


def in_fragments(words: Array, lanes: int, vectors: int, steps: int) -> Array:
    """Weights of [group][filter][32-bit word] in the order in which the work-items load them."""
    # Filters are (block, vector, eighth, tile, row); depth is (step, quarter, half, column).
    words = words.reshape(-1, vectors, 8, lanes // 2, 2, steps, 4, 2, 2)
    ordered = np.ascontiguousarray(words.transpose(0, 5, 7, 1, 3, 2, 6, 8, 4))
    return ordered.reshape(len(words), steps, 2, -1, 32, 4)


def _weight_sums(conv: Convolution, length: int) -> Array:
    """Of the weights as they are stored, so that the mean's part cancels exactly."""
    halves = conv.weight().astype(np.float16).reshape(conv.filters, -1)
    return padded(halves.sum(axis=1, dtype=np.float64), (length,))


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv, tile, piece = Convolution.of(task), Tile(**knobs), task.target.lanes
    assert conv
    rows, lanes = tile.pixels * tile.down, math.gcd(tile.filters // 8, piece)
    vectors = tile.filters // (8 * lanes)
    sizes = gather_window.sizes(conv, piece, rows, tile.filters * tile.across)
    blocks, steps = ceil_div(conv.filters, tile.filters), ceil_div(sizes["pieces"], 4)

    shape = (conv.groups * blocks, steps, 2, tile.filters // 16, 32, piece)
    recipe = conv, lanes, vectors, blocks, steps
    arguments = {
        "weights": Constant("tensor", task.target.storage, shape, _pack, recipe),
        "bias": conv.bias(8),
    }
    macros = gather_window.knobs(conv, piece) | {
        "TF32": int(piece == 4),
        "NORMALISES": int(bool(conv.norm)),
        "LOADS_OPERANDS": int(bool(task.epilogue.operands)),
        "PATCHES": int(_reads_patches(conv)),
        **tile.macros(lanes),
    }
    local_bytes = tile.shared_bytes
    if conv.norm:
        length = round_up(conv.filters, 8)
        arguments["weight_sums"] = Constant(
            "sums", "float", (length,), _weight_sums, (conv, length)
        )
        macros["EPS"], local_bytes = (
            literal(conv.norm.eps),
            local_bytes + tile.warps * tile.pixels * 8,
        )
    sizes |= {"blocks": blocks, "steps": steps}
    band = conv.groups * sizes["filter_tiles"] * 32 * tile.warps
    plain = conv.launch("conv_tensor", arguments, macros, sizes, sizes["pixel_tiles"] * band)
    return [
        plain.in_work_groups(32 * tile.warps, local_bytes).with_row_order(conv.pixels, rows, band)
    ]
