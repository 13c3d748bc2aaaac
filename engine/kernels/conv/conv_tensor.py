"""The convolution for NVIDIA's tensor cores, in fp16 or tf32.

A piece is 16 bytes of consecutive terms of an output's sum, and a slice is four pieces. In each
round of its main loop, a warp multiplies one slice.

Operands go straight into registers, because staging them with `cp.async` was slower on an H200.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.graph.ops import Array
from engine.kernels.architectures import NVIDIA
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import WorkGroupCost, predicted_us
from engine.kernels.epilogue import literal
from engine.kernels.launch import TENSOR_FAMILY, Candidate, Launch
from engine.kernels.target import WARP_ITEMS
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

PIECES_PER_SLICE = 4
_TF32_HALF_UNIT = 0x1000
_TF32_MASK = 0xFFFFE000
"""The bits of a float that tf32 keeps."""

# The cost model was fitted to the times of these tiles on an H100. A band is 8 pixels of a warp's
# tile. First come the registers of a work-item, beyond those of its sums.
_BASE_REGISTERS = 27
_REGISTERS_PER_STAGED_PIECE = 4.4
_NORM_REGISTERS_PER_BAND = 4
_WINDOW_REGISTERS_PER_BAND = 2.5
# These are instructions for one band in one round.
_INSTRUCTIONS_PER_MMA = 5.2
_NORM_MMAS = 2
_PLANAR_GATHER_INSTRUCTIONS = 100
_PROLOGUE_INSTRUCTIONS = 75
# These are instructions for each sum at the end.
_INSTRUCTIONS_PER_OUTPUT = 6
_INSTRUCTIONS_PER_EPILOGUE_COST = 2.7
_SPLIT_INSTRUCTIONS_PER_SUM = 7
# These are cycles for which the caches are busy.
_LOAD_CYCLES_PER_BAND = 2.5
_LOAD_CYCLES_PER_FILTER = 1.25
_OUTPUT_OVERHEAD_CYCLES = 4.5
# These are waits for memory.
_WAITS_PER_ROUND = 1.5
_PROLOGUE_WAITS_PER_ROUND = 0.6
_WAITS_PER_OPERAND_BAND = 0.5


class Tile(NamedTuple):
    """How the output is divided among warps. The fields are the knobs in a candidate's label."""

    pixels: int
    """A warp computes this many pixels of `filters` filters."""
    filters: int
    down: int
    """A work-group has this many such tiles along the pixels, and `across` along the filters."""
    across: int
    split: int
    """The number of warps among which each tile's sums are divided."""
    stages: int
    """The number of slices that are being loaded at once."""

    @property
    def warps(self) -> int:
        return self.down * self.across * self.split

    @property
    def group(self) -> int:
        return WARP_ITEMS * self.warps

    @property
    def partial_sum_bytes(self) -> int:
        """The local memory through which split sums are added up."""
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
    conv = Convolution.of(task)
    target = task.target
    if not conv or not target.tensor_cores:
        return
    if not conv.planar and task.inputs[0].storage != target.storage:
        return
    if conv.norm and target.storage != "half":
        return
    pieces = gather_window.pieces(conv, target.lanes)
    gathers_single_values = conv.planar and not _reads_patches(conv)
    gather_instructions = _PLANAR_GATHER_INSTRUCTIONS if gathers_single_values else 0
    for tile in TILES:
        us = predicted_us(task, cycles(conv, tile, pieces, gather_instructions))
        yield Candidate(TENSOR_FAMILY, _launches, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile, pieces: int, gather_instructions: int) -> float:
    """Return the predicted cycles for sums of so many pieces.

    `gather_instructions` is the extra work for each piece, if one load cannot fetch it.
    """
    group_pixels = tile.pixels * tile.down
    group_filters = tile.filters * tile.across
    rounds = ceil_div(pieces, PIECES_PER_SLICE * tile.split)
    bands = tile.pixels / 8
    weight_pieces = tile.filters / 8  # A work-item loads this many in each round.
    sums = 2 * bands * weight_pieces
    epilogue = conv.task.epilogue

    registers_per_band = 0.0
    mmas_per_band = weight_pieces
    other_instructions = gather_instructions
    waits_per_round = _WAITS_PER_ROUND / tile.stages
    if not conv.pointwise:
        registers_per_band += _WINDOW_REGISTERS_PER_BAND
    if conv.norm:
        registers_per_band += _NORM_REGISTERS_PER_BAND
        mmas_per_band += _NORM_MMAS
    if conv.has_prologue:
        other_instructions += _PROLOGUE_INSTRUCTIONS
        waits_per_round += _PROLOGUE_WAITS_PER_ROUND

    staged_registers = _REGISTERS_PER_STAGED_PIECE * (bands + weight_pieces) * tile.stages
    registers = sums + staged_registers + _BASE_REGISTERS + bands * registers_per_band
    spill_penalty = max(1, registers / NVIDIA.registers) ** 2

    per_round = bands * (_INSTRUCTIONS_PER_MMA * mmas_per_band + other_instructions)
    per_sum = _INSTRUCTIONS_PER_OUTPUT + _INSTRUCTIONS_PER_EPILOGUE_COST * epilogue.cost
    per_sum /= tile.split
    if tile.split > 1:
        per_sum += _SPLIT_INSTRUCTIONS_PER_SUM

    load_cycles = rounds * (
        tile.warps * _LOAD_CYCLES_PER_BAND * bands
        + tile.split * (group_pixels + _LOAD_CYCLES_PER_FILTER * group_filters)
    )
    output_cycles = tile.down * tile.across * bands * 2 * (weight_pieces + _OUTPUT_OVERHEAD_CYCLES)
    load_cycles += output_cycles * (1 + len(epilogue.operands))
    operand_waits = bands * len(epilogue.operands) / tile.split * _WAITS_PER_OPERAND_BAND

    cost = WorkGroupCost(
        items=tile.group,
        registers=registers,
        local_bytes=tile.partial_sum_bytes,
        instructions=(rounds * per_round + sums * per_sum) * spill_penalty,
        load_cycles=load_cycles,
        waits=rounds * waits_per_round + 1 + operand_waits,
    )
    tiles = ceil_div(conv.pixels, group_pixels) * ceil_div(conv.filters, group_filters)
    return cost.cycles(conv.task.target, conv.groups * tiles)


