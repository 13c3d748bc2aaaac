"""The portable convolution for GPUs, with tiles in local memory.

The kernel assumes no warp size and no extension. A piece is four consecutive terms of an output's
sum, and a stage is the pieces that a work-group multiplies between two barriers.
"""

from collections.abc import Iterator
from typing import NamedTuple

from engine.graph.ops import Array, Shape
from engine.kernels.constant import Constant, padded
from engine.kernels.conv import gather_window
from engine.kernels.conv.convolution import Convolution
from engine.kernels.cost_model import WorkGroupCost, family_factor, predicted_us
from engine.kernels.launch import Candidate, Launch
from engine.kernels.target import WARP_ITEMS
from engine.kernels.task import Task
from engine.kernels.tensor import ceil_div, round_up

_LANES = 4
_VECTOR_BYTES = 16

# The cost model, for one work-item. It was fitted to the times of these tiles on an H100.
_INSTRUCTIONS_PER_PIECE = 14
"""The instructions that multiply one piece into one vector of sums."""
INSTRUCTIONS_PER_EPILOGUE_COST = 5
"""The instructions that apply one cheap fused layer to one vector."""
_INSTRUCTIONS_PER_INPUT_LOAD = 60
_EXTRA_INSTRUCTIONS_PER_PLANAR_LOAD = 12
_INSTRUCTIONS_PER_WEIGHT_LOAD = 40
_INSTRUCTIONS_PER_OUTPUT = 75
_SPLIT_INSTRUCTIONS_PER_SUM = 26
_SETUP_INSTRUCTIONS = 35
_BASE_REGISTERS = 48
_BASE_REGISTERS_IF_ROLLED = 30
"""This is for GPUs with few registers, and is fitted to what AMD's compiler needs."""
_LOCAL_CYCLES_PER_PIXEL = 0.2
_LOCAL_CYCLES_PER_WEIGHT_VECTOR = 12
_WAITS_PER_STAGE = 1.3
_WAITS_PER_OPERAND_LOAD = 0.5


class Tile(NamedTuple):
    """How the output is divided among work-items. The fields are the knobs in a label."""

    rows: int
    """A work-group computes this many pixels of `columns` filters."""
    columns: int
    pixels: int
    """A work-item computes this many pixels of `vectors` vectors of filters."""
    vectors: int
    split: int
    """The number of teams of work-items among which each sum is divided."""
    depth: int
    """The number of pieces that each team multiplies in a stage."""

    @property
    def group(self) -> int:
        return self.rows // self.pixels * self.columns // (_LANES * self.vectors) * self.split

    @property
    def local_vectors(self) -> int:
        """The local memory in vectors. It holds a stage's operands, and later the partial sums."""
        staged = self.depth * self.split * (self.rows + 1 + self.columns)
        partial_sums = self.split * self.rows * self.columns // _LANES if self.split > 1 else 0
        return max(staged, partial_sums)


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
            us = predicted_us(task, cycles(conv, tile)) * family_factor(task.target, "tiled")
            yield Candidate("tiled", _launches, task, us, tile._asdict(), conv.flops_fraction)