def in_fragments(words: Array, lanes: int, vectors: int, slices: int) -> Array:
    """Reorder weights of [group][filter][32-bit word] into the order in which they are loaded."""
    # The filters are split into (block, vector, quad, mma tile, row of the tile), and each filter's
    # words into (slice, work-item of the quad, half of the piece, word of that half).
    words = words.reshape(-1, vectors, 8, lanes // 2, 2, slices, PIECES_PER_SLICE, 2, 2)
    ordered = np.ascontiguousarray(words.transpose(0, 5, 7, 1, 3, 2, 6, 8, 4))
    return ordered.reshape(len(words), slices, 2, -1, WARP_ITEMS, 4)


def _reads_patches(conv: Convolution) -> bool:
    """Say whether a planar input can be loaded as float4s, as in a ViT's patch embedding."""
    x = conv.task.inputs[0]
    window = conv.window
    in_fours = window.size[1] % 4 == window.stride[1] % 4 == 0 and window.dilation[1] == 1
    if not conv.planar or not in_fours or any(window.pads):
        return False
    return x.storage == "float" and x.aligned(3, 4)


def _pack(conv: Convolution, lanes: int, vectors: int, blocks: int, slices: int) -> Array:
    target = conv.task.target
    piece = target.lanes
    dtype = np.float16 if target.storage == "half" else np.float32
    shape = conv.groups, blocks * 8 * lanes * vectors, slices * PIECES_PER_SLICE * piece
    weight = padded(gather_window.weight(conv, piece), shape)
    words: Array = np.ascontiguousarray(weight, dtype).view(np.uint32)
    if target.storage != "half":  # The instruction would truncate, so round to nearest here.
        words = (words + _TF32_HALF_UNIT) & _TF32_MASK
    return in_fragments(words, lanes, vectors, slices).view(dtype)


def _weight_sums(conv: Convolution, length: int) -> Array:
    """Sum each filter's weights as they are stored, so that a layer norm's mean cancels exactly."""
    halves = conv.weight().astype(np.float16).reshape(conv.filters, -1)
    return padded(halves.sum(axis=1, dtype=np.float64), (length,))


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    tile = Tile(**knobs)
    piece = task.target.lanes
    group_pixels = tile.pixels * tile.down
    lanes = math.gcd(tile.filters // 8, piece)
    vectors = tile.filters // (8 * lanes)
    sizes = gather_window.sizes(conv, piece, group_pixels, tile.filters * tile.across)
    blocks = ceil_div(conv.filters, tile.filters)
    slices = ceil_div(sizes["pieces"], PIECES_PER_SLICE)
    sizes |= {"blocks": blocks, "slices": slices}

    shape = (conv.groups * blocks, slices, 2, tile.filters // 16, WARP_ITEMS, piece)
    pack_arguments = conv, lanes, vectors, blocks, slices
    arguments = {
        "weights": Constant("tensor", task.target.storage, shape, _pack, pack_arguments),
        "bias": conv.bias(8),
    }
    macros = gather_window.knobs(conv, piece) | {
        "TF32": int(task.target.storage != "half"),
        "NORMALISES": int(bool(conv.norm)),
        "LOADS_OPERANDS": int(bool(task.epilogue.operands)),
        "PATCHES": int(_reads_patches(conv)),
        **tile.macros(lanes),
    }
    local_bytes = tile.partial_sum_bytes
    if conv.norm:
        length = round_up(conv.filters, 8)
        arguments["weight_sums"] = Constant(
            "sums", "float", (length,), _weight_sums, (conv, length)
        )
        macros["EPS"] = literal(conv.norm.eps)
        local_bytes += tile.warps * tile.pixels * 8  # Each pixel's two moments are a float2.
    items_per_pixel_tile = conv.groups * sizes["filter_tiles"] * tile.group
    items = sizes["pixel_tiles"] * items_per_pixel_tile
    result = conv.launch("conv_tensor", arguments, macros, sizes, items)
    result = result.in_work_groups(tile.group, local_bytes)
    return [result.with_row_order(conv.pixels, group_pixels, items_per_pixel_tile)]