def cycles(conv: Convolution, tile: Tile) -> float:
    target = conv.task.target
    architecture = target.architecture
    epilogue = conv.task.epilogue
    stage_pieces = tile.depth * tile.split
    stages = ceil_div(gather_window.pieces(conv, _LANES), stage_pieces)
    # A work-item holds these vectors: its sums, its loads for the next stage, and its weights.
    sums = tile.pixels * tile.vectors
    input_loads = ceil_div(stage_pieces * tile.rows, tile.group)
    weight_loads = ceil_div(stage_pieces * tile.columns, tile.group)
    held_weights = _LANES * tile.vectors
    registers = _LANES * (sums + input_loads + weight_loads + held_weights)
    registers += _BASE_REGISTERS_IF_ROLLED if architecture.has_few_registers else _BASE_REGISTERS
    per_piece: float = _INSTRUCTIONS_PER_PIECE
    if conv.multiplies_halves:
        registers += _LANES // 2 * sums
        per_piece = per_piece / architecture.half_rate + _LANES / tile.depth

    per_input_load = _INSTRUCTIONS_PER_INPUT_LOAD
    if conv.planar:
        per_input_load += _EXTRA_INSTRUCTIONS_PER_PLANAR_LOAD
    per_stage = (
        per_piece * tile.depth * sums
        + per_input_load * input_loads
        + _INSTRUCTIONS_PER_WEIGHT_LOAD * weight_loads
    )
    per_output = _INSTRUCTIONS_PER_OUTPUT + INSTRUCTIONS_PER_EPILOGUE_COST * epilogue.cost
    per_sum = per_output / tile.split
    if tile.split > 1:
        per_sum += _SPLIT_INSTRUCTIONS_PER_SUM

    local_cycles = (
        _LOCAL_CYCLES_PER_PIXEL * tile.pixels + _LOCAL_CYCLES_PER_WEIGHT_VECTOR * tile.vectors
    )
    load_cycles = stages * tile.depth * tile.group / WARP_ITEMS * local_cycles
    operand_loads = sums * len(epilogue.operands) / tile.split

    cost = WorkGroupCost(
        items=tile.group,
        registers=registers,
        local_bytes=_VECTOR_BYTES * tile.local_vectors,
        instructions=stages * per_stage + sums * per_sum + _SETUP_INSTRUCTIONS,
        load_cycles=load_cycles,
        waits=_WAITS_PER_STAGE * (stages + 1) + _WAITS_PER_OPERAND_LOAD * operand_loads,
    )
    tiles = ceil_div(conv.pixels, tile.rows) * ceil_div(conv.filters, tile.columns)
    return cost.cycles(target, conv.groups * tiles)


def weights(conv: Convolution) -> dict[str, Constant]:
    """Return the arguments `weights`, as [group][term of the sum][filter], and `bias`."""
    terms = gather_window.pieces(conv, _LANES) * _LANES
    shape = conv.groups, terms, round_up(conv.filters, _LANES)
    packed = Constant("tiled", conv.task.target.storage, shape, _pack, (conv, shape))
    return {"weights": packed, "bias": conv.bias(_LANES)}


def _launches(task: Task, **knobs: int) -> list[Launch]:
    conv = Convolution.of(task)
    assert conv
    return [launch_of(conv, Tile(**knobs), weights(conv))]


def launch_of(conv: Convolution, tile: Tile, weights: dict[str, Constant]) -> Launch:
    """Return the launch, with `weights` as the arguments `weights` and `bias`."""
    sizes = gather_window.sizes(conv, _LANES, tile.rows, tile.columns)
    sizes["filter_pitch"] = round_up(conv.filters, _LANES)
    macros = gather_window.knobs(conv, _LANES) | {
        "LANES": _LANES,
        "HALF_PRODUCTS": int(conv.multiplies_halves),
        "TILE_PIXELS": tile.rows,
        "TILE_FILTERS": tile.columns,
        "PIXELS": tile.pixels,
        "VECTORS": tile.vectors,
        "SPLIT": tile.split,
        "DEPTH": tile.depth,
        "LOCAL_VECTORS": tile.local_vectors,
    }
    items_per_pixel_tile = conv.groups * sizes["filter_tiles"] * tile.group
    items = sizes["pixel_tiles"] * items_per_pixel_tile
    result = conv.launch("conv_tiled", weights, macros, sizes, items)
    result = result.in_work_groups(tile.group, tile.local_vectors * _VECTOR_BYTES)
    return result.with_row_order(conv.pixels, tile.rows, items_per_pixel_tile)


def _pack(conv: Convolution, shape: Shape) -> Array:
    return padded(gather_window.weight(conv, _LANES).swapaxes(1, 2), shape)
